"""The measurements. Contestants take turns within each round, and every figure is a median."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import projects
from lab import MODEL_PORT, URL, Lab

Figures = dict[str, float]
Sample = TypeVar("Sample")

MODEL_ENV = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{MODEL_PORT}", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

# Claude Code cuts long outputs itself, so it runs only the probes, and a script sends 4,096 results of 256 KiB.
NOISY_AGENT = """#!/bin/sh
[ -e orders.json ] && exec {claude} "$@"
python3 - <<'END'
import json
for index in range(4096):
    result = dict(type="tool_result", tool_use_id=str(index), content=". " * (1 << 17) + "end-%d" % index)
    print(json.dumps(dict(type="user", message=dict(content=[result]))), flush=True)
END
sleep 600
"""


def take_turns(rounds: int, contestants: list[str], sample: Callable[[str], Sample]) -> dict[str, list[Sample]]:
    """The first round only warms up."""
    samples = [{contestant: sample(contestant) for contestant in contestants} for _ in range(rounds + 1)]
    return {contestant: [turn[contestant] for turn in samples[1:]] for contestant in contestants}


def median_of(samples: list[Figures], key: str) -> float:
    return statistics.median(sample[key] for sample in samples)


def row(measure: str, baseline: str, srt: str, cordon: str) -> None:
    print(f"| {measure} | {baseline} | {srt} | {cordon} |", flush=True)


def milliseconds(lab: Lab, argv: list[str], folder: Path, env: dict[str, str] | None = None, given: bytes = b"") -> float:
    start = time.monotonic()
    ended = subprocess.run(argv, cwd=folder, env=lab.env | (env or {}), input=given, capture_output=True, check=False)
    elapsed = time.monotonic() - start
    if ended.returncode != 0:
        raise RuntimeError(f"{argv} failed: {ended.stdout!r} {ended.stderr!r}")
    return elapsed * 1000


def medians(samples: dict[str, list[float]]) -> Figures:
    return {contestant: statistics.median(values) for contestant, values in samples.items()}


def start_up(lab: Lab, measure: str, folder: Path, rounds: int) -> None:
    times = medians(take_turns(rounds, ["bwrap", "srt", "cordon"], lambda who: milliseconds(lab, lab.wrapped(who, "true"), folder)))
    row(measure, f"bwrap {times['bwrap']:.0f} ms", f"{times['srt']:.0f} ms", f"{times['cordon']:.0f} ms")


def start(lab: Lab) -> None:
    start_up(lab, "`run -- true`, 100 files", lab.repository(100), 30)


def ignored(lab: Lab) -> None:
    start_up(lab, "The same, 1,000 tracked and 100,000 ignored files", lab.repository(1000, 100_000), 7)


def tracked(lab: Lab) -> None:
    for count in [50_000, 100_000]:
        folder, copy = lab.repository(count), lab.root / "copy"

        def sample(who: str, folder: Path = folder, copy: Path = copy) -> float:
            # ext4 without a journal steps over each inode freed in the last five seconds, for every new file.
            os.sync()
            time.sleep(6)
            elapsed = milliseconds(lab, ["cp", "-a", ".", str(copy)] if who == "cp" else lab.wrapped(who, "true"), folder)
            shutil.rmtree(copy, ignore_errors=True)
            return elapsed / 1000

        times = medians(take_turns(3, ["cp", "cordon"], sample))
        row(f"The same, {count:,} tracked files", f"`cp -a` {times['cp']:.2f} s", "", f"{times['cordon']:.2f} s ({times['cordon'] / times['cp']:.2f}×)")


def warm(lab: Lab) -> None:
    """Cordon's start is that of `true` in the same project, with the same caches lent."""
    plain_env = lab.env
    lab.env = plain_env | {"PATH": f"{os.environ['TOOLCHAINS']}:{plain_env['PATH']}"}
    cordon = [*lab.cordon_run("caches.yml"), "--", "bash", "-ec"]
    for measure, folder, script in [
        ("A warm `go test -count=1`", projects.go(lab), "go test -count=1 ./..."),
        ("A warm `cargo build` of one touched file", projects.rust(lab), "touch src/main.rs; cargo build --offline"),
    ]:
        commands = {"outside": ["bash", "-ec", script], "start": [*cordon, "true"], "cordon": [*cordon, script]}
        times = medians(take_turns(11, list(commands), lambda who, commands=commands, folder=folder: milliseconds(lab, commands[who], folder)))
        ratio = (times["cordon"] - times["start"]) / times["outside"]
        row(measure, f"outside {times['outside']:.0f} ms", "", f"{ratio:.2f}×, beyond a start of {times['start']:.0f} ms")
    lab.env = plain_env
    # Or the other groups would find caches in the home.
    shutil.rmtree(lab.root / "home")
    (lab.root / "home").mkdir()


def agent(lab: Lab) -> None:
    # An empty /etc, so that the baseline reads no managed settings of the host.
    bare = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc", "--", str(lab.claude), "-p", "--setting-sources", ""]
    commands = {"bwrap": bare, "cordon": [*lab.cordon_run(), "--agent-path", str(lab.claude), "--prompt", "Say done."]}
    times = medians(take_turns(9, list(commands), lambda who: milliseconds(lab, commands[who], lab.repository(100), MODEL_ENV, b"Say done.") / 1000))
    row("A Claude Code run of one turn", f"bwrap {times['bwrap']:.2f} s", "", f"{times['cordon']:.2f} s (+{times['cordon'] - times['bwrap']:.2f} s)")


def client(lab: Lab, who: str, *arguments: str) -> list[str]:
    return lab.wrapped(who, "/usr/bin/python3", str(lab.root / "bin/client.py"), *arguments)


def inside(lab: Lab, *arguments: str) -> dict[str, list[Figures]]:
    """Nine rounds, of which the slowest contestant joins two."""

    def sample(who: str) -> Figures:
        ended = subprocess.run(client(lab, who, *arguments), cwd=lab.repository(100), env=lab.env, input=b"", capture_output=True, check=True)
        return json.loads(ended.stdout)

    samples: dict[str, list[Figures]] = {"direct": [], "srt": [], "cordon": []}
    for turn in range(9):
        for who in ["direct", "cordon", *(["srt"] if turn % 4 == 2 else [])]:
            samples[who].append(sample(who))
    return samples


def transfer(lab: Lab, measure: str, requests: int, *arguments: str) -> None:
    samples = inside(lab, "transfer", *arguments)
    direct = median_of(samples["direct"], "seconds")

    def cell(who: str) -> str:
        seconds, lost = median_of(samples[who], "seconds"), sum(requests - sample["answered"] for sample in samples[who])
        figure = f"direct {seconds:.2f} s" if who == "direct" else f"{seconds / direct:.2f}×"
        return figure + (f", {lost} unanswered" if lost else "")

    row(measure, cell("direct"), cell("srt"), cell("cordon"))


def network(lab: Lab) -> None:
    with (lab.root / "www/large").open("wb") as large:
        block = os.urandom(1 << 20)
        large.writelines(block for _ in range(1024))
    transfer(lab, "1 GiB download", 1, f"{URL}/large")
    transfer(lab, "2,000 keep-alive requests", 2000, f"{URL}/small?[1-2000]")
    transfer(lab, "300 fresh connections", 300, "-H", "Connection: close", f"{URL}/small?[1-300]")
    transfer(lab, "2,000 requests, 64 in parallel", 2000, "--parallel", "--parallel-immediate", "--parallel-max", "64", f"{URL}/small?[1-2000]")
    samples = inside(lab, "events", f"{URL}/events")
    direct = median_of(samples["direct"], "median")

    def cell(who: str) -> str:
        median, longest = median_of(samples[who], "median"), max(sample["longest"] for sample in samples[who])
        return (f"direct {median:.2f} ms" if who == "direct" else f"+{median - direct:.2f} ms") + f", longest {longest:.1f} ms"

    row("A streamed event", cell("direct"), cell("srt"), cell("cordon"))


def megabytes(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def supervisor_memory(lab: Lab, argv: list[str], field: str) -> tuple[float, bytes]:
    """In MB, once the command has printed a line of JSON. Only the outermost process is counted."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(argv, cwd=lab.repository(100), env=lab.env, **pipes) as process:
        line = next(line for line in process.stdout or [] if line.startswith(b"{"))
        size = megabytes(process.pid, field)
        process.communicate()
    return size, line


def memory(lab: Lab) -> None:
    for measure, count in [("Memory at rest", 0), ("With 1,000 idle connections", 1000)]:
        cells = []
        for who in ["srt", "cordon"]:
            size, line = supervisor_memory(lab, client(lab, who, "hold", URL, str(count)), "VmRSS")
            held = json.loads(line)["held"]
            cells.append(f"{size:.0f} MB" + (f", took only {held}" if held < count else ""))
        row(measure, "", *cells)
    loads = {
        "a 1 GiB upload": f"head -c 1G /dev/urandom > /tmp/up; curl -sf -T /tmp/up {URL}/upload",
        "1 GiB of output": "yes $(printf %0999d 0) | head -c 1G; echo",
        "200,000 requests": f"curl -sf -o /dev/null '{URL}/small?[1-200000]'",
    }
    for measure, script in loads.items():
        size, line = supervisor_memory(lab, lab.wrapped("cordon", "bash", "-c", f'{script}; echo "{{\\"code\\": $?}}"; cat'), "VmHWM")
        row(f"Peak memory after {measure}", "", "", f"{size:.0f} MB" + (", failed" if json.loads(line)["code"] else ""))


def transcript(lab: Lab) -> None:
    script = lab.root / "bin/noisy-agent"
    script.write_text(NOISY_AGENT.format(claude=lab.claude))
    script.chmod(0o755)
    (lab.root / "noisy.yml").write_text(json.dumps({"version": 1, "files": {"read": [str(lab.claude)]}}))
    argv = [*lab.cordon_run("noisy.yml"), "--agent-path", str(script), "--prompt", "Work."]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(argv, cwd=lab.repository(100), env=lab.env | MODEL_ENV, **pipes) as process:
        peaks = []
        for last in [b"end-63\n", b"end-4095\n"]:
            next(line for line in process.stdout or [] if line.endswith(last))
            peaks.append(megabytes(process.pid, "VmHWM"))
        process.terminate()
        process.communicate()
    row("Peak memory after 1 GiB of tool results", "", "", f"{peaks[1]:.0f} MB; {peaks[0]:.0f} MB after the first 16 MiB")


def main() -> None:
    groups = {group.__name__: group for group in [start, ignored, warm, agent, network, memory, transcript, tracked]}
    chosen = [groups[name] for name in sys.argv[2:] or groups]
    with tempfile.TemporaryDirectory(prefix="cordon-bench-") as root:
        Path(root).chmod(0o755)
        lab = Lab(Path(root), sys.argv[1])
        print("| Measure | Baseline | sandbox-runtime | Cordon |\n|---|---|---|---|")
        with lab.servers():
            for group in chosen:
                group(lab)


main()

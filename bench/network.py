"""Requests through each contestant, timed inside it."""

import json
import os
import statistics
import subprocess

from lab import URL, Lab
from table import Figures, ratio_row, row


def inside(lab: Lab, rounds: int, *arguments: str) -> dict[str, list[Figures]]:
    """The slowest contestant joins one round."""

    def sample(who: str) -> Figures:
        ended = subprocess.run(lab.client(who, *arguments), cwd=lab.repository(100), env=lab.env, input=b"", capture_output=True, check=True)
        return json.loads(ended.stdout)

    samples: dict[str, list[Figures]] = {"direct": [], "srt": [], "cordon": []}
    for turn in range(rounds):
        for who in ["direct", "cordon", *(["srt"] if turn == 1 else [])]:
            samples[who].append(sample(who))
    return samples


def median_of(samples: list[Figures], key: str) -> float:
    return statistics.median(sample[key] for sample in samples)


def transfer(lab: Lab, measure: str, target: float, requests: int, *arguments: str) -> None:
    samples = inside(lab, 7, "transfer", *arguments)
    seconds = {who: median_of(taken, "seconds") for who, taken in samples.items()}
    lost = {who: sum(requests - sample["answered"] for sample in taken) for who, taken in samples.items()}
    notes = {who: f", {count} unanswered" if count else "" for who, count in lost.items()}
    direct, srt = f"direct {seconds['direct']:.2f} s{notes['direct']}", f"{seconds['srt'] / seconds['direct']:.2f}×{notes['srt']}"
    ratio_row(measure, direct, seconds["cordon"] / seconds["direct"], target, notes["cordon"], srt)


def network(lab: Lab) -> None:
    with (lab.root / "www/large").open("wb") as large:
        block = os.urandom(1 << 20)
        large.writelines(block for _ in range(1024))
    os.sync()
    transfer(lab, "1 GiB download", 1.5, 1, f"{URL}/large")
    transfer(lab, "2,000 keep-alive requests", 1.5, 2000, f"{URL}/small?[1-2000]")
    transfer(lab, "100 fresh connections", 1.25, 100, "-H", "Connection: close", f"{URL}/small?[1-100]")
    parallel = ["--parallel", "--parallel-immediate", "--parallel-max", "64"]
    transfer(lab, "2,000 requests, 64 in parallel", 1.5, 2000, *parallel, f"{URL}/small?[1-2000]")

    samples = inside(lab, 3, "events", f"{URL}/events")
    delays = {who: median_of(taken, "median") for who, taken in samples.items()}

    def cell(who: str) -> str:
        delay = f"direct {delays[who]:.2f}" if who == "direct" else f"{delays[who] - delays['direct']:+.2f}"
        return f"{delay} ms, longest {max(sample['longest'] for sample in samples[who]):.1f} ms"

    row("A streamed event", cell("direct"), cell("cordon"), "+0.3 ms", delays["cordon"] - delays["direct"] <= 0.3, cell("srt"))

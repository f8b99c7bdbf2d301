"""The place where the benchmark runs: nginx, repositories, and the ways to wrap a command."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
HOST = "bench.example.com"
URL = f"https://{HOST}"
EVENTS_PORT = 9100
MODEL_PORT = 9200

NGINX = """
daemon off; user root; worker_processes 1; worker_rlimit_nofile 8192; pid {root}/nginx.pid; error_log {root}/nginx.log;
events {{ worker_connections 4096; }}
http {{
    access_log off; keepalive_requests 1000000; client_max_body_size 0;
    client_body_temp_path {root}/n1; proxy_temp_path {root}/n2; fastcgi_temp_path {root}/n3;
    uwsgi_temp_path {root}/n4; scgi_temp_path {root}/n5;
    server {{
        listen 127.0.0.1:443 ssl backlog=4096; ssl_protocols TLSv1.3;
        ssl_certificate {root}/server.pem; ssl_certificate_key {root}/server.key;
        root {root}/www;
        location = /upload {{ proxy_pass http://127.0.0.1:{events}; proxy_request_buffering off; }}
        location = /events {{ proxy_pass http://127.0.0.1:{events}; proxy_buffering off; }}
    }}
}}
"""


def run(*argv: object, cwd: Path | None = None) -> None:
    subprocess.run([str(word) for word in argv], cwd=cwd, check=True, capture_output=True)


class Lab:
    def __init__(self, root: Path, cordon: str) -> None:
        self.root = root
        self.cordon = cordon
        self.claude = (PROJECT / ".cache/claude/claude").resolve()
        for name in ["home", "tmp", "root", "www", "bin"]:
            (root / name).mkdir()
        self.env = {
            "PATH": f"{root}/bin:{os.environ['PATH']}",
            "HOME": str(root / "home"),
            "TMPDIR": str(root / "tmp"),
            "CORDON_ROOT": str(root / "root"),
            "NODE_EXTRA_CA_CERTS": str(root / "ca.pem"),
        }
        shutil.copy(PROJECT / "bench/client.py", root / "bin")
        self._write_configuration()

    def _write_configuration(self) -> None:
        root = self.root
        key = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        run(*key, "-subj", "/CN=Bench CA", "-keyout", "ca.key", "-out", "ca.pem", cwd=root)
        extensions = ["-addext", f"subjectAltName=DNS:{HOST}", "-addext", "basicConstraints=CA:FALSE"]
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-keyout", "server.key", "-out", "server.pem"]
        run(*key, "-subj", f"/CN={HOST}", *extensions, *signed, cwd=root)
        (root / "hosts").write_text(f"127.0.0.1 localhost {HOST}\n")
        (root / "nginx.conf").write_text(NGINX.format(root=root, events=EVENTS_PORT))
        network = {
            "allow": [{"host": HOST, "methods": ["GET", "PUT"]}],
            "resolve": {HOST: "127.0.0.1:443"},
            "ca_certs": [str(root / "ca.pem")],
        }
        (root / "cordon.yml").write_text(json.dumps({"version": 1, "network": network}))
        (root / "caches.yml").write_text(json.dumps({"version": 1, "files": {"caches": "auto"}}))
        (root / "srt.json").write_text(json.dumps({
            "network": {"allowedDomains": [HOST, "127.0.0.1"], "deniedDomains": [], "tlsTerminate": {}},
            "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
        }))
        (root / "www/small").write_bytes(b"x" * 1024)

    @contextmanager
    def servers(self) -> Iterator[None]:
        run("ip", "link", "set", "lo", "up")
        run("mount", "--bind", self.root / "hosts", "/etc/hosts")
        nginx = ["nginx", "-e", str(self.root / "nginx.log"), "-c", str(self.root / "nginx.conf")]
        mocks = ["/usr/bin/python3", "-B", str(PROJECT / "bench/mocks.py"), str(EVENTS_PORT), str(MODEL_PORT)]
        started = [subprocess.Popen(nginx), subprocess.Popen(mocks)]
        try:
            for port in [443, EVENTS_PORT, MODEL_PORT]:
                wait_for_port(port)
            yield
        finally:
            for server in started:
                server.terminate()
                server.wait()

    def repository(self, tracked: int, ignored: int = 0) -> Path:
        path = self.root / f"work/{tracked}-{ignored}"
        if path.exists():
            return path
        for top, count in [("src", tracked), ("node_modules", ignored)]:
            for number in range(count):
                file = path / top / f"d{number // 50}" / f"f{number}.js"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(f"// {number}\n" * 100)
        (path / ".gitignore").write_text("node_modules/\n")
        git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
        for step in [["init"], ["add", "-A"], ["commit", "-qm", "Files"], ["repack", "-adq"]]:
            run(*git, *step, cwd=path)
        os.sync()
        return path

    def wrapped(self, contestant: str, *command: str) -> list[str]:
        root = self.root
        wrappers: dict[str, list[object]] = {
            "direct": ["env", f"CURL_CA_BUNDLE={root}/ca.pem", f"SSL_CERT_FILE={root}/ca.pem"],
            "bwrap": "bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --".split(),
            "srt": [PROJECT / ".cache/srt/node_modules/.bin/srt", "--settings", root / "srt.json", "--"],
            "cordon": [*self.cordon_run(), "--"],
        }
        return [str(word) for word in [*wrappers[contestant], *command]]

    def cordon_run(self, policy: str = "cordon.yml") -> list[str]:
        return [self.cordon, "run", "--policy", str(self.root / policy), "--out", str(self.root / "report")]


def wait_for_port(port: int) -> None:
    for _ in range(500):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.01)
    raise TimeoutError(f"nothing listens on port {port}")

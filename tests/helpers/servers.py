"""An index and a channel on this machine, which misbehave as they are told."""

import contextlib
import hashlib
import http.server
import json
import threading
import time

from helpers.packages import conda_package, wheel


class Site:
    """Serves `pkg` as a wheel and as a conda package. `faults` maps the end of a path to its next answers."""

    def __init__(self, folder):
        self.wheel = wheel(folder, "pkg", {"pkg/__init__.py": b""}, "py3-none-any")
        self.package = conda_package(folder, "pkg", {"share/pkg.txt": b"text"})
        self.record = {"name": "pkg", "version": "1.0", "build": "0", "build_number": 0, "depends": []}
        self.record["sha256"] = hashlib.sha256(self.package.read_bytes()).hexdigest()
        self.faults = {}
        self.requests = []
        self.stalling = threading.Event()
        self.closed = threading.Event()
        self.url = None

    def content(self, path):
        sha256 = hashlib.sha256(self.wheel.read_bytes()).hexdigest()
        link = f'<a href="/{self.wheel.name}#sha256={sha256}" data-core-metadata="true">{self.wheel.name}</a>'
        return {
            "/simple/pkg/": link.encode(),
            f"/{self.wheel.name}": self.wheel.read_bytes(),
            f"/{self.wheel.name}.metadata": b"Metadata-Version: 2.1\nName: pkg\nVersion: 1.0\n",
            "/channel/linux-64/repodata.json": json.dumps({"packages": {self.package.name: self.record}}).encode(),
            "/channel/noarch/repodata.json": b'{"packages": {}}',
            f"/channel/linux-64/{self.package.name}": self.package.read_bytes(),
        }.get(path)

    def next_fault(self, path):
        for ending, faults in self.faults.items():
            if path.endswith(ending) and faults:
                return faults.pop(0)
        return None

    def times_asked(self, ending):
        return sum(path.endswith(ending) for path in self.requests)

    def stall(self):
        self.stalling.set()
        self.closed.wait()


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.send_head(404 if self.server.site.content(self.path) is None else 200, 0)

    def do_GET(self):
        site = self.server.site
        site.requests.append(self.path)
        body = site.content(self.path)
        match site.next_fault(self.path):
            case None:
                self.send_head(404 if body is None else 200, len(body or b""))
                self.wfile.write(body or b"")
            case int(status):
                self.send_head(status, 0)
            case (status, retry_after):
                self.send_head(status, 0, retry_after)
            case "stall":
                site.stall()
            case "cut" | "stall in the body" as fault:
                self.send_head(200, len(body))
                self.wfile.write(body[:2])
                if fault != "cut":
                    site.stall()
            case "slow":
                padding = b" " * (256 << 10)
                self.send_head(200, len(body) + 12 * len(padding))
                for _ in range(12):
                    self.wfile.write(padding)
                    time.sleep(0.25)
                self.wfile.write(body)

    def send_head(self, status, length, retry_after=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.send_header("Content-Type", "text/html")
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()


@contextlib.contextmanager
def serving(folder):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.site = Site(folder)
        server.site.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.site
        finally:
            server.site.closed.set()
            server.shutdown()

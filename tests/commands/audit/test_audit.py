"""Audits of a generated channel, on a real Dask cluster."""

import collections
import contextlib
import functools
import http.server
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from helpers import channel
from helpers.command import libclash, report
from libclash.commands.audit import audit, tasks
from libclash.commands.audit.entries import entries_of
from libclash.installs.resolve import download
from libclash.model.request import Request
from libclash.model.settings import Settings
from libclash.support.errors import UsageError

COUNT = 30


@contextlib.contextmanager
def serving(folder, before_package=lambda name: None):
    """Yield the channel's URL, and how often each package file has been asked for."""
    downloads = collections.Counter()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path.endswith(".tar.bz2"):
                downloads[self.path] += 1
                before_package(self.path)
            with contextlib.suppress(ConnectionError):
                super().do_GET()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", downloads
        server.shutdown()


def everything(tmp_path, url):
    return "audit", "-o", tmp_path / "out", "--conda", "*", "--channel", url, "--platform", "linux-64"


def names(document, positions):
    return {document["audited"][position]["name"] for position in positions}


def test_a_first_run_and_a_later_one(tmp_path):
    folder = tmp_path / "channel"
    broken = channel.generate(folder, COUNT)
    channel.publish(folder, "unsolvable", {"share/a": ""}, depends=["absent"])
    channel.publish(folder, "cut", {"share/b": ""}).write_bytes(b"BZh9")
    channel.index(folder)
    with serving(folder) as (url, downloads):
        first = report(*everything(tmp_path, url), env={"LIBCLASH_CACHE": str(tmp_path / "first")}, exits=1)
        assert channel.broken_by_culprit(first) == broken
        unchecked = {entry["name"]: entry["why"] for entry in first["audited"] if entry["status"] == "unchecked"}
        assert unchecked.keys() == {"unsolvable", "cut"}
        assert "absent" in unchecked["unsolvable"]
        assert "hash" in unchecked["cut"]
        assert list((tmp_path / "first").glob("downloads/*/*")) == []

        channel.publish_library(folder, 1, "1.2")
        channel.publish_library(folder, 3, "1.1", function="other")
        channel.index(folder)
        later = report(*everything(tmp_path, url), env={"LIBCLASH_CACHE": str(tmp_path / "later")}, exits=1)
    users_of_3 = {f"app{position}" for position in range(3, COUNT - channel.LIBRARIES, channel.LIBRARIES)}
    assert names(later, later["audit"]["healed"]) == broken["shape1"]
    assert names(later, later["audit"]["newly_broken"]) == users_of_3
    # The two libraries and their users, and the two that could not be checked.
    assert later["audit"]["judged_again"] == 2 + len(broken["shape1"]) + len(users_of_3) + 2
    assert {count for path, count in downloads.items() if "/cut-" not in path} == {1}


@contextlib.contextmanager
def started(*arguments, **options):
    with subprocess.Popen(
        [sys.executable, "-m", *map(str, arguments)], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.slow
def test_a_killed_worker_loses_nothing_and_a_killed_run_carries_on(tmp_path, monkeypatch):
    broken = channel.generate(tmp_path / "channel", 120)
    address = f"tcp://127.0.0.1:{free_port()}"
    results = tmp_path / "out/results.jsonl"

    def wait_for_results(count):
        deadline = time.monotonic() + 120
        while not results.exists() or results.read_bytes().count(b"\n") < count:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    with contextlib.ExitStack() as stack:
        url, _ = stack.enter_context(serving(tmp_path / "channel", lambda _: time.sleep(0.05)))
        local = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        stack.enter_context(started("distributed.cli.dask_scheduler", "--host", address, *local))
        workers = []
        for number in range(2):
            monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path / f"cache{number}"))
            options = ("--host", "127.0.0.1", "--no-nanny", "--nthreads", "1", *local)
            workers.append(stack.enter_context(started("distributed.cli.dask_worker", address, *options)))
        monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path / "cache"))
        command = (*everything(tmp_path, url), "--scheduler", address)
        with started("libclash", *command):
            wait_for_results(10)
            workers[0].kill()
            wait_for_results(40)
        document = report(*command, exits=1)
    assert channel.broken_by_culprit(document) == broken
    assert {entry["status"] for entry in document["audited"]} == {"passed", "failed"}
    assert document["audit"]["judged_again"] <= 80


def test_one_worker_may_delete_a_download_while_another_lists_them(tmp_path, monkeypatch):
    monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path))
    for name in ("first", "second"):
        (tmp_path / "downloads" / name).mkdir(parents=True)
        (tmp_path / "downloads" / name / "package.conda").touch()
    scandir = os.scandir

    def scandir_too_late(folder):
        if str(folder).endswith("second"):
            (tmp_path / "downloads/second").rename(tmp_path / "gone")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", scandir_too_late)
    assert download.files_in_cache() == [tmp_path / "downloads/first/package.conda"]


def test_a_package_that_takes_too_long_or_breaks_libclash_is_its_own_setback(monkeypatch):
    monkeypatch.setattr("libclash.installs.resolve.repodata._kept", None)
    brief = tasks.Brief("run", Request(), Settings(), bounds=False, timeout=0.05)

    def endless():
        while True:
            time.sleep(0.01)

    assert tasks._attempt(brief, endless) == tasks.Setback("it took longer than 0.05 s")
    patient = tasks.Brief("run", Request(), Settings(), bounds=False, timeout=60)
    assert "ZeroDivisionError" in tasks._attempt(patient, lambda: 1 / 0).why
    assert tasks._attempt(patient, lambda: "fine") == "fine"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_people_save_it(tmp_path, encoding):
    text = "# Ours\r\nnumpy >=2  # new\r\n\r\n--conda libxml2 2.14.*\r\nnumpy >=2\r\n"
    (tmp_path / "list.txt").write_bytes(text.encode(encoding))
    entries = entries_of(Request(), [tmp_path / "list.txt"])
    assert [(entry.kind, entry.spec) for entry in entries] == [("pip", "numpy >=2"), ("conda", "libxml2 2.14.*")]


def test_the_orders_of_a_project_do_not_apply(tmp_path):
    broken = channel.generate(tmp_path / "channel", channel.LIBRARIES + 2)
    settings = tmp_path / "libclash.toml"
    settings.write_text('orders = ["numpy,torch"]')
    document = report(*everything(tmp_path, tmp_path / "channel"), "--config", settings, exits=1)
    assert channel.broken_by_culprit(document) == broken


def test_bad_input_is_named(tmp_path):
    (tmp_path / "list.txt").write_text("numpy\nnot a spec!")
    with pytest.raises(UsageError, match="line 2"):
        entries_of(Request(), [tmp_path / "list.txt"])
    (tmp_path / "results.jsonl").write_text(json.dumps({"version": 2}))
    done = libclash("audit", "-o", tmp_path, "--pip", "numpy")
    assert (done.returncode, "needs a newer libclash" in done.stderr) == (2, True)
    assert json.loads((tmp_path / "results.jsonl").read_text()) == {"version": 2}


def test_the_local_cluster_takes_only_its_own_client():
    with audit._client(audit.AuditOptions(output=Path("unused"), workers=1), 1) as client:
        addresses = [client.scheduler.address, *client.scheduler_info()["workers"]]
        assert [address.partition(":")[0] for address in addresses] == ["tls", "tls"]
        assert client.security.require_encryption

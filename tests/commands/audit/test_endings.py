"""An audit stops what takes too long, leaves no process, and keeps no result that has gone stale."""

import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from helpers import channels
from helpers.command import report
from helpers.smoke import is_alive


@pytest.fixture
def silent_index():
    """An index that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        yield server


def trickle(connection, count):
    for _ in range(count):
        connection.sendall(b" ")
        time.sleep(0.5)


def audit_of(server, folder, *options):
    url = f"http://127.0.0.1:{server.getsockname()[1]}/simple"
    command = [sys.executable, "-m", "libclash", "audit", "-o", folder, "-j", "1", "--pip", "slow", "--index-url", url]
    return subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True)


def test_a_solve_is_stopped_at_the_time_limit(silent_index, tmp_path):
    """The page trickles, so uv has no cause to give up by itself."""
    with audit_of(silent_index, tmp_path, "--timeout", "6") as audit, silent_index.accept()[0] as connection:
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 100\r\n\r\n")
        with pytest.raises(ConnectionError):
            trickle(connection, 100)
        assert "it took longer than 6 s" in audit.communicate()[0]


def test_an_audit_that_is_ended_leaves_no_child(silent_index, tmp_path):
    with audit_of(silent_index, tmp_path) as audit, silent_index.accept()[0]:
        children = psutil.Process(audit.pid).children(recursive=True)
        assert "uv" in [child.name() for child in children]
        audit.send_signal(signal.SIGTERM)
        assert audit.wait(60) == 2
        psutil.wait_procs(children, timeout=2)
        assert not [child for child in children if is_alive(child.pid)]


def test_bounds_see_a_release_that_is_new_to_the_channel(tmp_path):
    shapes = channels.Shapes(tmp_path)
    shapes.shape("2.0", "area", "volume")
    shapes.user("app", "volume", "shape")
    asked = "audit", "-o", tmp_path / "out", "-j", "1", "--conda", "app", "--bounds", *shapes.arguments
    report(*asked, exits=0)
    shapes.shape("1.0", "area")
    assert [finding["rule"] for finding in report(*asked, exits=1)["findings"]] == ["loose-pin"]

"""The network policy, against a server that fails. The policy's times are shortened, and nothing is timed."""

import hashlib
import subprocess
import sys

import pytest

import libclash
from libclash.installs.resolve import network, releases
from libclash.model.install_set import Target
from libclash.model.platforms import host_platform
from libclash.model.pythons import host_python
from libclash.model.terms import Indexes

FILE = ".whl"
PAGE = "/simple/pkg/"
REPODATA = "linux-64/repodata.json"
CONDA_FILE = ".tar.bz2"


@pytest.fixture(autouse=True)
def _short_times(monkeypatch):
    monkeypatch.setattr(network, "FIRST_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(network, "SILENCE_SECONDS", 1)


def check(site, ending):
    if ending in (FILE, PAGE):
        return libclash.check(pip=["pkg"], index_url=f"{site.url}/simple", platform="linux-64")
    return libclash.check(conda=["pkg"], channels=[f"{site.url}/channel"], platform="linux-64")


@pytest.mark.parametrize(
    ("ending", "fault"),
    [
        *((FILE, fault) for fault in (500, 429, (503, "soon"), "cut", "stall", "stall in the body")),
        *((REPODATA, fault) for fault in (500, 429, "cut", "stall", "stall in the body")),
        *((PAGE, fault) for fault in (500, "cut")),
    ],
)
def test_a_passing_fault_costs_one_line(site, caplog, ending, fault):
    site.faults[ending] = [fault]
    assert [package.name for package in check(site, ending).packages] == ["pkg"]
    assert site.times_asked(ending) == 2
    (line,) = caplog.messages
    assert "Trying again" in line
    assert "127.0.0.1" in line


def test_listing_releases_is_retried(site, caplog):
    site.faults[PAGE] = [502, "cut"]
    (release,) = releases.pip_releases("pkg", Target(host_platform(), host_python()), Indexes(f"{site.url}/simple"))
    assert release.ref.file_name == site.wheel.name
    assert len(caplog.messages) == 2


@pytest.mark.parametrize("ending", [FILE, REPODATA])
def test_a_lasting_fault_ends_after_three_retries(site, caplog, ending):
    site.faults[ending] = [500] * 9
    with pytest.raises(libclash.LibclashError, match=r"500.*Gave up after attempt 4"):
        check(site, ending)
    assert site.times_asked(ending) == 4
    assert len(caplog.messages) == 3


@pytest.mark.parametrize("ending", [FILE, REPODATA])
def test_a_refusal_is_not_retried(site, ending):
    site.faults[ending] = [403] * 9
    with pytest.raises(libclash.LibclashError, match="403"):
        check(site, ending)
    assert site.times_asked(ending) == 1


@pytest.mark.parametrize("ending", [FILE, REPODATA])
def test_a_server_that_stays_silent_is_given_up(site, monkeypatch, ending):
    monkeypatch.setattr(network, "GIVE_UP_SECONDS", 3)
    site.faults[ending] = ["stall"] * 9
    with pytest.raises(libclash.LibclashError, match=r"(sent nothing|nothing was sent) for .*Gave up"):
        check(site, ending)


def test_uv_gives_up_on_a_silent_index(site, monkeypatch):
    monkeypatch.setattr(network, "RETRIES", 0)
    site.faults[PAGE] = ["stall"]
    with pytest.raises(libclash.LibclashError, match="timed out") as failure:
        check(site, PAGE)
    assert "DEBUG" not in str(failure.value)


def test_slow_repodata_that_keeps_coming_is_waited_for(site, caplog):
    site.faults[REPODATA] = ["slow"]
    assert check(site, REPODATA).packages
    assert caplog.messages == []


def test_retry_after_is_obeyed_unless_it_is_too_long(site, caplog):
    site.faults[FILE] = [(429, "1"), (429, "3600")]
    with pytest.raises(libclash.LibclashError, match="answers 429, and asks for a wait of 3600 s"):
        check(site, FILE)
    (line,) = caplog.messages
    assert line.endswith("Trying again in 1 s.")


def test_a_package_with_only_an_md5_is_checked_against_it(site):
    del site.record["sha256"]
    site.record["md5"] = hashlib.md5(site.package.read_bytes()).hexdigest()
    for _ in range(2):
        assert check(site, CONDA_FILE).packages
    assert site.times_asked(CONDA_FILE) == 1
    site.record["md5"] = "0" * 32
    with pytest.raises(libclash.LibclashError, match="does not have the hash"):
        check(site, CONDA_FILE)


def test_the_md5_of_a_package_in_a_local_channel_is_checked(site, tmp_path):
    del site.record["sha256"]
    site.record["md5"] = "0" * 32
    for name in (REPODATA, "noarch/repodata.json", f"linux-64/{site.package.name}"):
        (tmp_path / "local" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "local" / name).write_bytes(site.content(f"/channel/{name}"))
    with pytest.raises(libclash.LibclashError, match="does not have the hash"):
        libclash.check(conda=["pkg"], channels=[str(tmp_path / "local")], platform="linux-64")


def test_an_abandoned_download_may_end_before_the_process_does():
    code = """
import threading, time
from libclash.support import threads

begun = threading.Event()
def work(item):
    if item == "fails":
        begun.wait()
        raise OSError
    begun.set()
    time.sleep(0.1)
    print("ended", flush=True)
threads.run_abandonable(work, ["fails", "runs"], 2)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "ended\n")

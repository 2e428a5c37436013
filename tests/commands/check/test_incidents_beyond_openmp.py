"""Each incident is found and its twin is quiet; and on Linux, the real process does what the report says."""

import contextlib
import json
import os
import subprocess
import zipfile

import pytest

import libclash
from helpers import real, running_loaders
from helpers.incidents import CRASH, INCIDENTS

pytestmark = pytest.mark.slow

HANG_SECONDS = 10


def alarms(targets, mentions):
    found = libclash.check(targets).to_json()["findings"]
    return {each["rule"] for each in found if each["severity"] != "note" and mentions in json.dumps(each)}


@pytest.mark.parametrize("name", INCIDENTS)
def test_the_fault_is_found_and_its_twin_is_quiet(name):
    incident = INCIDENTS[name]
    assert incident.rule in alarms(incident.wheels(incident.faulty), incident.mentions)
    if incident.mended:
        assert alarms(incident.wheels(incident.mended), incident.mentions) == set()


@contextlib.contextmanager
def display():
    """Yield the variables that lead to an X server of our own."""
    command = [running_loaders.debian_program("Xvfb", "xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield {"DISPLAY": ":" + server.stdout.readline().strip()}
        finally:
            server.terminate()


def run(incident, wheel, seconds=120):
    command = [incident.installed(wheel) / "bin/python", "-I", "-c", incident.code]
    with display() if incident.needs_display else contextlib.nullcontext({}) as variables:
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=seconds)


@pytest.mark.parametrize("name", [name for name, incident in INCIDENTS.items() if incident.code])
def test_the_fault_happens_and_its_twin_runs(name):
    incident = INCIDENTS[name]
    twin = run(incident, incident.mended)
    assert twin.returncode == 0, twin.stderr
    if incident.symptom is None:
        with pytest.raises(subprocess.TimeoutExpired):
            run(incident, incident.faulty, HANG_SECONDS)
        return
    done = run(incident, incident.faulty)
    assert done.returncode != 0
    if incident.symptom == CRASH:
        assert done.returncode < 0, done.stderr
    else:
        assert incident.symptom in done.stderr


def test_the_misaligned_extension_is_refused_with_pages_of_64_kib(tmp_path):
    incident = INCIDENTS["numpy 16677"]
    sysroot = running_loaders.aarch64_prefix() / "aarch64-conda-linux-gnu/sysroot"
    qemu = running_loaders.debian_program("qemu-aarch64", "qemu-user")

    def is_refused(name, page_size):
        with zipfile.ZipFile(*incident.wheels(name)) as archive:
            (member,) = (each for each in archive.namelist() if "_multiarray_umath" in each)
            extension = archive.extract(member, tmp_path)
        # Python does not start under qemu with such pages. `--verify` has glibc map the file, and exit 2 if it can.
        command = [qemu, "-p", page_size, sysroot / "lib/ld-linux-aarch64.so.1", "--verify", extension]
        return {1: True, 2: False}[running_loaders.run(command, tmp_path).returncode]

    assert is_refused(incident.faulty, 65536)
    assert not is_refused(incident.faulty, 4096)
    assert not is_refused(incident.mended, 65536)


@pytest.mark.parametrize(("version", "is_faulty"), [("2.4.0", True), ("2.3.1", False)])
def test_torchtext_needs_the_torch_that_it_was_built_against(version, is_faulty):
    """pytorch/text 2272."""
    prefix = real.venv(f"torch=={version}", "torchtext==0.18.0", "numpy<2")
    done = subprocess.run([prefix / "bin/python", "-I", "-c", "import torchtext"], capture_output=True, text=True)
    assert (done.returncode != 0, "parseSchemaOrName" in done.stderr) == (is_faulty, is_faulty), done.stderr

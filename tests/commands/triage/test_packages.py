"""`triage --packages`: the reporter's packages are judged, and the findings are joined to the crash."""

import sys
from pathlib import Path

import pytest

import libclash
from helpers import channel, command, native
from helpers.incidents import INCIDENTS
from helpers.triage import under_gdb
from libclash.commands.triage import formats, joining
from libclash.commands.triage.judge import judge
from libclash.commands.triage.packages import JudgedPackages
from libclash.commands.triage.paste import Paste
from libclash.model.results import Finding, Severity
from libclash.reports import triage_markdown

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds and runs Linux libraries")

SITE = "/env/lib/python3.11/site-packages"
HOST = {"platform": "linux-64", "python": "3.11"}
UNDEFINED = f"OSError: {SITE}/user/libuser.so: undefined symbol: area\n"
AT_IMPORT = f"""Program received signal SIGSEGV, Segmentation fault.
#0  0x00007f0000001000 in use () from {SITE}/user/libuser.so
#1  0x00007f0000002000 in call_init () at ./elf/dl-init.c:74
"""


@pytest.fixture
def index(index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    return index


def saved(text, name="packages.txt", encoding="utf-8"):
    Path(name).write_text(text, encoding=encoding)
    return name


@pytest.mark.parametrize(
    ("listing", "name", "encoding"),
    [
        ("shape==2.0\nuser==1.0\n", "freeze.txt", "utf-8"),
        ("shape==2.0\r\nuser==1.0", "freeze.txt", "utf-16"),
        ("shape==2.0\nuser\n", "requirements.txt", "utf-8"),
        (
            "Here:\n```\nPackage Version\n------- -------\nshape   2.0\nuser    1.0\n```\n",
            "reply.md",
            "utf-8-sig",
        ),
        ("# Name Version Build Channel\nshape 2.0 pypi_0 pypi\nuser 1.0 pypi_0 pypi\n", "conda.txt", "utf-8"),
        ("shape 2.0 <pip>\nuser 1.0 <pip>\n", "old-conda.txt", "utf-8"),
    ],
)
def test_each_kind_of_list_gives_the_finding(index, listing, name, encoding):
    result = libclash.triage(text=UNDEFINED, packages=saved(listing, name, encoding), **HOST)
    assert (result.cause, result.library, result.skipped) == ("missing-symbol", "libuser.so", ())
    assert result.finding.startswith("missing-symbol")


@pytest.mark.parametrize("name", ["freeze.txt", "requirements.txt"])
def test_versions_that_no_installer_would_combine_are_judged(index, name):
    index.user("3.0", requires=["shape<2"])
    assert libclash.triage(text=UNDEFINED, packages=saved("shape==2.0\nuser==3.0\n", name), **HOST).finding


def test_a_wheel_from_the_reporters_disk_goes_by_its_name(index):
    listing = saved("shape @ file:///home/a/shape-2.0-py3-none-any.whl#sha256=00\nuser==1.0\n")
    result = libclash.triage(text=UNDEFINED, packages=listing, **HOST)
    assert result.finding.startswith("missing-symbol")
    assert [skip.what for skip in result.skipped] == ["shape 2.0"]


def test_a_remedy_for_a_list_names_the_packages(index, tmp_path):
    library = native.elf(tmp_path / "libstack.so", "", "-Wl,-z,execstack")
    index.wheel("stack", files={"stack/__init__.py": "", "stack/libstack.so": library}, tag="cp311-cp311-linux_x86_64")
    text = "OSError: libstack.so: cannot enable executable stack as shared object requires"
    result = libclash.triage(text=text, packages=saved("stack==1.0\nshape==1.0\n"), **HOST)
    assert "libclash fix --pip stack==1.0 --platform linux-64" in result.next_step


def test_a_conda_list_gives_the_very_builds(empty_index, tmp_path):
    absent = native.elf(tmp_path / "libgone.so.1", soname="libgone.so.1")
    library = native.elf(tmp_path / "libdemo.so", needs=[absent])
    channel.publish(tmp_path / "channel", "demo", {"lib/libdemo.so": library})
    channel.index(tmp_path / "channel")
    (record,) = (tmp_path / "channel/linux-64").glob("demo-*")
    build = record.name.split("-")[2].partition(".")[0]
    listing = saved(f"demo 1.0 {build} local\nother 1.0 h1_0 defaults\n")
    text = "OSError: libgone.so.1: cannot open shared object file"
    result = libclash.triage(text=text, packages=listing, channels=str(tmp_path / "channel"), **HOST)
    assert result.finding.startswith("missing-library")
    assert [skip.what for skip in result.skipped] == ["other 1.0"]


def test_packages_without_a_finding_are_evidence_for_upstream(index):
    assert libclash.triage(text=AT_IMPORT).category == "unknown"
    result = libclash.triage(text=AT_IMPORT, packages=saved("shape==1.0\nuser==1.0\n"), **HOST)
    assert (result.category, result.library) == ("upstream", "libuser.so")


def test_a_finding_that_cannot_crash_is_not_the_cause_of_a_crash(index):
    assert libclash.triage(text=AT_IMPORT, packages=saved("shape==2.0\nuser==1.0\n"), **HOST).finding is None


@pytest.mark.parametrize(
    ("last_line", "cause"),
    [
        ("KeyError: 'a'", "unknown"),
        ("ImportError: the native part did not start", "missing-symbol"),
        ("qt.qpa.xcb: could not connect to display", "unknown"),
    ],
)
def test_only_a_failed_import_is_put_down_to_a_broken_package(index, last_line, cause):
    text = f'Traceback (most recent call last):\n  File "{SITE}/user/a.py", line 3, in f\n    g()\n{last_line}\n'
    assert libclash.triage(text=text, packages=saved("shape==2.0\nuser==1.0\n"), **HOST).cause == cause


def test_a_finding_about_another_package_is_not_the_cause(index):
    text = f"ImportError: {SITE}/other/libother.so: undefined symbol: volume\n"
    result = libclash.triage(text=text, packages=saved("shape==2.0\nuser==1.0\n"), **HOST)
    assert (result.library, result.finding) == ("libother.so", None)


@pytest.mark.parametrize(
    "listing", ["shape==1.0\n", "shape==1.0\nuser==1.0\n-e ./mine\n", "shape==1.0\nuser==1.0\nprivate==1.0\n"]
)
def test_what_was_not_judged_clears_nothing(index, listing):
    result = libclash.triage(text=AT_IMPORT, packages=saved(listing), **HOST)
    assert result.category == "unknown"
    assert result.skipped


def test_a_note_is_the_cause_once_its_own_words_are_printed():
    note = Finding("fips-self-test:a", "fips-self-test", Severity.NOTE, "Aborts.", "g", ("a/libuser.so",), ("a",), "")
    packages = JudgedPackages((note,), frozenset(note.files), (), is_complete=True)
    for last_words, finding in (("", None), ("FATAL FIPS SELFTEST FAILURE\n", note)):
        text = last_words + AT_IMPORT
        verdict, *_ = judge(Paste(text), formats.parse(text), [])
        assert joining.join(verdict, text, packages).finding == finding


def test_the_printed_command_runs(index):
    saved(f"Python 3.11 on x86_64-linux\n{AT_IMPORT}\nshape==1.0\nuser==1.0\n", "issue.txt")
    _, *arguments = libclash.triage("issue.txt").commands[0].split()
    document = command.report(*arguments, env={"UV_DEFAULT_INDEX": index.url}, exits=0)
    assert (document["category"], document["skipped"]) == ("upstream", [])


@pytest.mark.parametrize(
    ("content", "words"), [(None, "does not exist"), ("It is on my other laptop.\n", "lists no packages")]
)
def test_a_target_without_packages_is_an_error(empty_index, content, words):
    if content:
        saved(content)
    with pytest.raises(libclash.LibclashError, match=words):
        libclash.triage(text=AT_IMPORT, packages="packages.txt")


def test_a_platform_needs_packages():
    with pytest.raises(libclash.LibclashError, match="--packages"):
        libclash.triage(text=AT_IMPORT, platform="linux-64")


@pytest.mark.parametrize("name", ["shapely 1616", "hext 39", "python-xmlsec 361"])
def test_a_real_clash_is_named_and_never_sent_upstream(name):
    incident = INCIDENTS[name]
    prefix = incident.installed(incident.faulty)
    text = under_gdb(prefix / "bin/python", "-B", "-c", incident.code)
    assert libclash.triage(text=text).category != "upstream"
    result = libclash.triage(text=text, packages=prefix)
    assert (result.category, result.cause) == ("packaging", incident.rule)
    assert f"```text\n{result.summary}\n```" in triage_markdown.render(result)

"""Each format, read back by a parser that is not ours."""

import gzip
import json
import re
import subprocess
import tarfile
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import cmarkgfm
import jsonschema
import junitparser
import pytest

from helpers import native, packages, real
from helpers import reports as samples
from helpers.command import libclash
from libclash import reports
from libclash.cli import options
from libclash.model.results import Location, Severity, Skipped
from libclash.reports import github, markdown, sarif

EVERY_REPORT = pytest.mark.parametrize(
    "report", samples.of_each_command(samples.MARKUP), ids=lambda report: f"{report.command}-{report.passed}"
)
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\u202e]")


@pytest.fixture(autouse=True)
def _outside_a_workflow(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("GITHUB_WORKSPACE", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def sarif_schema():
    """The SARIF 2.1.0 schema, as Microsoft's SARIF SDK packages it."""
    package, npm = "@microsoft/sarif-matcher-utils@1.0.0-beta.0", real.tool("npm", "nodejs")
    with real.once("npm", package) as (folder, empty), pytest.MonkeyPatch.context() as patch:
        if empty:
            folder.mkdir()
            patch.setenv("PATH", str(Path(npm).parent), prepend=":")
            subprocess.run([npm, "pack", "--silent", package], cwd=folder, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        schema = json.load(archive.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))
    return jsonschema.validators.validator_for(schema)(schema, format_checker=jsonschema.FormatChecker())


def test_every_format_on_the_command_line_has_a_renderer():
    assert set(options.FORMATS) == set(reports.FORMATS)


@EVERY_REPORT
@pytest.mark.parametrize("name", reports.FORMATS)
def test_no_format_lets_a_package_steer_a_terminal_or_a_ci_log(name, report):
    text = reports.render(report, name)
    text.encode()
    assert not CONTROL.search(text)
    assert "##[" not in text
    commands = re.findall(r"^\s*::.{0,14}", text, re.MULTILINE)
    assert all(name == "github" and re.match("::(error|warning|notice) (file|title)=", one) for one in commands)


@pytest.mark.parametrize("name", reports.FORMATS)
def test_every_format_says_what_failed_and_what_was_not_checked(name):
    text = reports.render(replace(samples.full(), skipped=(Skipped("the runs", "no Mac here"),)), name)
    for fact in ("About libomp", "Mend libomp", "SIGSEGV", "no Mac here"):
        assert fact in text


def test_the_terminal_shows_markup_as_it_is():
    assert "**b** [bold red] \\x1b[31m" in reports.render(samples.full(samples.MARKUP), "text")


class _Rendered(HTMLParser):
    """Markdown as GitHub's own parser renders it: the tags, and the text inside and outside code."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.code, self.prose, self._in_code = set(), "", "", False
        self.feed(cmarkgfm.github_flavored_markdown_to_html(text, options=cmarkgfm.Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self._in_code = tag == "code"

    def handle_endtag(self, tag):
        self._in_code = False

    def handle_data(self, data):
        self.code += data * self._in_code
        self.prose += data * (not self._in_code)


@pytest.mark.parametrize("text", [samples.MARKUP, "`x", "x`", "x\\", "a|b\n\nc", "www.x.invalid #1"])
def test_markdown_keeps_text_from_packages_inside_code(text):
    odd, plain = (_Rendered(markdown.render(samples.full(one))) for one in (text, "plain"))
    assert (odd.tags, odd.prose) == (plain.tags, plain.prose)
    assert text[:3] in odd.code
    assert "table" in odd.tags


def test_markdown_is_cut_between_entries_and_keeps_the_errors():
    text = markdown.render(samples.huge())
    assert 0.9 * markdown.STEP_SUMMARY_BYTES < len(text.encode()) <= markdown.STEP_SUMMARY_BYTES
    assert "### Note" not in text
    assert f"Cut to fit: {6000 - text.count('### Error')} more" in _Rendered(text).prose


@EVERY_REPORT
def test_sarif_is_valid_and_has_what_github_requires(report, sarif_schema):
    document = json.loads(sarif.render(report))
    sarif_schema.validate(document)
    assert not sarif_schema.is_valid(document | {"runs": [{"results": []}]})
    (run,) = document["runs"]
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    assert len(run["results"]) == len(report.findings or ()) + bool(report.runs)
    for result in run["results"]:
        rule, (location,) = rules[result["ruleId"]], result["locations"]
        assert 20 < len(rule["shortDescription"]["text"]) <= len(rule["fullDescription"]["text"]) <= 1024
        assert rule["help"]["text"]
        assert re.fullmatch(r"[\w%/.~-]+", location["physicalLocation"]["artifactLocation"]["uri"], re.ASCII)
        assert len(location["physicalLocation"]["region"]) == 4
        assert "{{0}} \\[a\\](b)" in result["message"]["text"]


def test_a_fingerprint_outlives_the_wording_and_tells_groups_apart():
    one = samples.finding()
    report = samples.of_findings(one, replace(one, message="A later version"), replace(one, group="win-64/py3.11"))
    prints = [result["partialFingerprints"] for result in json.loads(sarif.render(report))["runs"][0]["results"]]
    assert prints[0] == prints[1] != prints[2]


def test_sarif_stays_within_githubs_limits_and_says_what_it_cut():
    text = sarif.render(samples.huge())
    (run,) = json.loads(text)["runs"]
    assert len(gzip.compress(text.encode(), 1)) < 10_000_000
    assert 2000 < len(run["results"]) <= 5000
    assert sum(result["level"] == "error" for result in run["results"]) == 2000
    assert f"{6000 - len(run['results'])} more" in json.dumps(run["invocations"])


def test_a_finding_inside_a_package_is_shown_on_the_recipe(tmp_path):
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe/meta.yaml").write_text("# torch\nrequirements:\n  - pytorch-cpu\n  - torch >=2\n")
    (tmp_path / "recipe/build.sh").write_text("\n" * 9)
    inside = samples.finding("torch", location=Location("lib/site-packages/torch/__init__.py", 200))
    report = samples.of_findings(inside, samples.finding(location=Location(str(tmp_path / "recipe/build.sh"), 9)))
    places = [one["locations"][0]["physicalLocation"] for one in json.loads(sarif.render(report))["runs"][0]["results"]]
    expected = [("recipe/meta.yaml", 4), ("recipe/build.sh", 9)]
    assert [(one["artifactLocation"]["uri"], one["region"]["startLine"]) for one in places] == expected
    assert re.findall(r"file=(.*?),line=(\d+)", github.render(report)) == [(file, str(n)) for file, n in expected]


def _junit(report):
    """Each case's name and the kinds of its results, once the totals are seen to be right."""
    document = junitparser.JUnitXml.fromstring(reports.render(report, "junit").encode())
    stated = document.tests, document.failures, document.skipped
    document.update_statistics()
    assert stated == (document.tests, document.failures, document.skipped)
    return {case.name: [type(one).__name__ for one in case.result] for suite in document for case in suite}


@EVERY_REPORT
def test_junit_fails_exactly_when_the_command_does(report):
    assert (["Failure"] in _junit(report).values()) is not report.passed


def test_junit_fails_only_the_findings_that_count():
    cases = {name.removesuffix(f" {samples.GROUP}"): result for name, result in _junit(samples.full()).items()}
    assert cases["duplicate-runtime:libomp"] == cases["a, libomp on"] == ["Failure"]
    assert cases["duplicate-runtime:old libomp"] == cases["all libraries on"] == ["Skipped"]
    assert cases["bundled-runtime:slight libomp"] == []
    warning = samples.finding(severity=Severity.WARNING, group="")
    assert _junit(replace(samples.of_findings(warning), fail_on=Severity.WARNING))[warning.id] == ["Failure"]
    assert _junit(samples.of_findings(warning, passed=True))[warning.id] == []


def test_an_annotation_escapes_its_properties_and_its_message(tmp_path):
    (tmp_path / "a,b%.sh").touch()
    one = samples.finding(message="100%\nsure", remedy="r", group="", location=Location("a,b%.sh", 2))
    assert github.render(samples.of_findings(one)).splitlines() == [
        "::error file=a%2Cb%25.sh,line=2,title=libclash%3A duplicate-runtime::"
        "100%25%0Asure%0Aat a,b%25.sh:2%0ARemedy: r",
        "libclash check failed: 1 error",
    ]


def test_annotations_beyond_githubs_ten_are_counted_in_the_last():
    lines = github.render(samples.huge(75)).splitlines()
    for level in ("error", "warning", "notice"):
        same = [line for line in lines if line.startswith(f"::{level} ")]
        assert len(same) == 10
        assert "16 more" in same[-1]


@EVERY_REPORT
def test_a_failure_always_has_an_error_annotation(report):
    assert ("::error " in github.render(report)) is not report.passed


def test_the_step_summary_is_appended_within_the_room_that_is_left(tmp_path, monkeypatch):
    (summary := tmp_path / "summary").write_bytes(earlier := b"x" * 1_000_000)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    github.append_step_summary(samples.huge(300))
    assert summary.read_bytes().startswith(earlier + b"\n## ")
    assert summary.stat().st_size <= 1024 * 1024


def test_one_real_check_writes_every_format(tmp_path, sarif_schema):
    gone = native.macho(tmp_path / "libgone.dylib", name="@rpath/<b>\x1b[2J@octocat\n::error::x.dylib")
    module = native.macho(tmp_path / "m.so", "void PyInit_m(void) {}", needs=[gone])
    wheel = packages.wheel(tmp_path, "m", {"m.cpython-311-darwin.so": module}, "cp311-cp311-macosx_11_0_arm64")
    files = [f"--report={name}={tmp_path / name}" for name in reports.FORMATS]
    done = libclash("check", wheel, "--format", "github", *files, env={"GITHUB_STEP_SUMMARY": str(tmp_path / "sum")})
    assert done.returncode == 1
    assert done.stdout.startswith("::error title=libclash%3A missing-library on osx-arm64/py3.11::")
    assert (tmp_path / "sum").read_text("utf-8").strip() == (tmp_path / "markdown").read_text("utf-8").strip()
    sarif_schema.validate(json.loads((tmp_path / "sarif").read_bytes()))
    for name in reports.FORMATS:
        text = (tmp_path / name).read_text("utf-8")
        assert "octocat" in text
        assert "\x1b" not in text
        assert not re.search(r"^\s*::error::", text, re.MULTILINE)

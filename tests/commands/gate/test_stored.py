"""Reading a report back."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import reports as samples
from libclash import reports
from libclash.commands.gate import comment, stored
from libclash.support.errors import UsageError

pytestmark = pytest.mark.quick

FULL = reports.render(samples.full(), "json")


@pytest.mark.parametrize("report", samples.of_each_command(samples.MARKUP))
def test_a_report_comes_back_as_it_was(report, tmp_path):
    (tmp_path / "r.json").write_text(reports.render(report, "json"))
    assert stored.read(tmp_path / "r.json") == report


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_that_powershell_saved(encoding, tmp_path):
    (tmp_path / "r.json").write_text(FULL, encoding=encoding, newline="\r\n")
    assert stored.read(tmp_path / "r.json") == samples.full()


def test_fields_of_a_later_release_are_ignored(tmp_path):
    (tmp_path / "r.json").write_text(FULL.replace('"rule":', '"confidence": 1, "rule":'))
    assert stored.read(tmp_path / "r.json") == samples.full()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        (FULL[:200], "not a JSON report"),
        ("[" * 100_000, "not a JSON report"),
        ("[]", "no schema number"),
        ('{"schema": true}', "no schema number"),
        ('{"schema": 2}', "needs a newer libclash"),
        ('{"schema": 1, "command": "check"}', "passed is missing"),
        (FULL.replace('"passed": false', '"passed": "false"'), "passed must be true or false"),
        (FULL.replace('"note"', '"fatal"'), r"findings\[2\].severity must be one of"),
        (FULL.replace('"line": 3', '"line": "3"'), r"findings\[1\].location.line must be a whole number"),
    ],
    ids=range(10),
)
def test_a_bad_report_is_refused_with_its_cause(text, cause, tmp_path):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(UsageError, match=cause):
        stored.read(tmp_path / "r.json")


def test_a_report_that_is_too_large_is_refused(tmp_path):
    with (tmp_path / "r.json").open("wb") as stream:
        stream.truncate(stored.MOST_BYTES + 1)
    with pytest.raises(UsageError, match="too large"):
        stored.read(tmp_path / "r.json")


def _slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _slots(value[key])


_SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(samples.MARKUP)


@settings(max_examples=300, deadline=None, database=None)
@given(st.data(), _SCALARS | st.lists(_SCALARS, max_size=2) | st.dictionaries(st.text(), _SCALARS, max_size=2))
def test_any_value_anywhere_is_refused_or_makes_a_safe_comment(tmp_path_factory, data, value):
    document, path = json.loads(FULL), tmp_path_factory.getbasetemp() / "changed.json"
    slots = list(_slots(document))
    holder, key = slots[data.draw(st.integers(0, len(slots) - 1))]
    holder[key] = value
    path.write_text(json.dumps(document))
    try:
        text = comment.body([stored.read(path)])
    except UsageError:
        return
    assert len(text.encode()) <= comment.MOST_BYTES
    assert "@conda-forge-admin" not in text

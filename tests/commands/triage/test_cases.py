"""Each synthetic report gets its verdict, however it was pasted or saved."""

import gzip

import pytest

from helpers.triage import LABELS, WAYS, case, expected, verdict
from libclash.commands.triage.triage import triage_bytes, triage_text
from libclash.engine.rules import catalogue
from libclash.knowledge.failures.tables import causes

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("name", LABELS)
def test_verdict(name):
    result = triage_text(case(name))
    assert (result.category, result.cause, result.library) == expected(name)
    assert result.evidence
    assert result.others == ()


@pytest.mark.parametrize("way", WAYS)
def test_the_way_of_pasting_changes_nothing(way):
    assert {name: verdict(WAYS[way](case(name))) for name in LABELS} == {name: expected(name) for name in LABELS}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_way_of_saving_changes_nothing(encoding, pack):
    for name in LABELS:
        text = "Grüße\n" + case(name)
        saved = pack(text.replace("\n", "\r\n").encode(encoding))
        assert triage_bytes(saved, name) == triage_text(text)


@pytest.mark.parametrize("name", LABELS)
def test_a_report_cut_short_never_blames_the_other_side(name):
    lines = case(name).splitlines()
    categories = {verdict("\n".join(lines[:count]))[0] for count in range(len(lines))}
    assert categories <= {"unknown", expected(name)[0]}


def test_explain_knows_every_cause():
    assert set(causes()) <= set(catalogue.all_names())

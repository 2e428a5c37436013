"""Every row of the tables is found, gives its cause, and fills in its advice."""

import re
from pathlib import Path

import pytest
import tomli

from helpers.triage import WAYS
from libclash.commands.triage.triage import triage_text
from libclash.knowledge.failures import tables

pytestmark = pytest.mark.quick

EXAMPLES = tomli.loads((Path(__file__).parent / "known_messages.toml").read_text(encoding="utf-8"))
ROWS = {"messages": tables.known_messages(), "special_cases": tables.special_cases()}
NAMES = [(table, name) for table, rows in ROWS.items() for name in rows]


@pytest.mark.parametrize(("table", "name"), NAMES)
def test_each_row(table, name):
    text, *expected = EXAMPLES[table][name]
    result = triage_text(text)
    said = f"{result.library} {result.summary} {result.next_step}"
    assert result.cause == ROWS[table][name].cause
    assert [words for words in expected if words not in said] == []
    assert result.summary
    assert not re.search(r"[{}\[\]]", said)
    assert result.others == ()


@pytest.mark.parametrize(
    "way", ["crlf", "quoted-twice", "actions", "torchrun", "json-lines", "in-a-thread", "wrapped-at-72"]
)
def test_the_way_of_pasting_changes_no_cause(way):
    causes = {name: triage_text(WAYS[way](EXAMPLES[table][name][0] + "\n")).cause for table, name in NAMES}
    assert causes == {name: ROWS[table][name].cause for table, name in NAMES}


@pytest.mark.parametrize(
    ("library", "context", "wanted", "unwanted"),
    [
        ("libgthread-2.0.so.0", "Ubuntu 24.04", "`sudo apt-get install libglib2.0-0`", "dnf"),
        ("libgomp.so.1", "Rocky Linux 9", "`sudo dnf install libgomp`", "apt"),
        ("libgomp.so.1", "/opt/conda/bin/python", "`conda install -c conda-forge libgomp`", "brew"),
        ("libcudnn_ops.so.9", "", '`pip install "nvidia-cudnn-cu12==9.*"`', "apt"),
        ("libcuda.so.1", "", "NVIDIA driver", "pip install"),
        ("libtiff.so.5", "Ubuntu 24.04", "Rebuild the package", "apt"),
        ("libboost_python310.so.1.74.0", "", "Rebuild the package", "Install the package that provides"),
        ("libz-0a1b2c3d.so.1.2", "", "`.libs`", "zlib1g"),
    ],
)
def test_the_provider_fits_the_reporters_system(library, context, wanted, unwanted):
    step = triage_text(f"{context}\nImportError: {library}: cannot open shared object file").next_step
    assert wanted in step
    assert unwanted not in step

"""docs/json.md is the contract, so it must name all that a report can hold."""

import dataclasses
import enum
import re
import typing
from pathlib import Path

import pytest

from libclash.model.results import Report
from libclash.model.results.triage import Triage

pytestmark = pytest.mark.quick


def _words(kind):
    if dataclasses.is_dataclass(kind):
        for name, hint in typing.get_type_hints(kind).items():
            yield name.removesuffix("_")
            yield from _words(hint)
    elif isinstance(kind, enum.EnumType):
        yield from (member.value for member in kind)
    for argument in typing.get_args(kind):
        yield from _words(argument)


def test_every_field_and_value_is_documented():
    documented = set(re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/json.md").read_text("utf-8")))
    words = {*_words(Report), *_words(Triage)}
    assert {"load_commands", "crashed"} <= words
    assert words - documented == set()

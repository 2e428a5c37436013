"""A few damaged inputs for each reader. benchmarks/fuzz.py runs as many as it is asked for."""

import pytest

import libclash
from helpers import mutations
from helpers.fuzzing import Fuzzer
from helpers.project_files import write


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    return Fuzzer(tmp_path_factory.mktemp("fuzzer"))


@pytest.mark.parametrize("reader", Fuzzer.readers())
def test_each_input_is_healthy_before_the_damage(fuzzer, reader, monkeypatch):
    for name in ("of_bytes", "of_text", "of_values"):
        monkeypatch.setattr(mutations, name, lambda _, healthy: healthy)
    seeds = range(20 if reader in ("manifest", "lock") else 2)
    assert [seed for seed in seeds if not fuzzer.run(reader, seed)] == []


@pytest.mark.parametrize("reader", Fuzzer.readers())
def test_damage_gives_a_result_or_an_error_of_ours(fuzzer, reader):
    for seed in range(8):
        fuzzer.run(reader, seed)


_POETRY = "[tool.poetry.dependencies]\n"
_LOCKED = '[metadata]\n[[package]]\nname = "one"\nsource = {type = "git"}\n'
_PIXI = "[workspace]\n[pypi-dependencies]\n"


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("requirements.txt", "-e ~nobody-here/one", "no package that can be judged"),
        ("requirements.txt", "./" + "x" * 300, "no package that can be judged"),
        ("requirements.txt", "one @ http://[one", "is no URL and no path"),
        ("pyproject.toml", _POETRY + 'one = {markers = "@"}', "line 2: the requirement one cannot be read"),
        ("pyproject.toml", _POETRY + "one = {path = 1}", "line 2: the requirement one cannot be read"),
        ("pixi.toml", _PIXI + "one = {extras = 1.5}", "extras must be a list"),
        ("poetry.lock", _LOCKED + 'version = "1"\ngroups = ["main"]\nmarkers = "@"', "line 3: '@' is not a marker"),
        ("poetry.lock", _LOCKED + 'version = "1"\npython-versions = "@"', "line 3: the requirement python cannot"),
    ],
    ids=lambda value: value[-20:],
)
def test_project_files_that_the_fuzzer_found(tmp_path, monkeypatch, name, text, complaint):
    monkeypatch.chdir(tmp_path)
    write("pyproject.toml", _POETRY + 'one = "*"')
    with pytest.raises(libclash.LibclashError, match=complaint):
        libclash.check(write(name, text))

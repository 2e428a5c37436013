"""The shape of the project: imports, the public surface, the manual."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import libclash
from helpers import command
from libclash.engine.rules import catalogue
from libclash.engine.rules.registry import RULES

pytestmark = pytest.mark.quick

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "validator" / "libclash"
LAYERS = """
    support model knowledge
    packages.recipes packages.binaries packages.archives packages.sources packages.systems packages
    installs.resolve installs.projects installs.envs installs
    engine.imports engine.loaders engine.rules engine
    reports
    commands.check commands.triage commands.smoke commands.solve commands.fix commands.build
    commands.hook commands.gate commands.audit commands
    api __init__ cli conda_plugin __main__
"""
"""The rooms and their folders, lowest first. A room's own files stand above its folders."""


def layer_of(parts):
    layers = LAYERS.split()
    folder = ".".join(parts[:2])
    return layers.index(folder if folder in layers else parts[0])


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        layer = layer_of(path.relative_to(PACKAGE).with_suffix("").parts)
        others = [name for name in imported(path) if name.startswith("libclash.")]
        upward += [(path.name, other) for other in others if layer_of(other.split(".")[1:]) > layer]
    assert upward == []


def test_only_binaries_imports_lief():
    users = {
        path.parent.name for path in PACKAGE.rglob("*.py") if any(n.split(".")[0] == "lief" for n in imported(path))
    }
    assert users == {"binaries"}


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "libclash", "--help"], capture_output=True, text=True
    )
    assert "triage" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"lief", "rattler", "requests", "rich", "jinja2", "libclash.engine"}


def test_the_public_api(tmp_path):
    assert libclash.__all__ == ["LibclashError", "Report", "Triage", "check", "fix", "gate", "smoke", "solve", "triage"]
    for _ in range(2):  # The second call comes after the subpackages of the same names are imported.
        assert isinstance(libclash.triage(text="hello"), libclash.Triage)
        for function in (
            libclash.check,
            libclash.smoke,
            libclash.solve,
            lambda target: libclash.fix(target, dry_run=True),
        ):
            with pytest.raises(libclash.LibclashError, match="does not exist"):
                function(tmp_path / "absent.whl")
    with pytest.raises(TypeError, match="platfrom"):
        libclash.check(platfrom="linux-64")


def test_shell_completion():
    environment = {"_LIBCLASH_COMPLETE": "bash_complete", "COMP_WORDS": "libclash check --plat", "COMP_CWORD": "2"}
    assert command.libclash(env=environment).stdout.split() == ["plain,--platform"]
    environment |= {"COMP_WORDS": "libclash check --platform osx-a", "COMP_CWORD": "3"}
    assert command.libclash(env=environment).stdout.split() == ["plain,osx-arm64"]


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_has_its_page(rule):
    assert re.findall(r"^## (.*)", catalogue.page(rule), re.MULTILINE) == ["Severity", "Before", "After", "Remedy"]


def test_explain_prints_the_page_and_suggests():
    assert command.libclash("explain", "Static_TLS").stdout == catalogue.page("static-tls")
    assert "Did you mean 'static-tls'?" in command.libclash("explain", "static-tsl").stderr


def test_the_manual_holds_the_current_pages():
    built = subprocess.run([sys.executable, ROOT / "docs/build_rules.py"], capture_output=True, text=True, check=True)
    assert (ROOT / "docs/rules.md").read_text(encoding="utf-8") == built.stdout, "run `make docs`"


def test_links_in_the_manual_lead_somewhere():
    pages = [*ROOT.glob("*.md"), ROOT / "native/README.md", *(ROOT / "docs").rglob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []

"""The plugs, exactly as the docs give them, under the real tools."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from helpers import native, packages, real
from helpers.feedstock import HEAD, feedstock
from helpers.index import serving
from helpers.projects import REPOSITORY, write

RISKY = {"meta.yaml": HEAD, "build.sh": "export KMP_DUPLICATE_LIB_OK=TRUE\n"}
AUDIT = """
import pathlib, sys
from cibuildwheel.audit import run_audit
from cibuildwheel.options import CommandLineArguments, Options
options = Options("linux", CommandLineArguments.defaults(), {}).build_options("cp311-manylinux_x86_64")
assert "abi3audit" in options.audit_command[0]
run_audit(tmp_dir=pathlib.Path(sys.argv[1]), build_options=options, wheel=pathlib.Path(sys.argv[2]))
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


def run(*command, cwd, **env):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run([*map(str, command)], cwd=cwd, env=os.environ | env, **options)


def commit(folder):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Start"]):
        assert run("git", *command, cwd=folder).returncode == 0
    return run("git", "rev-parse", "HEAD", cwd=folder).stdout.strip()


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "libclash"
    shutil.copytree(REPOSITORY / "validator", folder / "validator", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    return folder


def test_actionlint_passes_the_workflows_and_those_in_the_docs(tmp_path):
    shutil.copytree(REPOSITORY / ".github", tmp_path / ".github")
    shutil.copy(REPOSITORY / "action.yml", tmp_path)
    texts = [*blocks("github-action.md", "yaml"), *map(Path.read_text, REPOSITORY.glob("examples/workflows/*.yml"))]
    examples = [text.replace("OWNER/libclash@main", "./") for text in texts]
    assert len(examples) == 5
    write(tmp_path / ".github/workflows", {f"example-{at}.yml": text for at, text in enumerate(examples)})
    run("git", "init", cwd=tmp_path)
    lint = (real.tool("actionlint"), "-shellcheck", real.tool("shellcheck"))
    done = run(*lint, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    write(tmp_path, {".github/workflows/typo.yml": examples[0].replace("arguments:", "argument:")})
    assert 'input "argument" is not defined' in run(*lint, cwd=tmp_path).stdout


@pytest.mark.slow
def test_the_steps_of_the_action(checkout, tmp_path):
    install, step = (each for each in YAML().load(REPOSITORY / "action.yml")["runs"]["steps"] if "run" in each)
    workspace = write(tmp_path / "workspace", {"venv.py": "raise SystemExit(9)", "glob.py": "raise SystemExit(9)"})
    feedstock(workspace / "a feedstock", RISKY)
    env = {"RUNNER_TEMP": str(tmp_path / "temp"), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    env |= {"GITHUB_ACTION_PATH": str(checkout), "LIBCLASH_REPORT": "out/report.json"}
    done = run("bash", "-ec", install["run"], cwd=workspace, PYTHON=str(real.venv("pip") / "bin/python"), **env)
    assert done.returncode == 0, done.stdout

    done = run("bash", "-ec", step["run"], cwd=workspace, LIBCLASH_ARGUMENTS="hook run 'a feedstock' --strict", **env)
    assert done.returncode == 1
    assert "::warning file=recipe/build.sh,line=1" in done.stdout
    assert "duplicate-lib-ok" in (tmp_path / "summary.md").read_text()
    assert json.loads((workspace / "out/report.json").read_text())["passed"] is False
    done = run("bash", "-ec", step["run"], cwd=workspace, LIBCLASH_ARGUMENTS="hook comment out/*.json --dry-run", **env)
    assert done.returncode == 0
    assert "duplicate-lib-ok" in done.stdout


def broken_and_sound_wheels(folder):
    gone = native.elf(folder / "libgone.so", "int g(void) { return 0; }", soname="libgone.so")
    for name, needs in (("broken", [gone]), ("sound", [])):
        extension = native.elf(folder / f"{name}.so", f"void PyInit_{name}(void) {{}}", needs=needs)
        yield packages.wheel(folder, name, {extension.name: extension}, "cp311-cp311-manylinux_2_28_x86_64")


@pytest.mark.slow
def test_pre_commit(checkout, tmp_path):
    _, config = blocks("pre-commit.md", "yaml")
    config = config.replace("https://github.com/OWNER/libclash", str(checkout)).replace("COMMIT", commit(checkout))
    folder = feedstock(tmp_path / "feedstock", RISKY | {".pre-commit-config.yaml": config})
    broken, _ = broken_and_sound_wheels(folder / "wheels")
    commit(folder)
    command = (real.venv("cibuildwheel>=4", "pre-commit") / "bin/pre-commit", "run", "--all-files")
    command += ("--config", "recipe/.pre-commit-config.yaml")
    done = run(*command, cwd=folder, PRE_COMMIT_HOME=str(tmp_path / "home"))
    assert done.stdout.count("Failed") == 2, done.stdout
    assert "duplicate-lib-ok" in done.stdout
    assert "missing-library" in done.stdout
    broken.unlink()
    write(folder, {"recipe/build.sh": "make\n"})
    assert run(*command, cwd=folder, PRE_COMMIT_HOME=str(tmp_path / "home")).stdout.count("Passed") == 2


@pytest.mark.slow
def test_pre_commit_on_a_project(checkout, tmp_path):
    config, _ = blocks("pre-commit.md", "yaml")
    config = config.replace("https://github.com/OWNER/libclash", str(checkout)).replace("COMMIT", commit(checkout))
    command = (real.venv("cibuildwheel>=4", "pre-commit") / "bin/pre-commit", "run", "--all-files")
    with serving(tmp_path / "index") as index:
        index.shape("1.0", works=True)
        index.shape("2.0", works=False)
        index.user()
        files = {".pre-commit-config.yaml": config, "requirements-dev.txt": f"-i {index.url}\nshape\n"}
        for requirements, outcome in (("user", "missing-symbol"), ("user\nshape<2", "Passed")):
            folder = write(tmp_path / "project", files | {"requirements.txt": f"-i {index.url}\n{requirements}\n"})
            commit(folder)
            assert outcome in run(*command, cwd=folder, PRE_COMMIT_HOME=str(tmp_path / "home")).stdout


@pytest.mark.slow
def test_the_audit_step_of_cibuildwheel(checkout, tmp_path):
    project = write(tmp_path / "project", {"pyproject.toml": "".join(blocks("cibuildwheel.md", "toml"))})
    # cibuildwheel would download virtualenv to make this.
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "audit_venv"], check=True)
    python = real.venv("cibuildwheel>=4", "pre-commit") / "bin/python"
    broken, sound = (run(python, "-c", AUDIT, tmp_path, one, cwd=project) for one in broken_and_sound_wheels(tmp_path))
    assert sound.returncode == 0, sound.stdout
    assert "missing-library" in broken.stdout
    assert "AuditCommandFailedError" in broken.stdout

"""`smoke` activates a conda prefix as its users' shells do."""

import json
import subprocess

import pytest

from helpers import packages, real
from helpers.command import libclash, report

SECRET = "not for reports"


@pytest.fixture
def smoke_arguments(tmp_path):
    def with_script(script):
        files = {
            "lib/python3.11/site-packages/needy.py": "import os; os.environ['NEEDY_HOME']; import beside",
            "share/needy/beside.py": "",
            "etc/conda/activate.d/needy.sh": script,
            "etc/conda/env_vars.d/needy.json": json.dumps({"NEEDY_TOKEN": SECRET}),
        }
        package = packages.conda_package(tmp_path, "needy", files)
        return "smoke", real.conda_prefix("python=3.11"), package, "--order", "needy"

    return with_script


SCRIPT = 'export NEEDY_HOME="$CONDA_PREFIX/share/needy"; export PYTHONPATH="$NEEDY_HOME"; unset UNWANTED\n'


def test_the_runs_see_what_activation_sets(smoke_arguments):
    code = f"import os; assert os.environ['NEEDY_TOKEN'] == {SECRET!r} and 'UNWANTED' not in os.environ"
    arguments = smoke_arguments(SCRIPT + "export KMP_DUPLICATE_LIB_OK=TRUE")
    (run,) = report(*arguments, "--run", code, env={"UNWANTED": "1"}, exits=0)["runs"]
    assert (run["outcome"], run["masked_by"]) == ("passed", ["activation"])


def test_the_reproducer_activates_too_and_holds_no_value(smoke_arguments):
    document = report(*smoke_arguments(SCRIPT), "--run", "raise ValueError('after the import')", exits=1)
    assert SECRET not in json.dumps(document)
    done = subprocess.run(document["runs"][0]["diagnosis"]["reproducer"], shell=True, capture_output=True, text=True)
    assert "ValueError: after the import" in done.stderr


def test_a_script_that_ends_the_shell_is_an_error(smoke_arguments):
    done = libclash(*smoke_arguments("echo no licence server >&2; exit 1"))
    assert done.returncode == 2
    assert "no licence server" in done.stderr

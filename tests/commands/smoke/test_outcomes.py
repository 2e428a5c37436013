"""What becomes of a process, and what is kept of it."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest

from helpers import native, packages
from helpers.command import libclash, report
from helpers.smoke import is_alive, module_wheel

SEGFAULT = "import ctypes; ctypes.string_at(0)"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return module_wheel(tmp_path_factory.mktemp("demo"))


def run_of(*arguments, exits, **options):
    (run,) = report("smoke", *arguments, exits=exits, **options)["runs"]
    return run


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_child_is_clean(demo):
    code = "import os, sys; print(repr([dict(os.environ), list(sys.modules), __name__, demo.__name__]))"
    hostile = {"KMP_DUPLICATE_LIB_OK": "TRUE", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OMP_THREAD_LIMIT": "1"}
    run = run_of(demo, "--run", code, exits=0, env=hostile)
    variables, modules, *names = eval(run["output"])
    assert not {"KMP_DUPLICATE_LIB_OK", "OMP_THREAD_LIMIT", "LD_DEBUG"} & variables.keys()
    assert variables["OMP_NUM_THREADS"] == variables["MKL_NUM_THREADS"] == "2"
    assert names == ["__main__", "demo"]
    assert not [name for name in modules if name.startswith("libclash")]
    assert not [path for path in run["loaded"] if ".cpython-" in path]


@pytest.mark.parametrize(
    ("code", "outcome", "message"),
    [
        ("raise ValueError('caf\\xe9')", "error", "ValueError: café, in --run"),
        ("import sys; sys.exit(3)", "error", "the process exited with status 3, in --run"),
        ("import sys; sys.exit(0)", "passed", ""),
        ("import atexit, os; atexit.register(os.abort)", "crashed", "SIGABRT, in the exit of Python"),
    ],
)
def test_outcomes(demo, code, outcome, message):
    run = run_of(demo, "--run", code, exits=int(outcome != "passed"))
    assert (run["outcome"], run["message"]) == (outcome, message)


def test_a_library_that_ends_the_process_quietly_has_not_passed(tmp_path):
    run = run_of(module_wheel(tmp_path, demo="import os; os._exit(0)"), exits=1)
    assert run["message"] == "the process exited with status 0, in import demo"


def test_a_crash_while_loading_keeps_the_libraries_in_order(tmp_path):
    bomb = "__attribute__((constructor)) void detonate(void) { *(volatile int *)0 = 1; }"
    inner = native.elf(tmp_path / "libinner.so", bomb, soname="libinner.so")
    outer = native.elf(tmp_path / "_outer.so", "void PyInit__outer(void) {}", needs=[inner], runpath="$ORIGIN")
    files = {"boom/__init__.py": "\nfrom . import _outer\n", "boom/_outer.so": outer, "boom/libinner.so": inner}
    run = run_of(packages.wheel(tmp_path, "boom", files), exits=1)
    assert (run["outcome"], run["signal"], run["predicted"], run["disagrees"]) == ("crashed", "SIGSEGV", "ok", True)
    assert run["loaded"][-2:] == [f"lib/python3.11/site-packages/boom/{name}" for name in ("_outer.so", "libinner.so")]
    assert 'boom/__init__.py", line 2' in run["stack"]
    assert "child.py" not in run["stack"]
    assert ("detonate" in run["diagnosis"]["backtrace"]) == bool(shutil.which("gdb") or shutil.which("lldb"))


def test_a_hang_ends_the_whole_group(tmp_path):
    source = (
        "import subprocess, sys, time\n"
        "print(subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)']).pid)\n"
        "time.sleep(600)\n"
    )
    run = run_of(module_wheel(tmp_path, demo=source), "--timeout", "2", exits=1)
    assert (run["outcome"], run["signal"], run["diagnosis"]["one_thread"]) == ("hung", None, "hung")
    assert 'demo.py", line 3' in run["stack"]
    wait_until(lambda: not is_alive(int(run["output"])))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_ending_the_command_ends_the_runs(demo, tmp_path, ending):
    mark = tmp_path / "pid"
    code = f"import os, pathlib, time; pathlib.Path({str(mark)!r}).write_text(str(os.getpid())); time.sleep(600)"
    command = [sys.executable, "-m", "libclash", "smoke", demo, "--run", code]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_until(lambda: mark.exists() and mark.read_text())
        process.send_signal(ending)
        assert process.wait(60) == 2
    assert not is_alive(int(mark.read_text()))


def test_a_flood_is_cut_to_its_start_and_end(demo):
    code = "import os\nprint('first')\nfor _ in range(3000): os.write(2, b'\\xff\\x1b' * 50000)\nprint('last')"
    run = run_of(demo, "--run", code, exits=0)
    assert run["output"].startswith("first\n")
    assert run["output"].endswith("last\n")
    assert "bytes left out" in run["output"]
    assert len(run["output"]) < 40_000


def test_an_endless_flood_is_a_hang_and_the_text_stays_short(demo):
    done = libclash("smoke", demo, "--timeout", "1", "--run", "while True: print('\\x1b[2J' * 1000)")
    assert done.returncode == 1
    assert done.stdout.startswith("hung import demo")
    assert len(done.stdout) < 15_000
    assert "\x1b" not in done.stdout


def test_repeats_catch_a_flaky_crash(demo, tmp_path):
    count = tmp_path / "count"
    code = f"import os\nwith open({str(count)!r}, 'a') as f: f.write('x'); n = f.tell()\nif n == 3: os.abort()"
    run = run_of(demo, "--run", code, "--repeat", "4", "--jobs", "1", exits=1)
    assert (run["outcome"], run["attempts"], run["failures"]) == ("crashed", 4, 1)


def test_jobs_run_at_once(tmp_path):
    meet = "import os, time\nopen({0!r}, 'w').close()\nwhile not os.path.exists({1!r}): time.sleep(0.01)"
    marks = str(tmp_path / "a"), str(tmp_path / "b")
    wheel = module_wheel(tmp_path, a=meet.format(*marks), b=meet.format(*marks[::-1]))
    assert len(report("smoke", wheel, "--jobs", "2", "--timeout", "20", exits=0)["runs"]) == 2


def test_a_package_that_hides_clashes_is_named(tmp_path):
    wheel = module_wheel(
        tmp_path, demo="import hider", hider="import os; os.environ.setdefault('KMP_DUPLICATE_LIB_OK', '1')"
    )
    done = libclash("smoke", wheel, "--order", "demo", "--report", f"json={tmp_path / 'out.json'}")
    assert json.loads((tmp_path / "out.json").read_text())["runs"][0]["masked_by"] == ["hider"]
    assert "hider set KMP_DUPLICATE_LIB_OK" in done.stdout


def test_the_diagnosis_shrinks_and_its_reproducer_works(tmp_path):
    second = "import os, sys\nif 'first' in sys.modules and os.environ['OMP_NUM_THREADS'] != '1': os.abort()"
    wheel = module_wheel(tmp_path, idle="", first="", other="", second=second)
    diagnosis = run_of(wheel, "--order", "idle,first,other,second", exits=1)["diagnosis"]
    assert diagnosis["imports"] == ["first", "second"]
    assert (diagnosis["reverse"], diagnosis["one_thread"]) == ("passed", "passed")
    assert subprocess.run(diagnosis["reproducer"], shell=True).returncode in (-signal.SIGABRT, 128 + signal.SIGABRT)


@pytest.mark.parametrize(
    "code", ["if demo:\n    print('$HOME', \"`x`\")  # !\n    raise SystemExit(7)", "exit(len('1234567'))"]
)
def test_any_code_fits_a_one_line_reproducer(demo, code):
    reproducer = run_of(demo, "--run", code, exits=1)["diagnosis"]["reproducer"]
    assert "\n" not in reproducer
    assert subprocess.run(reproducer, shell=True, capture_output=True).returncode == 7


def test_own_code_runs_only_after_the_modules_that_it_uses(tmp_path):
    wheel = module_wheel(tmp_path, a="", b="", c="")
    runs = report("smoke", wheel, "--run", "import c; a.__name__, b.__name__, c.__name__", exits=0)["runs"]
    assert [run["imports"] for run in runs] == [["a", "b"], ["b", "a"]]


def test_settings_add_workloads_and_run_replaces_them(demo, tmp_path):
    (tmp_path / "libclash.toml").write_text(f"[smoke.workloads]\ndemo = {SEGFAULT!r}\n")
    assert run_of(demo, exits=1, cwd=tmp_path)["message"] == "SIGSEGV, in the workload of demo"
    assert run_of(demo, "--run", "pass", exits=0, cwd=tmp_path)["outcome"] == "passed"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--timeout", "0"], "timeout must be above 0"),
        (["--timeout", "nan"], "timeout must be above 0"),
        (["--jobs", "0"], "jobs must be at least 1"),
        (["--repeat", "-1"], "repeat must be at least 1"),
        (["--run", "def"], "--run is not valid Python"),
        (["--order", "dmeo"], "Did you mean 'demo'?"),
    ],
)
def test_bad_options(demo, arguments, cause):
    done = libclash("smoke", demo, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr

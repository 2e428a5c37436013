"""The question, the commands and the confidence; huge logs."""

import shlex

import pytest

from helpers.triage import LABELS, case, expected
from libclash.commands.triage.triage import triage_bytes, triage_text

pytestmark = pytest.mark.quick

MISSING = "ImportError: libdemo.so.1: cannot open shared object file: No such file or directory\n"
CHATTER = "step 1200: loss 0.6931, größe 412, █████ 50%\n" * 15_000


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        ("Segmentation fault (core dumped)", "gdb", "lldb"),
        ("Segmentation fault: 11", "lldb", "gdb"),
        ("Process finished with exit code -1073741819 (0xC0000005)", "Event Viewer", "gdb"),
        (case("lldb-libomp-top-frame-only.txt"), "image list", "backtrace"),
        ("AttributeError: module 'demo' has no attribute 'f'", "pip list", "backtrace"),
        ("/opt/conda/bin/python\nTypeError: bad", "conda list", "backtrace"),
        ("It does not work.", "whole output", "backtrace"),
        ("$ python demo.py\nKilled", "dmesg", "backtrace"),
        ("UserWarning: libc10.so: cannot open shared object file", "needs no action", "backtrace"),
    ],
)
def test_the_one_question(text, wanted, unwanted):
    result = triage_text(text)
    assert result.category == "unknown"
    assert wanted in result.next_step
    assert unwanted not in result.next_step


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("/home/a/.venv/lib/python3.12/site-packages", ["/home/a/.venv"]),
        ("C:\\envs\\demo\\Lib\\site-packages", ["C:/envs/demo"]),
        ("/usr/local/lib/python3.12/site-packages", []),
        ("/env/$(id)/lib/python3.12/site-packages", []),
    ],
)
def test_check_is_given_the_reporters_environment(path, target):
    (command,) = triage_text(f'  File "{path}/demo/a.py", line 1\n{MISSING}').commands
    assert shlex.split(command) == ["libclash", "check", *target]


def test_solve_is_left_free_to_move_the_versions():
    result = triage_text(case("lldb-numpy-torch-two-libomp.txt") + "numpy==1.26.4\ntorch==2.3.1\n")
    assert result.commands[-1] == "libclash solve --pip numpy --pip torch --platform osx-arm64"


def test_check_is_not_offered_for_what_it_cannot_see():
    assert triage_text("RuntimeError: no kernel image is available for execution on the device").commands == ()


def test_a_shortened_stack_with_its_own_list_of_images():
    stack = "EXC_BAD_ACCESS\n  libomp.dylib`__kmp_suspend_64\n  libomp.dylib`__kmp_fork_barrier\n\n"
    first = "0x103000000 /a/libomp.dylib\n"
    assert triage_text(stack + first).cause == "unknown"
    assert triage_text(stack + first + "0x109000000 /b/libomp.dylib\n").cause == "duplicate-runtime"


def test_a_launcher_is_not_a_second_python():
    frames = ["libpython3.12.dylib`PyType_Ready", "libpython3.12.dylib`_PyEval_EvalFrameDefault", "python`main"]
    lines = [f"frame #{index}: 0x10500{index}000 {frame} + 4" for index, frame in enumerate(frames)]
    assert triage_text("\n".join(["* thread #1, stop reason = EXC_BAD_ACCESS", *lines])).cause == "unknown"


def test_a_memory_fault_is_certain_only_beside_an_image_list():
    crash = "Exception Type: EXC_BAD_ACCESS\nThread 0 Crashed:\n0 libd.dylib 0x104005000 work + 4\n"
    images = "Binary Images:\n0x104000000 - 0x104ffffff libd.dylib (*) <AB> /a/libd.dylib\n"
    second = "0x114000000 - 0x114ffffff libd.dylib (*) <CD> /b/libd.dylib\n"
    assert triage_text(crash).confidence == "medium"
    assert triage_text(crash + images).confidence == "high"
    assert triage_text(crash + images + second).cause == "duplicate-library"


def test_a_second_cause_in_the_text_lowers_the_confidence():
    assert triage_text(MISSING).confidence == "high"
    assert triage_text(MISSING + "ImportError: _a.so: undefined symbol: f\n").confidence == "medium"


def test_a_warning_of_a_mismatch_does_not_explain_another_failure():
    warning = "RuntimeWarning: numpy.ufunc size changed, may indicate binary incompatibility.\n"
    assert triage_text(warning).confidence == "low"
    assert triage_text(warning + "KeyError: 'a'\n").category == "unknown"


@pytest.mark.parametrize("name", [name for name in LABELS if expected(name)[0] != "unknown"][::4])
def test_a_failure_in_the_middle_of_a_huge_log_is_found(name):
    result = triage_text(CHATTER + case(name) + CHATTER)
    assert (result.category, result.cause, result.library) == expected(name)
    assert [skip.what for skip in result.skipped] == ["parts of a huge log"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_error_amid_a_huge_flood_of_the_same_warning(encoding):
    flood = "WARNING: libcuda.so.1: cannot open shared object file █\n" * 15_000
    result = triage_bytes((flood + MISSING + flood).encode(encoding), "log")
    assert result.library == "libdemo.so.1"

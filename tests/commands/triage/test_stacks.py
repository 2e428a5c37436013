"""Whom a stack blames, and when addresses prove two copies."""

import pytest

from helpers.triage import case, verdict
from libclash.commands.triage.triage import triage_text

pytestmark = pytest.mark.quick

UNKNOWN = ("unknown", "unknown", None)
TWO_COPIES = ("packaging", "duplicate-runtime", "libomp.dylib")
FAULT = "* thread #2, stop reason = EXC_BAD_ACCESS (code=1, address=0x8)"
SUSPEND, WAIT = "libomp.dylib`__kmp_suspend_64 + 48", "libomp.dylib`kmp_flag_64::wait + 16"
BASE = 0x1_0400_0000


def lldb(header, *frames):
    lines = [f"    frame #{index}: {BASE + at:#018x} {place}" for index, (at, place) in enumerate(frames)]
    return "\n".join([header, *lines]) + "\n"


def macos(*frames, signal="EXC_BAD_ACCESS (SIGSEGV)"):
    return f"Exception Type: {signal}\nThread 0 Crashed:\n" + "".join(f"{n} {it}\n" for n, it in enumerate(frames))


def test_one_range_proves_nothing():
    assert verdict(lldb(FAULT, (0x5000, SUSPEND), (0x9000, WAIT))) == UNKNOWN


def test_one_function_at_two_addresses_shows_adjacent_copies():
    sleeper = lldb("  thread #3", (0xA5000, SUSPEND))
    assert verdict(lldb(FAULT, (0x5000, SUSPEND), (0x9000, WAIT)) + sleeper) == TWO_COPIES


def test_two_bases_show_adjacent_copies():
    frames = "libomp.dylib 0x104005000 0x104000000 + 20480", "libomp.dylib 0x1040a1000 0x1040a0000 + 4096"
    assert verdict(macos(*frames)) == TWO_COPIES


def test_two_bases_in_a_sanitizer_report():
    report = """==1==ERROR: AddressSanitizer: SEGV on unknown address 0x000000000008
    #0 0x104005000 in __kmp_suspend_64+0x30 (libomp.dylib:arm64+0x5000)
    #1 0x1040a1000 in kmp_flag_64::wait+0x10 (libomp.dylib:arm64+{:#x})
    """
    assert verdict(report.format(0x1000)) == TWO_COPIES
    assert verdict(report.format(0xA1000)) == UNKNOWN


def test_the_image_list_may_come_in_a_later_comment():
    images = "".join(f"[  {n}] E3A31AB3-3AE5-3371 {BASE + n * 0xA0000:#x} /env/{n}/libomp.dylib\n" for n in range(2))
    text = f"```\n{lldb(FAULT, (0x5000, SUSPEND))}```\nHere is the list that you asked for:\n```\n{images}```"
    assert verdict(text) == TWO_COPIES


@pytest.mark.parametrize(
    "between", ["", "Process 77 launched: '/bin/python'\n", "```\n", "and it fails again like so\n"]
)
@pytest.mark.parametrize("thread", ["#2", "#5"])
def test_addresses_of_two_runs_are_not_compared(between, thread):
    first = lldb(FAULT, (0x5000, SUSPEND), (0x9000, WAIT))
    second = lldb(FAULT.replace("#2", thread), (0x7005000, SUSPEND), (0x7009000, WAIT))
    assert verdict(first + between + second) == UNKNOWN


def test_sleeping_workers_are_not_blamed_even_in_two_copies():
    crash = lldb(FAULT, (0x9000000, "libfoo.dylib`work + 4"))
    result = triage_text(crash + lldb("  thread #3", (0x5000, SUSPEND), (0x7009000, WAIT)))
    assert (result.category, result.library, result.confidence) == ("upstream", "libfoo.dylib", "medium")
    assert "two OpenMP runtimes" in result.summary


def test_the_selected_thread_is_not_the_crashed_one():
    text = lldb("* thread #1", (0, "libbar.dylib`idle + 4")) + lldb(FAULT.lstrip("*"), (8, "libfoo.dylib`work + 4"))
    assert verdict(text) == ("upstream", "memory-fault", "libfoo.dylib")


def test_a_large_library_is_not_judged_by_its_spread():
    frames = (0, "libtorch_cpu.dylib`.omp_outlined. + 8"), (0x4000000, "libtorch_cpu.dylib`.omp_outlined. + 8")
    assert verdict(lldb(FAULT, *frames)) == ("upstream", "memory-fault", "libtorch_cpu.dylib")


def test_a_stack_through_two_copies_of_any_library():
    frames = "libhdf5.dylib 0x104005000 0x104000000 + 20480", "libhdf5.dylib 0x114001000 0x114000000 + 4096"
    assert verdict(macos(*frames)) == ("packaging", "duplicate-library", "libhdf5.dylib")


def test_a_signal_handler_is_not_blamed():
    frames = "libreport.dylib 0x104005000 on_signal + 4", "libsystem_platform.dylib 0x18c2d7220 _sigtramp + 56"
    assert verdict(macos(*frames, "libfoo.dylib 0x105005000 work + 4"))[2] == "libfoo.dylib"


def test_a_fault_that_a_handler_turned_into_an_abort():
    frames = "libsystem_c.dylib 0x18c1b3a2c abort + 180", "libsystem_platform.dylib 0x18c2d7220 _sigtramp + 56"
    text = macos(*frames, "libfoo.dylib 0x105005000 work + 4", signal="EXC_CRASH (SIGABRT)")
    assert verdict(text) == ("upstream", "memory-fault", "libfoo.dylib")


def test_frames_whose_addresses_were_cut_out():
    frames = "libsystem_c.dylib abort + 124", "libmlx.dylib mlx::core::gpu::check_error(MTL::CommandBuffer*) + 244"
    assert verdict(macos(*frames, signal="EXC_CRASH (SIGABRT)")) == ("upstream", "gpu-kernel", "libmlx.dylib")


def test_an_uncaught_objective_c_exception():
    text = "*** First throw call stack:\n(\n0 CoreFoundation 0x1a53a01dc __exceptionPreprocess + 240\n"
    assert verdict(text + "1 libtk8.6.dylib 0x10566e1ec GetRGBA + 48") == ("upstream", "unknown", "libtk8.6.dylib")


def test_a_bundle_id_gives_way_to_its_file():
    image = "Binary Images:\n0x104000000 - 0x104ffffff +org.qt-project.QtGui (5.15) <AB-CD> /env/QtGui\n"
    assert verdict(macos("org.qt-project.QtGui 0x104005000 paint + 4") + image)[2] == "QtGui"


@pytest.mark.parametrize(
    "text",
    [
        macos("libobjc.A.dylib 0x18bee3e80 objc_retain + 16", "Python 0x10319cb24 cfunction_call + 60"),
        "Segmentation fault: 11\n0 libsystem_kernel.dylib 0x18c26c33c kevent + 8\n1 libzmq.dylib 0x10288149c loop + 2",
        lldb("* thread #1, stop reason = signal SIGSTOP", (0, "libfoo.dylib`work + 4")),
        "Program received signal SIGILL, Illegal instruction.\n0x76e2c0a8 in _armv7_tick () from /lib/libcrypto.so.3",
    ],
)
def test_no_one_to_blame(text):
    assert verdict(text) == UNKNOWN


def test_a_private_cpp_runtime_on_windows():
    text = case("hserr-msvcp140-header-only.txt") + "siginfo: EXCEPTION_ACCESS_VIOLATION, reading address 0x00000000\n"
    text += "Dynamic libraries:\n0x00007ffb31a30000 - 0x00007ffb31abe000 \t{}\\msvcp140.dll\n"
    assert verdict(text.format("C:\\jdk\\bin")) == ("packaging", "shadowed-library", "msvcp140.dll")
    assert verdict(text.format("C:\\WINDOWS\\SYSTEM32")) == UNKNOWN


def test_several_reports_in_one_text():
    result = triage_text(case("lldb-mlx-gather-out-of-bounds.txt") + case("lldb-numpy-torch-two-libomp.txt"))
    assert result.cause == "duplicate-runtime"
    assert [(other.cause, other.library) for other in result.others] == [("memory-fault", "libmlx.dylib")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "[81.2] python[7]: segfault at 0 ip 00007f10 sp 00007ff0 error 4 in libfoo.so.2[7f00+9000]",
            ("upstream", "memory-fault", "libfoo.so.2"),
        ),
        (
            "traps: python[7] trap invalid opcode ip:7f10 sp:7ff0 error:0 in libfoo.so[7f00+9000]",
            ("packaging", "illegal-instruction", "libfoo.so"),
        ),
        ("python[7]: segfault at 0 ip 00007f10 sp 00007ff0 error 4 in libc.so.6[7f00+9000]", UNKNOWN),
        (
            "Faulting module name: foo.dll, version: 1.0\nException code: 0xc0000005",
            ("upstream", "memory-fault", "foo.dll"),
        ),
        ("Faulting module name: ntdll.dll, version: 10.0\nException code: 0xc0000005", UNKNOWN),
    ],
)
def test_the_systems_own_log(text, expected):
    assert verdict(text) == expected

"""Crashes that no loader explains: clashes that a stack shows, doubts about upstream, suspects and fatal lines."""

import pytest

from helpers.triage import WAYS, verdict
from libclash.commands.triage.model import Doubt
from libclash.commands.triage.triage import triage_text
from libclash.engine.rules import catalogue
from libclash.engine.rules.registry import RULES
from libclash.knowledge.failures import tables
from libclash.reports import triage_markdown

pytestmark = pytest.mark.quick

SITE = "/env/lib/python3.12/site-packages"
OWN = ("demo::work", f"{SITE}/demo/libdemo.so")
STDCXX = "/usr/lib/libstdc++.so.6"
EVENT = "Faulting module name: {}, version: {}, time stamp: 0x5f\nException code: 0xc0000005\n"
CORE = """(lldb) target create --core "/cores/core.7"
* thread #1, stop reason = signal SIGSTOP
  * frame #0: 0x0000000104005000 libdemo.dylib`work + 4
"""
PADDLE = """C++ Traceback (most recent call last):
--------------------------------------
0   demo::Predictor::Run()
1   {}

----------------------
Error Message Summary:
----------------------
FatalError: `Segmentation fault` is detected by the operating system.
"""


def gdb(*frames):
    lines = [f"#{n}  0x00007f000000{n}000 in {symbol} () from {path}" for n, (symbol, path) in enumerate(frames)]
    return "\n".join(["Program received signal SIGSEGV, Segmentation fault.", *lines, ""])


def suspects(text):
    return [suspect.cause for suspect in triage_text(text).suspects]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (gdb(("a", f"{SITE}/demo.libs/libxml2-0a1b2c3d.so.2.9"), ("b", "/opt/libxml2.so.2")), "duplicate-library"),
        (gdb(("sha", f"{SITE}/a.libs/libcrypto-0a1b2c3d.so.3"), ("b", "/usr/lib/libssl.so.3")), "interposed-symbol"),
        (gdb(("search", "/a/libc++abi.so.1"), ("__dynamic_cast", STDCXX), OWN), "split-cxx-runtime"),
        (gdb(("std::locale::id::_M_id", OWN[1]), ("std::ios_base::Init::Init", STDCXX)), "split-cxx-runtime"),
        (
            gdb(("std::codecvt<char32_t>::do_in", STDCXX), ("std::ostream::_M_insert", STDCXX)),
            "split-cxx-runtime",
        ),
        (gdb(("llvm::cl::Option::addArgument", OWN[1]), ("PyInit_demo", OWN[1])), "interposed-symbol"),
        (EVENT.format("MSVCP140.dll", "14.29.30133.0"), "shadowed-library"),
    ],
)
@pytest.mark.parametrize("way", ["crlf", "in-a-thread", "actions"])
def test_a_stack_shows_a_clash(text, cause, way):
    assert verdict(WAYS[way](text))[:2] == ("packaging", cause)


def test_a_current_msvcp140_is_no_clash():
    assert verdict(EVENT.format("MSVCP140.dll", "14.40.33810.0"))[0] == "unknown"


@pytest.mark.parametrize(
    "text",
    [
        gdb(OWN),
        gdb(("work", f"{SITE}/demo.libs/libdemo-0a1b2c3d.so.1")),
        gdb(("SSL_read", "/usr/lib/libssl.so.3")),
        gdb(("std::mutex::lock", STDCXX), OWN),
        gdb(("a", "/opt/libdemo.so.1"), ("b", "/opt/libdemo.so.1.2")),
        "Swapping the imports makes no difference.\n" + gdb(OWN),
        "Segmentation fault: 11\n" + CORE,
        PADDLE.format("demo::Conv::Compute()"),
        "*** SIGSEGV received ***\nPC: @     0x7f0000001000  (unknown)  demo::work()\n    @ 0x7f0000002000 32 main\n",
        "thread 'main' panicked at crates/demo-io/src/read.rs:8:2:\nno rows\n",
    ],
)
def test_a_fault_during_a_librarys_own_work_is_upstreams(text):
    assert verdict(text)[0] == "upstream"


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (gdb(("TIFFRead", f"{SITE}/demo.libs/libtiff-0a1b2c3d.so.6"), OWN), "duplicate-library"),
        (gdb(("google::protobuf::Arena::Reset", OWN[1])), "interposed-symbol"),
        (gdb(("std::ostream::sentry::sentry", STDCXX), OWN), "split-cxx-runtime"),
        (gdb(("std::use_facet<std::collate<char> >", OWN[1])), "split-cxx-runtime"),
        (gdb(OWN, ("PyInit_demo", OWN[1])), "memory-fault"),
        ("It works if I import demo before other.\n" + gdb(OWN), "interposed-symbol"),
        ("Moving `import demo` to the top makes it go away.\n" + gdb(OWN), "interposed-symbol"),
        ("import a; import b crashes, but import b; import a is fine.\n" + gdb(OWN), "interposed-symbol"),
        ("It works unless pandas has already been imported.\n" + gdb(OWN), "interposed-symbol"),
        ('$ python -c "import demo"\n' + gdb(OWN), "interposed-symbol"),
        ("Only in Docker.\n" + gdb(OWN).replace("SIGSEGV, Segmentation fault", "SIGBUS, Bus error"), "host-limit"),
        (PADDLE.format("inflateReset2"), "interposed-symbol"),
        (EVENT.format("RTSSHooks64.dll", "7.3"), "injected-library"),
    ],
)
def test_a_possible_victim_is_not_blamed(text, first):
    result = triage_text(text)
    assert (result.category, result.project) == ("unknown", None)
    assert result.suspects[0].cause == first
    assert len(result.suspects) <= 3


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Bus error (core dumped) in Docker", "host-limit"),
        ("BrokenProcessPool: A process in the process pool was terminated abruptly", "memory-fault"),
        ("It hangs in multiprocessing.Pool", "unsafe-fork"),
        ("torch and faiss on macOS\nzsh: segmentation fault", "duplicate-runtime"),
        ("numpy==2.1.0\nSegmentation fault", "abi-mismatch"),
        ("Segmentation fault at exit", "thread-race"),
    ],
)
def test_the_reporters_words_rank_the_suspects(text, first):
    assert suspects(text)[0] == first


@pytest.mark.parametrize("text", ["KeyError: 'a'", "qt.qpa.xcb: could not connect to display\nAborted", "Hello."])
def test_no_suspects_without_an_open_crash(text):
    assert suspects(text) == []


def test_suspects_come_with_their_tests_in_every_format():
    result = triage_text("Bus error (core dumped) in Docker")
    assert "/dev/shm" in result.to_json()["suspects"][0]["test"]
    assert "/dev/shm" in triage_markdown.render(result)


@pytest.mark.parametrize(
    "line",
    [
        "free(): invalid pointer",
        "terminate called after throwing an instance of 'demo::Oops'",
        "F0102 03:04:05.678 12 demo.cc:9] Check failed: size > 0",
        "python: demo.c:9: work: Assertion `size' failed.",
        "LLVM ERROR: out of registers",
        "memory allocation of 68719476736 bytes failed",
    ],
)
@pytest.mark.parametrize("rest", ["", "Aborted (core dumped)\n", gdb(OWN)])
def test_the_fatal_line_is_quoted(line, rest):
    assert line in triage_text(f"starting\n{line}\n{rest}").evidence


def test_a_panic_names_its_crate():
    assert triage_text("thread 'main' panicked at crates/demo-io/src/read.rs:8:2:\nno rows\n").project == "demo-io"
    of_cargo = "thread 'main' panicked at /u/.cargo/registry/src/index-6f17/demo-io-0.2.0/src/read.rs:8:2:\nno rows\n"
    assert triage_text(of_cargo).project == "demo-io"


def test_the_command_with_the_packages_is_filled_in():
    crash = gdb(("work", f"{SITE}/demo/_a.cpython-312-x86_64-linux-gnu.so"))
    command = "libclash triage report.txt --packages {} --platform linux-64 --python 3.12"
    assert triage_text(crash).commands == (command.format("packages.txt"),)
    assert triage_text(crash + "demo==1.0\n").commands == (command.format("report.txt"),)


def test_the_tables_name_only_what_exists():
    signs = {*tables.signs(), *(doubt.value for doubt in Doubt), "blamed-frame"}
    assert {sign for row in tables.suspects().values() for key in row.points for sign in key.split()} == signs
    assert set(tables.suspects()) <= set(catalogue.all_names())
    assert {*tables.endings(), *tables.subjects_of_rules(), *tables.last_words_of_rules()} <= set(RULES)
    endings = {ending for row in tables.endings().values() for ending in row}
    assert endings <= {*tables.causes(), "signal", "exception", "unstated"}


@pytest.mark.parametrize(("words", "platform"), [("MacOS (arm64)", "osx-arm64"), ("\npywin32==306", "win-64")])
def test_the_platform_is_the_reporters(words, platform):
    assert f"--platform {platform}" in triage_text(f"Segmentation fault\n{words}\n").commands[0]

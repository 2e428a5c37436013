"""The command, its advice and its formats; bad and hostile input."""

import gzip
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.command import libclash, report
from helpers.triage import CASES, LABELS, case
from libclash.cli.check import check
from libclash.cli.fix import fix
from libclash.commands.triage.triage import triage_text
from libclash.engine.rules import catalogue
from libclash.reports import triage_markdown

pytestmark = pytest.mark.quick

CONDA_LIST = """
# Name                    Version                   Build  Channel
numpy                     1.26.4          py311h7125741_0    conda-forge
requests                  2.32.3             pyhd8ed1ab_0    conda-forge
torch                     2.3.1                    pypi_0    pypi
"""


def test_json_from_standard_input():
    document = report("triage", "-", input=case("macos-mps-assert-idle-libomp.txt"), exits=0)
    assert (document["schema"], document["skipped"]) == (1, [])
    assert (document["category"], document["cause"], document["probe"]) == ("upstream", "gpu-kernel", "mse-loss-int64")
    assert document["project"] == "PyTorch (pytorch/pytorch)"
    assert document["commands"] == ["libclash smoke --kernels"]


def test_text_gives_the_verdict_the_evidence_and_the_next_step():
    done = libclash("triage", CASES / "lldb-numpy-torch-two-libomp.txt")
    assert done.returncode == 0
    assert done.stdout.startswith("packaging: duplicate-runtime in libomp.dylib (high confidence)")
    for fact in ("0x0000000102c72e80", "0x000000010a737a10", "libclash check", "libclash explain duplicate-runtime"):
        assert fact in done.stdout


@pytest.mark.parametrize(
    ("listing", "options"),
    [
        (CONDA_LIST, "--pip torch==2.3.1 --conda numpy=1.26.4"),
        ("Package Version\n------- -----\nnumpy   1.26.4\ntorch   2.3.1\n", "--pip torch==2.3.1 --pip numpy==1.26.4"),
        ("torch==2.3.1\nnumpy==1.0;touch${IFS}x\n", "--pip torch==2.3.1"),
    ],
)
def test_the_commands_name_the_packages_that_the_paste_lists(listing, options):
    checking, fixing, *_ = triage_text(case("lldb-numpy-torch-two-libomp.txt") + listing).commands
    words = shlex.split(checking)[2:]
    assert sorted(words) == sorted([*options.split(), "--platform", "osx-arm64"])
    assert check.make_context("check", words).params["platform"] == ("osx-arm64",)
    assert "torch==2.3.1" in fix.make_context("fix", shlex.split(fixing)[2:]).params["pip"]


@pytest.mark.parametrize(
    ("name", "frame", "probe"),
    [
        ("lldb-mlx-gather-out-of-bounds.txt", "void mlx::core::gather<", "gather-out-of-range"),
        ("hserr-mps-copy-cast.txt", "at::native::mps::copy_cast_mps(", "cast-uint8-float32"),
        ("macos-mlx-stream-thread.txt", "mlx::core::scheduler::StreamThread::thread_fn", None),
    ],
)
def test_an_upstream_bug_names_its_own_frame_and_probe(name, frame, probe):
    result = triage_text(case(name))
    assert result.frame.startswith(frame)
    assert result.probe == probe


def test_unknown_says_what_to_ask_for():
    assert "image list" in triage_text(case("lldb-libomp-top-frame-only.txt")).next_step
    assert "continue past" in triage_text(case("gdb-jvm-startup-probe.txt")).next_step


@pytest.mark.parametrize("format_name", ["text", "markdown"])
def test_text_out_of_a_report_stays_text(format_name):
    symbol = "[bold]@all <img src=x> \x07\x9b\u202e ``end"
    text = f"* thread #1, stop reason = EXC_BAD_ACCESS\n frame #0: 0x104000000 libfoo.dylib`{symbol} + 4"
    shown = libclash("triage", "-", "--format", format_name, input=text, env={"PYTHONUTF8": "1"}).stdout
    assert "[bold]@all <img src=x> \\x07\\x9b\\u202e ``end" in shown
    assert not set(shown) & set("\x07\x9b\u202e")
    if format_name == "markdown":
        assert "- First own frame: ``` [bold]@all" in shown


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        (b" \n", "is empty"),
        (b"\x7fELF\x02", "core dump"),
        (b"\x89PNG\r\n", "an image"),
        (gzip.compress(b"Segmentation fault", mtime=0)[:-9], "cut short"),
    ],
)
def test_what_is_not_a_report_gets_an_error(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "report").write_bytes(content)
    done = libclash("triage", tmp_path / "report")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_flood_of_warnings_hides_no_final_error():
    flood = "WARNING: libcuda.so.1: cannot open shared object file\n" * 1000
    result = triage_text(flood + "ImportError: libGL.so.1: cannot open shared object file\n")
    assert (result.cause, result.library) == ("missing-library", "libGL.so.1")
    assert [skip.what for skip in result.skipped] == ["repeated messages"]


LINES = sorted({line for name in LABELS for line in case(name).splitlines()})
PIECES = st.builds(lambda line, start, end: line[start:][:end], st.sampled_from(LINES), *[st.integers(0, 200)] * 2)


@settings(deadline=None, max_examples=300, database=None, derandomize=True)
@given(st.lists(st.sampled_from(LINES) | PIECES | st.text(max_size=8), max_size=30), st.sampled_from("\n "))
def test_any_text_gets_a_verdict(pieces, separator):
    result = triage_text(separator.join(pieces))
    assert result.cause in catalogue.all_names()
    assert result.evidence or result.category == "unknown"
    assert triage_markdown.render(result).startswith("**This ")

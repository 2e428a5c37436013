"""`--pip` for the platforms that uv has no name for, and for 32-bit ones."""

import pytest

from helpers.command import libclash, report


@pytest.mark.parametrize(
    "platform",
    ["linux-ppc64le", "linux-s390x", "linux-armv7l", "linux-riscv64", "linux-32", "linux-32-musl", "win-32"],
)
def test_a_native_wheel_is_chosen_and_judged(platform):
    version = "3.4.2" if platform.startswith("linux-32") else "3.4.4"  # Its last with wheels for them.
    arguments = "--pip", f"charset-normalizer=={version}", "--platform", platform, "--python", "3.12"
    (order,) = report("check", *arguments, exits=0)["orders"]
    assert order["group"] == f"{platform}/py3.12"
    assert any("charset_normalizer/md" in path for path in order["loaded"])


def test_a_package_without_a_wheel_for_it_is_refused_by_name():
    done = libclash("check", "--pip", "torch==2.3.1", "--platform", "linux-s390x", "--python", "3.11")
    assert done.returncode == 2
    assert "torch has no wheel" in done.stderr
    assert "linux-s390x" in done.stderr

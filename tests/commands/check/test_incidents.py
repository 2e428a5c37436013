"""Public incidents as real wheels, each with a release that works. The expectations are model-labelled."""

import pytest

import libclash
from helpers import real

# The Python, the rule and its least severity, the faulty wheels, and the mended ones.
INCIDENTS = {
    "lightgbm 4632": (
        "3.8",
        ("duplicate-runtime", "warning"),
        "lightgbm-3.2.1-py3-none-macosx_10_14_x86_64.macosx_10_15_x86_64.macosx_11_0_x86_64.whl "
        "scikit_learn-1.0-cp38-cp38-macosx_10_13_x86_64.whl",
        "scikit_learn-1.0-cp38-cp38-macosx_10_13_x86_64.whl",
    ),
    "mlx 2390": (
        "3.10",
        ("missing-library", "warning"),
        "mlx-0.26.5-cp310-cp310-manylinux_2_34_x86_64.manylinux_2_35_x86_64.whl",
        "mlx-0.26.5-cp310-cp310-manylinux_2_34_x86_64.manylinux_2_35_x86_64.whl "
        "mlx_cpu-0.26.5-py3-none-manylinux_2_35_x86_64.whl",
    ),
    "CTranslate2 1849": (
        "3.12",
        ("executable-stack", "warning"),
        "ctranslate2-4.5.0-cp312-cp312-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
        "ctranslate2-4.6.0-cp312-cp312-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
    ),
    "cachebox 41": (
        "3.12",
        ("static-tls", "error"),
        "cachebox-5.2.0-cp312-cp312-musllinux_1_2_x86_64.whl",
        "cachebox-5.2.1-cp312-cp312-musllinux_1_2_x86_64.whl",
    ),
    "opencv-python 550": (
        "3.9",
        ("missing-library", "error"),
        "opencv_python-4.5.3.56-cp39-cp39-macosx_11_0_arm64.whl",
        "opencv_python-4.5.4.58-cp39-cp39-macosx_11_0_arm64.whl",
    ),
    "opencv-python 777": (
        "3.10",
        ("os-too-old", "warning"),
        "opencv_python-4.7.0.68-cp37-abi3-macosx_11_0_arm64.whl",
        "opencv_python-4.7.0.72-cp37-abi3-macosx_11_0_arm64.whl",
    ),
    "dqrobotics 56": (
        "3.11",
        ("wrong-architecture", "error"),
        "dqrobotics-23.4.0a21-cp311-cp311-macosx_10_15_universal2.whl",
        "dqrobotics-25.4.0a7-cp311-cp311-macosx_14_0_arm64.whl",
    ),
    "nltk 2857": (
        "3.9",
        ("code-signature", "error"),
        "regex-2021.10.8-cp39-cp39-macosx_11_0_arm64.whl",
        "regex-2021.11.2-cp39-cp39-macosx_11_0_arm64.whl",
    ),
    "jax-mps 79": (
        "3.13",
        ("missing-resource", "warning"),
        "jax_mps-0.9.8-cp313-cp313-macosx_14_0_arm64.whl",
        "jax_mps-0.9.9-cp313-cp313-macosx_14_0_arm64.whl",
    ),
    "OpenColorIO 1573": (
        "3.11",
        ("missing-symbol", "error"),
        "opencolorio-2.2.0-cp311-cp311-macosx_11_0_arm64.whl",
        "opencolorio-2.4.0-cp311-cp311-macosx_11_0_arm64.whl",
    ),
    "rego-cpp 226": (
        "3.13",
        ("missing-symbol", "error"),
        "regopy-1.4.0-cp313-cp313-musllinux_1_2_x86_64.whl",
        "regopy-1.3.0-cp313-cp313-musllinux_1_2_x86_64.whl",
    ),
}
# One row of mlx's RECORD has a hash without its algorithm, in the mended set too.
OTHER_FAULTS = {"mlx 2390": {("broken-record", "warning")}}
HEALTHY = {
    "inherited DT_RPATH": ("3.12", "pillow-11.2.1-cp312-cp312-manylinux_2_28_x86_64.whl"),
    "unsigned x86-64 slice": (
        "3.9",
        "cramjam-2.7.0-cp39-cp39-macosx_10_9_x86_64.macosx_11_0_arm64.macosx_10_9_universal2.whl",
    ),
}


def alarms(python, file_names):
    report = libclash.check([real.wheel(name, python) for name in file_names.split()])
    return {(finding.rule, finding.severity) for finding in report.findings if finding.severity != "note"}


@pytest.mark.parametrize("incident", INCIDENTS)
def test_the_fault_is_found_and_the_mended_release_is_quiet(incident):
    python, (rule, at_least), faulty, mended = INCIDENTS[incident]
    assert alarms(python, faulty) & {(rule, at_least), (rule, "error")}
    assert alarms(python, mended) == OTHER_FAULTS.get(incident, set())


@pytest.mark.parametrize("look_alike", HEALTHY)
def test_a_healthy_look_alike_is_quiet(look_alike):
    assert alarms(*HEALTHY[look_alike]) == set()

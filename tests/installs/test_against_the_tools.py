"""libclash judges the very files that each real tool takes. benchmarks/installers.py runs many more seeds."""

import pytest

from helpers import generated_projects as generated


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("tool", generated.TOOLS)
def test_a_generated_project(tool, seed, tmp_path):
    assert generated.compare(tool, seed, tmp_path) in (generated.SAME, generated.BOTH_REFUSE)


def test_where_uv_settles_a_conflict_unlike_poetry_the_report_has_said_that_it_may(tmp_path):
    assert generated.compare("Poetry", 15, tmp_path) == generated.IN_DOUBT


@pytest.mark.parametrize("seed", [66, 72])
def test_of_two_conda_packages_that_cannot_both_be_newest_the_one_that_mamba_favours_is(seed, tmp_path):
    assert generated.compare("micromamba", seed, tmp_path) == generated.SAME


def test_poetry_takes_a_release_that_has_no_wheel_for_the_projects_oldest_python(tmp_path):
    assert generated.compare("Poetry", 52, tmp_path) == generated.SAME

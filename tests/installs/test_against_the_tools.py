"""libclash judges the very files that each real tool takes. benchmarks/installers.py runs many more seeds."""

import pytest

from helpers import generated_projects as generated


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("tool", generated.TOOLS)
def test_a_generated_project(tool, seed, tmp_path):
    assert generated.compare(tool, seed, tmp_path) in (generated.SAME, generated.BOTH_REFUSE)

"""The model must bind each symbol where glibc does."""

import pytest

from helpers import bindings, live, real

# The last four need glibc's order of relocation, and what RTLD_DEEPBIND does to -Bsymbolic.
SEEDS = (0, 1, 2, 3, 4, 58, 86, 87)


def test_random_graphs_bind_as_with_glibc(tmp_path):
    agreement = bindings.in_random_graphs(tmp_path, SEEDS)
    assert agreement.of_packages.differing == []
    assert agreement.between_packages.total > 50


@pytest.mark.slow
def test_a_real_environment_binds_as_with_glibc():
    prefix = real.venv(*live.POPULAR)
    analysis = bindings.analyse(prefix, orders=(("sklearn", "onnxruntime", "grpc"),))
    agreement = bindings.in_environment(prefix, analysis, analysis.orders)
    assert agreement.between_packages.share >= 0.99, agreement.between_packages.differing
    assert agreement.of_packages.share >= 0.99
    assert agreement.of_packages.total > 10_000

import os

import pytest

from helpers import packages, real

pytest_plugins = ["helpers.index_fixtures"]
# It needs a built tensorlet: tensorlet/test_builds.py runs it against each build.
collect_ignore = ["tensorlet/suite"]


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """Keep the user's cache and settings out of the tests, and share downloads between runs."""
    os.environ["LIBCLASH_CACHE"] = str(real.CACHE / "libclash")
    os.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="session")
def mkl_prefix():
    """A conda prefix with numpy on MKL. Read-only: use real.conda_prefix(..., at=path) for one to change."""
    return real.conda_prefix(*real.MKL_NUMPY)


@pytest.fixture(scope="session")
def spin_wheel(mkl_prefix, tmp_path_factory):
    """An OpenMP extension that bundles the prefix's libomp under a hashed name. `spin.work()` starts it."""
    return packages.openmp_wheel(tmp_path_factory.mktemp("spin"), mkl_prefix)

import pytest

from helpers.channels import Shapes


@pytest.fixture
def shapes(tmp_path):
    return Shapes(tmp_path)

"""The model against the real loader, in real environments."""

import pytest

from helpers import live, real
from helpers.command import findings, report, verdicts


@pytest.fixture(scope="module", params=["venv", "conda with pip on top"])
def checked(request):
    if request.param == "venv":
        prefix = real.venv(*live.POPULAR)
    else:
        prefix = real.conda_prefix("python=3.11", "numpy", "scipy", pip=live.ON_TOP_OF_CONDA)
    return prefix, report("check", prefix)


def test_a_healthy_environment_is_quiet(checked):
    severities = [severity for _, severity in findings(checked[1])]
    assert "error" not in severities
    assert len(severities) <= 10


def test_verdicts_and_loaded_libraries_agree_with_the_process(checked):
    prefix, document = checked
    alone = [order for order in document["orders"] if len(order["imports"]) == 1]
    pairs = [order for order in document["orders"] if len(order["imports"]) == 2]
    agreement = live.agreement(prefix, alone + pairs[::8])
    assert agreement.wrong_verdicts == []
    assert agreement.mapped > 200
    assert agreement.both >= 0.95 * agreement.mapped
    assert agreement.both >= 0.95 * agreement.predicted


def test_the_order_that_is_predicted_to_fail_does():
    prefix = real.conda_prefix("python=3.12", "scipy=1.18.1", pip=("PyQt5==5.15.6", "PyQt5-Qt5==5.15.2"))
    orders = ("--order", "PyQt5.QtCore,scipy.interpolate", "--order", "scipy.interpolate,PyQt5.QtCore")
    document = report("check", prefix, *orders, exits=1)
    assert list(verdicts(document).values()) == ["fails", "ok"]
    assert live.agreement(prefix, document["orders"]).wrong_verdicts == []
    error = document["findings"][0]
    assert error["rule"] == "shadowed-library"
    assert "pyqt5 5.15.6 (uv)" in error["message"]
    assert "scipy 1.18.1 (conda)" in error["message"]
    assert verdicts(report("check", prefix))["PyQt5.QtCore,scipy"] == "fails"

import hypothesis
import pytest

import tensorlet
from tensorlet import _core

hypothesis.settings.register_profile(
    "tensorlet", max_examples=60, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("tensorlet")


@pytest.fixture(scope="module", params=["baseline", "avx2", "avx512", "metal"])
def device(request):
    """Each set of kernels in turn."""
    if request.param != "metal":
        if not _core.use_instruction_set(request.param):
            pytest.skip(f"this processor has no {request.param}")
        return "cpu"
    try:
        tensorlet.full(1, 0, "uint8", device="metal")
    except tensorlet.DeviceError as error:
        if not str(error).startswith("no Metal device"):
            raise
        pytest.skip(str(error))
    return "metal"

"""Bad arguments get the same exception on every device, whether or not the device exists."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorlet import attention, cast, full, gather, mse_loss


def ones(*shape, dtype="float32"):
    return np.broadcast_to(np.ones((), dtype), shape)


REFUSED = [
    (IndexError, "index 4294967295 is out", gather, ones(3), np.uint32([0, 4294967295])),
    (IndexError, "index 3 is out of range for axis 1 of length 3", gather, ones(9, 3), np.uint8([3]), -1),
    (IndexError, "index -4 is out", gather, ones(3), [-4]),
    (IndexError, "index -9223372036854775808 is out", gather, ones(3), [-(2**63)]),
    (IndexError, "index 9223372036854775807 is out", gather, ones(3), [2**63 - 1]),
    (IndexError, "overflows", gather, ones(3), [2**63]),
    (IndexError, "length 0", gather, ones(0), [0]),
    (IndexError, "index 5 is out", gather, ones(3, 0), [5]),
    (IndexError, "index 150000 is out", gather, ones(150_000), np.arange(200_000)),
    (TypeError, "indices must be", gather, ones(3), ones(1)),
    (TypeError, "unsupported dtype", gather, ones(3), ones(1, dtype="int32")),
    (ValueError, "axis 1 is out", gather, ones(3), [0], 1),
    (ValueError, "axis -2 is out", gather, ones(3), [0], -2),
    (ValueError, "axis 4294967296 is out", gather, ones(3), [0], 2**32),
    (ValueError, "axis overflows", gather, ones(3), [0], 2**70),
    (ValueError, r"shape \(\)", gather, ones(), [0]),
    (ValueError, "64 dimensions", gather, ones(*[1] * 40), ones(*[1] * 40, dtype="uint8")),
    (ValueError, "overflows", gather, ones(2, 2**40), ones(2**40, dtype="uint8")),
    (ValueError, "negative", full, (2, -1), 0, "uint8"),
    (ValueError, "overflows", full, (2**32, 2**32), 0, "uint8"),
    (ValueError, "overflows", full, 2**61, 0, "float32"),
    (ValueError, "overflows", full, (0, 2**62, 2**62), 0, "uint8"),
    (ValueError, r"\.\.\.\) overflows", full, [2**62] * 64, 0, "uint8"),
    (ValueError, "overflows", full, 2**64, 0, "uint8"),
    (ValueError, "64 dimensions", full, [1] * 65, 0, "uint8"),
    (TypeError, "integer", full, (2.0,), 0, "uint8"),
    (TypeError, "unsupported dtype 'float64'", full, 2, 0, "float64"),
    (TypeError, "unsupported dtype", full, 2, 0, None),
    (TypeError, "number", full, 2, "1", "uint8"),
    (TypeError, "number", full, 2, "1", "float32"),
    (ValueError, "NaN", full, 2, np.nan, "int64"),
    (OverflowError, "does not fit", full, 2, 256, "uint8"),
    (OverflowError, "does not fit", full, 2, -1, "uint32"),
    (OverflowError, "does not fit", full, 2, 2**63, "int64"),
    (TypeError, "unsupported dtype 'int8'", cast, ones(2), "int8"),
    (TypeError, "unsupported dtype", cast, ones(2), np.dtype(">f4")),
    (TypeError, "bytes-like", cast, [1.0], "uint8"),
    (ValueError, "overflows", cast, ones(2**62, dtype="uint8"), "int64"),
    *[
        (TypeError, "unsupported dtype", cast, np.zeros(2, dtype), "uint8")
        for dtype in ("f8", "f2", "i1", "i4", "u8", "?", "c8", ">f4", "O", "S4", "M8[s]", "u1,u1")
    ],
    (TypeError, "b must be float32, not int64", mse_loss, ones(2), ones(2, dtype="int64")),
    (ValueError, r"\(2,\) and \(3,\)", mse_loss, ones(2), ones(3)),
    (ValueError, "one shape", mse_loss, ones(2), ones(2, 1)),
    (TypeError, "v must be float32", attention, ones(2, 2), ones(2, 2), ones(2, 2, dtype="uint32")),
    (ValueError, "two dimensions", attention, ones(2), ones(2), ones(2)),
    (ValueError, "batch", attention, ones(2, 2, 2), ones(3, 2, 2), ones(3, 2, 2)),
    (ValueError, "batch", attention, ones(2, 2, 2), ones(2, 2, 2), ones(2, 2)),
    (ValueError, "last dimension", attention, ones(2, 3), ones(2, 4), ones(2, 4)),
    (ValueError, "number of rows", attention, ones(2, 3), ones(4, 3), ones(5, 3)),
    (ValueError, "at least one", attention, ones(2, 3), ones(0, 3), ones(0, 3)),
    (ValueError, "at least one", attention, ones(2, 0), ones(2, 0), ones(2, 3)),
    (ValueError, "overflows", attention, ones(2**40, 1), ones(1, 1), ones(1, 2**40)),
    (ValueError, "finite", attention, ones(2, 2), ones(2, 2), ones(2, 2), np.nan),
    (TypeError, "number", attention, ones(2, 2), ones(2, 2), ones(2, 2), "1"),
]


@pytest.mark.parametrize("device_name", ["cpu", "metal"])
@pytest.mark.parametrize("case", REFUSED, ids=lambda case: f"{case[2].__name__}: {case[1]}")
def test_refused(case, device_name):
    exception, message, call, *arguments = case
    with pytest.raises(exception, match=message):
        call(*arguments, device=device_name)


@given(st.integers(1, 9), st.lists(st.integers(-10, 10) | st.integers(-(2**63), 2**63 - 1), max_size=3))
def test_gather_refuses_just_what_numpy_does(length, indices):
    x = np.arange(length)
    try:
        expected = x.take(np.int64(indices))
    except IndexError:
        with pytest.raises(IndexError):
            gather(x, indices)
    else:
        assert np.array_equal(gather(x, indices), expected)


@pytest.mark.parametrize("name", ["cuda", "", None])
def test_unknown_device(name):
    with pytest.raises(ValueError, match="unknown device"):
        full(1, 0, "uint8", device=name)


def test_more_than_the_memory():
    with pytest.raises(MemoryError, match="cannot allocate"):
        full(2**60, 0, "uint8")
    with pytest.raises(MemoryError, match="cannot allocate"):
        gather(ones(2**58), [0])

"""What goes in and comes out, and life beside threads and fork()."""

import array
import ctypes
import hashlib
import multiprocessing
import sys
import threading

import numpy as np
import pytest

import tensorlet


@pytest.mark.parametrize(
    "buffer",
    [
        b"\1\2\3",
        bytearray(b"\1\2\3"),
        memoryview(b"\3-\2-\1")[::-2],
        *(array.array(code, [1, 2, 3]) for code in "BIlqf"),
        (ctypes.c_float * 3)(1, 2, 3),
        (ctypes.c_int64 * 3)(1, 2, 3),
        np.array([(0, 1), (0, 2), (0, 3)], "u1,f4")["f1"],
        tensorlet.cast(b"\1\2\3", "float32"),
    ],
    ids=lambda buffer: type(buffer).__name__,
)
def test_any_buffer(buffer):
    assert memoryview(tensorlet.cast(buffer, "int64")).tolist() == [1, 2, 3]


def test_ctypes_matrix_and_numpy_scalar():
    matrix = (ctypes.c_uint32 * 2 * 2)((1, 2), (3, 4))
    assert memoryview(tensorlet.gather(matrix, np.int64(1), axis=1)).tolist() == [2, 4]


@pytest.mark.parametrize("dtype", ["uint32", np.uint32, np.dtype("uint32")])
def test_ways_to_name_a_dtype(dtype):
    assert repr(tensorlet.full(np.int64(3), 1.9, dtype)) == "<Tensor uint32 (3,)>"


def test_numpy_shares_a_result_and_keeps_it_alive():
    result = tensorlet.full((2, 3), 1, "int64")
    first, second = np.asarray(result), np.asarray(result, copy=False)
    del result
    first[1, 2] = 9
    assert second.tolist() == [[1, 1, 1], [1, 1, 9]]


def test_a_result_is_also_plain_bytes():
    assert hashlib.sha256(tensorlet.full((2, 3), 0, "uint32")).digest() == hashlib.sha256(bytes(24)).digest()


def test_a_tensor_comes_only_from_a_call():
    with pytest.raises(TypeError):
        tensorlet.Tensor()


def test_inputs_are_released_whatever_happens():
    x = bytearray(3)
    tensorlet.gather(x, x)
    for indices, device in (([3], "cpu"), (None, "cpu"), (x, "none")):
        with pytest.raises((IndexError, TypeError, ValueError)):
            tensorlet.gather(x, indices, device=device)
    x.append(0)  # A BufferError, if a view remains.
    assert len(x) == 4


X = np.ones((300, 300), np.float32)
CALLS = {
    "full": lambda: tensorlet.full(X.shape, 1, "float32"),
    "cast": lambda: tensorlet.cast(X, "int64"),
    "gather": lambda: tensorlet.gather(X, [0] * 300),
    "mse_loss": lambda: tensorlet.mse_loss(X, X),
    "attention": lambda: tensorlet.attention(X, X, X),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_gil_is_released(name):
    """With switching all but off, the other thread can run only while a call has let go."""
    go, ran, interval = threading.Event(), [], sys.getswitchinterval()
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        assert any(CALLS[name]() is not None and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_hang():
    CALLS["mse_loss"]()
    child = multiprocessing.get_context("fork").Process(target=lambda: [call() for call in CALLS.values()])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0

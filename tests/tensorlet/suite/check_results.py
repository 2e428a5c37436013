"""Every kernel against numpy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.testing import assert_allclose, assert_array_equal

import tensorlet

DTYPES = ["uint8", "uint32", "int64", "float32"]
dtypes = st.sampled_from(DTYPES)
shapes = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6)
generators = st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def laid_out(draw, x):
    """The same shape, with its axes stored in any order, direction and spacing; perhaps unaligned or broadcast."""
    if draw(st.booleans()):
        return x
    order = draw(st.permutations(range(x.ndim)))
    steps = [draw(st.sampled_from([1, 1, -1, 2, -2])) for _ in order]
    shape = [x.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    offset = draw(st.sampled_from([0, 0, 1]))
    store = np.ndarray(shape, x.dtype, np.zeros(math.prod(shape) * x.itemsize + offset, np.uint8), offset)
    view = store[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))
    view[...] = x
    return np.broadcast_to(view[:1], x.shape) if x.ndim and draw(st.integers(0, 4)) == 4 else view


def arrays(dtype, shape, **options):
    return npst.arrays(dtype, shape, **options).flatmap(laid_out)


def same(result, expected):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype.name)
    assert_array_equal(np.asarray(result), expected, strict=True)


def converted(x, dtype):
    """astype, with what numpy leaves undefined made definite."""
    if x.dtype != "float32" or dtype == "float32":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    whole = [0 if math.isnan(value) else int(min(max(value, limits.min), limits.max)) for value in x.ravel().tolist()]
    return np.array(whole, dtype).reshape(x.shape)


def attended(q, k, v, scale=None):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    with np.errstate(invalid="ignore"):
        scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True) @ v


@given(shapes, dtypes, st.data())
def test_full(device, shape, dtype, data):
    value = data.draw(npst.from_dtype(np.dtype(dtype))).item()
    same(tensorlet.full(shape, value, dtype, device=device), np.full(shape, value, dtype))


@given(arrays(dtypes, shapes), dtypes)
def test_cast(device, x, dtype):
    same(tensorlet.cast(x, dtype, device=device), converted(x, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_cast_at_the_limits(device, dtype):
    edges = np.float32([0, 0.5, 1, 255, 256, 2**31, 2**32, 2**63, 2**64])
    edges = np.concatenate([edges, np.nextafter(edges, -np.inf), np.float32([np.inf, np.nan])])
    ordinary = np.linspace(-2e9, 2e9, 33, dtype=np.float32)  # whole vectors with no edge in them
    x = np.tile(np.concatenate([edges, -edges, ordinary]), 5)
    same(tensorlet.cast(x, dtype, device=device), converted(x, dtype))


@given(arrays(dtypes, npst.array_shapes(max_dims=4, min_side=0, max_side=5)), st.sampled_from(DTYPES[:3]), st.data())
def test_gather(device, x, index_dtype, data):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    length = x.shape[axis]
    elements = st.integers(-length if index_dtype == "int64" else 0, max(length - 1, 0))
    indices = data.draw(arrays(index_dtype, shapes if length else (0,), elements=elements))
    same(tensorlet.gather(x, indices, axis, device=device), np.asarray(x.take(indices, axis)))


@given(npst.array_shapes(min_dims=0, max_dims=3, max_side=20), st.data())
def test_mse_loss(device, shape, data):
    a, b = (data.draw(arrays("float32", shape, elements=st.floats(-1e6, 1e6, width=32))) for _ in "ab")
    loss = tensorlet.mse_loss(a, b, device=device)
    assert type(loss) is float
    assert loss == pytest.approx(np.mean((a.astype(np.float64) - b) ** 2), rel=1e-5, abs=1e-30)


@pytest.mark.parametrize(("values", "loss"), [([], np.nan), ([1, np.nan], np.nan), ([1, -np.inf], np.inf)])
def test_mse_loss_that_is_not_finite(device, values, loss):
    a = np.float32(values)
    assert_array_equal(tensorlet.mse_loss(a, np.zeros_like(a), device=device), loss)


@given(
    npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=2),
    st.integers(0, 5) | st.integers(0, 70),
    st.integers(1, 10) | st.integers(90, 200),
    st.integers(1, 40),
    st.integers(0, 40),
    st.none() | st.floats(-2, 2),
    generators,
    st.data(),
)
def test_attention(device, batch, queries, keys, depth, width, scale, random, data):
    q, k, v = (
        data.draw(laid_out(random.standard_normal((*batch, *shape), dtype=np.float32)))
        for shape in ((queries, depth), (keys, depth), (keys, width))
    )
    result = tensorlet.attention(q, k, v, scale, device=device)
    assert (result.shape, result.dtype) == ((*batch, queries, width), "float32")
    assert_allclose(result, attended(q, k, v, scale), atol=1e-4)


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("extreme", [1e30, -1e30, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("keys", [slice(100), slice(150, 151), slice(None)], ids=["first", "one", "all"])
def test_attention_with_extreme_scores(device, queries, extreme, keys):
    random = np.random.default_rng(0)
    q, k, v = np.ones((queries, 1), "f"), random.random((200, 1), "f"), random.random((200, 33), "f")
    k[keys] = extreme
    assert_allclose(tensorlet.attention(q, k, v, device=device), attended(q, k, v), atol=1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("strided", [False, True])
def test_sizes_that_take_many_blocks_and_threads(device, dtype, strided):
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (7, 251, 231)).astype(dtype)
    x = x.transpose(2, 0, 1)[::-1] if strided else x
    same(tensorlet.full(x.shape, 201, dtype, device=device), np.full(x.shape, 201, dtype))
    for target in DTYPES:
        same(tensorlet.cast(x, target, device=device), x.astype(target))
    for source, axis, picks in ((x, 0, 9), (x, 1, 50), (x, 2, 300), (x[0, 0], 0, 70_001)):
        indices = random.integers(-source.shape[axis], source.shape[axis], picks)[:: -1 if strided else 1]
        same(tensorlet.gather(source, indices, axis, device=device), source.take(indices, axis))


@pytest.mark.parametrize("queries", [1, 67])
def test_float_calls_on_many_threads(device, queries):
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((5, rows, 70), dtype=np.float32) for rows in (queries, 401, 401))
    assert_allclose(tensorlet.attention(q, k, v, device=device), attended(q, k, v), atol=1e-5)
    expected = np.mean((k.astype(np.float64) - v[::-1]) ** 2)
    assert tensorlet.mse_loss(k, v[::-1], device=device) == pytest.approx(expected, rel=1e-6)

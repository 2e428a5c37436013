"""The recipe's test: the package has the OpenMP runtime of its variant, and works beside numpy."""

import ctypes
import sys
from importlib.resources import files

import numpy as np

import tensorlet
from tensorlet import _core

# A symbol is looked up in the library and in what it links. Only LLVM's runtime has this one.
runtime = "llvm" if hasattr(ctypes.CDLL(_core.__file__), "__kmpc_fork_call") else "gnu"
assert runtime == sys.argv[1], f"the {sys.argv[1]} variant is linked to the {runtime} runtime"
assert files(tensorlet).joinpath("tensorlet.metal").is_file()

# Large enough to start threads: a clash between runtimes shows no sooner.
x = np.random.default_rng(0).standard_normal((600, 600), dtype=np.float32)
np.testing.assert_array_equal(tensorlet.full(x.shape, 7, "uint32"), np.full(x.shape, 7))
np.testing.assert_array_equal(tensorlet.cast(x.T, "int64"), x.T.astype(np.int64))
np.testing.assert_array_equal(tensorlet.gather(x, np.arange(-600, 0)), x)
np.testing.assert_allclose(tensorlet.mse_loss(x, x.T), np.mean((x - x.T) ** 2), rtol=1e-5)
weights = np.exp(x @ x.T / 600)
expected = weights / weights.sum(axis=1, keepdims=True) @ x
np.testing.assert_allclose(tensorlet.attention(x, x, x, scale=1 / 600), expected, atol=1e-5)

"""tensorlet's CPU kernels beside numpy and torch, on two threads. Run it with a Python that has all three.

The targets: no call slower than numpy, except attention, which may take up to twice as long as torch.
Exits 1 if one is missed. Arguments, if any, select the cases whose names contain them.
"""

import os
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

THREADS = 2
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = str(THREADS)

import numpy as np  # noqa: E402 (the thread counts are read on import)
import torch  # noqa: E402
from torch.nn import functional  # noqa: E402

import tensorlet  # noqa: E402

ROUNDS = 5
TURNS = 3
random = np.random.default_rng(0)


class Case(NamedTuple):
    name: str
    tensorlet: Callable[[], Any]
    numpy: Callable[[], Any]
    torch: Callable[[], Any]


def floats(*shape: int) -> Any:
    return random.random(shape, dtype=np.float32) * 2


def full(count: int, dtype: str) -> Case:
    kind = getattr(torch, dtype)
    return Case(
        f"full {dtype} {count:,}",
        lambda: tensorlet.full((count,), 7, dtype),
        lambda: np.full((count,), 7, dtype),
        lambda: torch.full((count,), 7, dtype=kind),
    )


def cast(x: Any, dtype: str, layout: str = "") -> Case:
    tensor, kind = torch.from_numpy(x), getattr(torch, dtype)
    return Case(
        f"cast {x.dtype} to {dtype} {x.size:,} {layout}",
        lambda: tensorlet.cast(x, dtype),
        lambda: x.astype(dtype, order="C"),
        lambda: tensor.to(kind, memory_format=torch.contiguous_format),
    )


def gather(shape: tuple[int, ...], picks: int, axis: int) -> Case:
    x, indices = floats(*shape), random.integers(shape[axis], size=picks)
    tensor, positions = torch.from_numpy(x), torch.from_numpy(indices)
    return Case(
        f"gather {picks:,} of {shape}, axis {axis}",
        lambda: tensorlet.gather(x, indices, axis),
        lambda: x.take(indices, axis),
        lambda: tensor.index_select(axis, positions),
    )


def mse_loss(count: int) -> Case:
    a, b = floats(count), floats(count)
    tensors = torch.from_numpy(a), torch.from_numpy(b)
    return Case(
        f"mse_loss {count:,}",
        lambda: tensorlet.mse_loss(a, b),
        lambda: np.square(a - b).mean(),
        lambda: functional.mse_loss(*tensors),
    )


def attention(heads: int, queries: int, keys: int, depth: int) -> Case:
    q, k, v = (floats(1, heads, rows, depth) for rows in (queries, keys, keys))
    tensors = [torch.from_numpy(x) for x in (q, k, v)]

    def with_numpy() -> Any:
        scores = q @ k.swapaxes(-1, -2) * np.float32(depth**-0.5)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights @ v / weights.sum(-1, keepdims=True)

    return Case(
        f"attention {heads} x {queries} x {keys} x {depth}",
        lambda: tensorlet.attention(q, k, v),
        with_numpy,
        lambda: functional.scaled_dot_product_attention(*tensors),
    )


def cases() -> Iterator[Case]:
    for count in (10_000, 1_000_000, 16_000_000):
        yield full(count, "float32")
        yield cast(floats(count), "uint8")
        yield mse_loss(count)
    yield full(16_000_000, "uint8")
    yield cast(floats(4_000_000), "int64")
    yield cast(random.integers(255, size=4_000_000), "float32")
    yield cast(random.integers(255, size=4_000_000, dtype=np.uint8), "float32")
    yield cast(floats(2000, 2000).T, "int64", "transposed")
    yield gather((10_000,), 10_000, 0)
    yield gather((1_000_000,), 1_000_000, 0)
    yield gather((50_000, 256), 20_000, 0)
    yield gather((2000, 2000), 1000, 1)
    yield attention(64, 16, 16, 32)
    yield attention(8, 512, 512, 64)
    yield attention(4, 2048, 2048, 128)
    yield attention(32, 1, 2048, 128)


def seconds(call: Callable[[], Any]) -> float:
    time.sleep(0.15)  # The last library's threads spin for a while after their work.
    number = max(1, int(0.02 / min(timeit.repeat(call, number=1, repeat=ROUNDS))))  # The first calls are cold.
    return min(timeit.repeat(call, number=number, repeat=ROUNDS)) / number


def main() -> int:
    print(f"numpy {np.__version__}, torch {torch.__version__}, {THREADS} threads. Below 1, tensorlet is faster.")
    print(f"{'case':<46}{'tensorlet ms':>13}{'/ numpy':>9}{'/ torch':>9}")
    missed = False
    for case in cases():
        if sys.argv[1:] and not any(word in case.name for word in sys.argv[1:]):
            continue
        np.testing.assert_allclose(case.tensorlet(), case.numpy(), rtol=1e-4)
        # They take turns, so that a busy moment on a shared machine does not fall on one library alone.
        turns = [[seconds(call) for call in (case.tensorlet, case.numpy, case.torch)] for _ in range(TURNS)]
        ours, numpys, torchs = map(min, zip(*turns, strict=True))
        met = ours <= (2 * torchs if case.name.startswith("attention") else numpys)
        missed |= not met
        print(
            f"{case.name:<46}{ours * 1e3:>13.4f}{ours / numpys:>9.2f}{ours / torchs:>9.2f}{'' if met else '  MISSED'}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

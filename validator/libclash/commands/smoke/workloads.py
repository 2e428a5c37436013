"""Real parallel work for well-known packages, by the name of the module. Bare imports rarely start a thread pool.

Each is one line, so that it reads well in a reproducer, and is just large enough for the library to use its threads.
"""

from collections.abc import Mapping

from libclash.commands.smoke.script import ScriptStep
from libclash.model.request import Imports

_SAMPLES = "import numpy; x = numpy.random.RandomState(0).rand(4000, 16).astype('float32'); "

WORKLOADS = {
    "numpy": "import numpy; a = numpy.ones((600, 600)); assert (a @ a == 600).all()",
    "scipy": (
        "import numpy, scipy.fft, scipy.linalg; a = numpy.eye(600) + 1; "
        "assert numpy.allclose(scipy.linalg.solve(a, scipy.linalg.blas.dgemm(1, a, a)), a); "
        "scipy.fft.fft2(a, workers=2)"
    ),
    "torch": (
        "import torch; t = torch.ones(600, 600); assert (t @ t).eq(600).all(); "
        "assert torch.zeros(1 << 21).exp().sum().item() == 1 << 21; "
        "torch.nn.functional.conv2d(torch.ones(8, 8, 64, 64), torch.ones(8, 8, 3, 3))"
    ),
    "sklearn": _SAMPLES + "import sklearn.cluster; sklearn.cluster.KMeans(8, n_init=1, max_iter=5).fit(x)",
    "lightgbm": (
        _SAMPLES + "import lightgbm; lightgbm.train({'verbose': -1}, lightgbm.Dataset(x, x[:, 0].copy()), 3).predict(x)"
    ),
    "xgboost": _SAMPLES + "import xgboost; d = xgboost.DMatrix(x, x[:, 0].copy()); xgboost.train({}, d, 3).predict(d)",
    "faiss": (
        _SAMPLES + "import faiss; index = faiss.IndexFlatL2(16); index.add(x); "
        "assert (index.search(x[:200], 1)[1].ravel() == numpy.arange(200)).all()"
    ),
    "numba": (
        "import numba, numpy; total = numba.njit(parallel=True)(lambda v: (v + v).sum()); "
        "assert total(numpy.ones(1 << 20)) == 1 << 21"
    ),
    "mlx": "import mlx.core; m = mlx.core.ones((600, 600)); assert (m @ m == 600).all().item()",
    "tensorlet": (
        "import tensorlet; q = tensorlet.full((8, 256, 64), 1, 'float32'); "
        "assert tensorlet.mse_loss(tensorlet.attention(q, q, q), q) < 1e-6"
    ),
}


def for_order(imports: Imports, own: Mapping[str, str]) -> tuple[ScriptStep, ...]:
    """Return the workload of each import, in that order. `own` adds to the built-in ones, and replaces them."""
    known = WORKLOADS | dict(own)
    keys = dict.fromkeys(filter(None, (key_of(name, known) for name in imports)))
    return tuple(ScriptStep(f"the workload of {key}", known[key]) for key in keys if known[key].strip())


def key_of(module: str, known: Mapping[str, str]) -> str | None:
    """Return the module itself, or else the nearest package above it that has a workload."""
    while module and module not in known:
        module = module.rpartition(".")[0]
    return module or None

"""`--kernels`: five calls that have each killed a process in some tensor library, written for three libraries."""

from collections.abc import Iterator
from dataclasses import dataclass

from libclash.commands.smoke.script import Script, ScriptStep

FILL = "fill-uint8"
CAST = "cast-uint8-float32"
GATHER = "gather-out-of-range"
LOSS = "mse-loss-int64"
ATTENTION = "attention-gradient"

_LARGE = "(32769, 65536)"
"""Just over 2**31 elements, where a 32-bit count overflows."""
_NO_RIGHT_VALUE = "False"


@dataclass(frozen=True)
class Probe:
    call: str
    """Sets `got` to plain Python values, which makes a lazy library do the work. It may raise."""
    right: str
    """True of `got`, if the call returned."""


@dataclass(frozen=True)
class Library:
    module: str
    gpu: str
    has_gpu: str
    setup: str
    """Runs with `device` set to "cpu" or the name of the GPU."""
    probes: dict[str, Probe]

    @property
    def name(self) -> str:
        return self.module.partition(".")[0]

    def gpu_test(self) -> Script:
        """Passes without a refusal only where the device is."""
        return Script((self.module,), (ScriptStep("the search for a device", self.has_gpu, may_raise=True),))

    def scripts(self, device: str, threads: int) -> Iterator[tuple[str, Script]]:
        for name, probe in self.probes.items():
            steps = (
                ScriptStep("the choice of the device", f"device = {device!r}; {self.setup}"),
                ScriptStep("the call", probe.call, may_raise=True),
                ScriptStep("the check of the result", f"assert {probe.right}, 'wrong value: %.200r' % (got,)"),
            )
            yield name, Script((self.module,), steps, threads)


# Equal keys give equal weights: each output is the mean of the values, and each value's gradient is 1.
_ALL_ONES = "all(abs(value - 1) < 1e-3 for value in got)"

_TORCH = Library(
    "torch",
    "mps",
    "assert torch.backends.mps.is_available()",
    "F = torch.nn.functional",
    {
        FILL: Probe(
            f"t = torch.full({_LARGE}, 7, dtype=torch.uint8, device=device); "
            "got = {value for row in (0, 16384, 32767, 32768) for value in t[row].tolist()}",
            "got == {7}",
        ),
        CAST: Probe(
            "got = torch.arange(256).to(torch.uint8).repeat(4096).to(device).to(torch.float32).tolist()",
            "got == list(range(256)) * 4096",
        ),
        GATHER: Probe(
            "got = torch.gather(torch.ones(8, device=device), 0, torch.tensor([4294967295], device=device)).tolist()",
            _NO_RIGHT_VALUE,
        ),
        LOSS: Probe(
            "got = F.mse_loss(torch.tensor([1, 2, 3], device=device), torch.tensor([3, 4, 5], device=device)).item()",
            "abs(got - 4) < 1e-5",
        ),
        ATTENTION: Probe(
            "q, k, v = (torch.ones(2, 4, 64, 64, device=device, requires_grad=True) for _ in 'qkv'); "
            "got = [torch.autograd.grad(F.scaled_dot_product_attention(q, k, v).sum(), (q, k, v))[2].mean().item() "
            "for _ in range(50)]",
            _ALL_ONES,
        ),
    },
)

_MLX = Library(
    "mlx.core",
    "metal",
    "assert mlx.core.metal.is_available()",
    "mx = mlx.core; mx.set_default_device(mx.cpu if device == 'cpu' else mx.gpu)",
    {
        FILL: Probe(
            f"t = mx.contiguous(mx.full({_LARGE}, 7, mx.uint8)); mx.eval(t); "
            "got = {value for row in (0, 16384, 32767, 32768) for value in t[row : row + 1].tolist()[0]}",
            "got == {7}",
        ),
        CAST: Probe(
            "got = mx.array(list(range(256)) * 4096, mx.uint8).astype(mx.float32).tolist()",
            "got == list(range(256)) * 4096",
        ),
        GATHER: Probe("got = mx.take(mx.arange(8.0), mx.array([4294967295], mx.uint32)).tolist()", _NO_RIGHT_VALUE),
        LOSS: Probe(
            "import mlx.nn; "
            "got = mlx.nn.losses.mse_loss(mx.array([1, 2, 3], mx.int64), mx.array([3, 4, 5], mx.int64), 'mean').item()",
            "abs(got - 4) < 1e-5",
        ),
        ATTENTION: Probe(
            "q = mx.ones((2, 4, 64, 64)); "
            "gradient = mx.grad(lambda *qkv: mx.fast.scaled_dot_product_attention(*qkv, scale=1).sum(), (0, 1, 2)); "
            "got = [sum(gradient(q, q, q)).mean().item() for _ in range(50)]",
            _ALL_ONES,
        ),
    },
)

_TENSORLET = Library(
    "tensorlet",
    "metal",
    "tensorlet.full((1,), 0, 'uint8', device='metal')",
    "import array; tl = tensorlet",
    {
        FILL: Probe(
            f"t = memoryview(tl.full({_LARGE}, 7, 'uint8', device=device)).cast('B'); "
            "got = {*t[::4099], *t[-131072:]}",
            "got == {7}",
        ),
        CAST: Probe(
            "got = memoryview(tl.cast(bytes(range(256)) * 4096, 'float32', device=device)).tolist()",
            "got == list(range(256)) * 4096",
        ),
        GATHER: Probe(
            "got = memoryview(tl.gather(bytes(8), array.array('I', [4294967295]), device=device)).tolist()",
            _NO_RIGHT_VALUE,
        ),
        LOSS: Probe(
            "got = tl.mse_loss(array.array('q', [1, 2, 3]), array.array('q', [3, 4, 5]), device=device)",
            "abs(got - 4) < 1e-5",
        ),
        # It has no gradients, so this is the forward pass.
        ATTENTION: Probe(
            "q = tl.full((2, 4, 64, 64), 1, 'float32'); "
            "got = [memoryview(tl.attention(q, q, q, device=device))[1, 3, 63, 63] for _ in range(50)]",
            _ALL_ONES,
        ),
    },
)

LIBRARIES = (_TORCH, _MLX, _TENSORLET)

"""The machine that packages are judged for, as the user describes it."""

import enum
import re
from dataclasses import dataclass
from pathlib import Path

from libclash.model.platforms import Version, dotted
from libclash.support.errors import UsageError, suggestion

_GPU = re.compile(r"(?:sm_?)?([1-9]\d?)\.?(\d)[af]?")
_CUDA = re.compile(r"([1-9]\d?)(?:\.(\d{1,2}))?(?:\.\d+)?")


class SystemChoice(enum.StrEnum):
    HOST = "host"
    TAG = "tag"


class CpuLevel(enum.StrEnum):
    """The levels of the x86-64 psABI. Each includes those before it."""

    BASELINE = "x86-64"
    V2 = "x86-64-v2"
    V3 = "x86-64-v3"
    V4 = "x86-64-v4"

    @property
    def rank(self) -> int:
        return list(CpuLevel).index(self)

    @property
    def archspec(self) -> str:
        """The build string of conda's `__archspec`."""
        return self.value.replace("-", "_")


@dataclass(frozen=True, order=True)
class Gpu:
    """A compute capability."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"sm_{self.major}{self.minor}"


@dataclass(frozen=True)
class MachineSpec:
    """What is left out is not known, and is taken to be the usual for the platform."""

    system: SystemChoice | Path | None = None
    """Whose libraries are there. A path is a root folder or an image."""
    cpu: CpuLevel | None = None
    gpus: tuple[Gpu, ...] = ()
    cuda: Version | None = None
    """The newest CUDA that the driver supports."""

    @property
    def image(self) -> Path | None:
        return self.system if isinstance(self.system, Path) else None

    def arguments(self) -> list[str]:
        """Return the command-line words that describe the same machine."""
        system = str(self.system or "")
        if self.image and system in tuple(SystemChoice):
            system = f"./{system}"
        options = [
            ("--system", system),
            ("--cpu", self.cpu),
            *(("--gpu", gpu) for gpu in self.gpus),
            ("--cuda", self.cuda and dotted(self.cuda)),
        ]
        return [word for flag, value in options if value for word in (flag, str(value))]


def parse_system(text: str) -> SystemChoice | Path:
    word = text.strip().lower()
    if word in tuple(SystemChoice):
        return SystemChoice(word)
    path = Path(text).expanduser()
    if not path.exists():
        hint = suggestion(word, SystemChoice) or " Save an image to a file first, with `docker save -o image.tar NAME`."
        raise UsageError(f"'system' must be host, tag, a root folder or an image, and {text} does not exist.{hint}")
    return path


def parse_cpu(text: str) -> CpuLevel:
    word = text.strip().lower().replace("_", "-").removesuffix("-v1")
    if word not in tuple(CpuLevel):
        raise UsageError(f"'{text}' is not a processor level. Use one of {', '.join(CpuLevel)}.")
    return CpuLevel(word)


def parse_gpu(text: str) -> Gpu:
    spelling = _GPU.fullmatch(text.strip().lower())
    if spelling is None:
        raise UsageError(
            f"'{text}' is not a compute capability. Write it as in sm_86. "
            "`nvidia-smi --query-gpu=compute_cap --format=csv` prints it."
        )
    return Gpu(int(spelling[1]), int(spelling[2]))


def parse_cuda(text: str) -> Version:
    spelling = _CUDA.fullmatch(text.strip())
    if spelling is None:
        raise UsageError(
            f"'{text}' is not a CUDA version. Write it as in 12.4. `nvidia-smi` prints it at the top right."
        )
    return int(spelling[1]), int(spelling[2] or 0)

"""What is known of particular libraries: which belong to the system, and whose the others are."""

import functools
import re
from dataclasses import dataclass

from libclash.commands.triage.model import Frame
from libclash.knowledge import embedded, runtimes

_SYSTEM_MODULE = re.compile(
    # C, C++ and Objective-C runtimes, loaders and sanitizers.
    r"(?:lib(?:c|m|dl|rt|pthread|util|gcc_s|stdc\+\+|c\+\+|c\+\+abi|unwind|objc|dispatch|dyld|system|ffi|[at]san)"
    r"|ld|dyld|linux-vdso|\[vdso\]|libc\.musl)(?:[-.]|$)|libsystem_|libclang_rt|libswift|libgcc_s_|libwinpthread"
    r"|(?:ntdll|kernel32|kernelbase|ucrtbased?|msvc[pr]\w+|vcruntime\w+|user32|combase|win32u)(?:\.dll)?$"
    # Apple's frameworks.
    r"|com\.apple\.|metal[a-z]*$|mps(?:core|ndarray|matrix|image|neuralnetwork)|agx|iogpu|ioaccel|applemetal|gputools"
    r"|(?:corefoundation|foundation|appkit|hitoolbox|iokit|quartzcore|coregraphics|skylight|runtime)$"
    # Interpreters and virtual machines.
    r"|(?:lib)?python[\d.]*[wdmt]?(?:\.(?:so|dylib|dll|exe)|$)|org\.python\.|_ctypes\.|_cffi_backend"
    r"|(?:lib)?(?:jvm|jli|java|javaw|ruby|node|coreclr|perl|r)(?:\.|$)|beam(?:\.|$)",
    re.IGNORECASE,
)
_SYSTEM_PATH = re.compile(r"/usr/lib/(?:system|swift)/|/System/Library/.*/\w+$")
_SYSTEM_SOURCE = re.compile(
    r"sysdeps/|nptl/|glibc|(?:^|/)(?:Objects|Python|Modules|Include|Programs)/|/include/c\+\+/|libstdc\+\+|libsupc\+\+"
    r"|sanitizer|/asan/|asan_|compiler-rt|libffi|/rustc/"
    r"|^(?:\./\w+/|\.\./csu/)?(?:dl-[\w-]+|rtld|malloc|abort|assert|raise|pthread_\w+|libc[-_]\w+|dlopen|dlerror|exit)\.[cS]:"
)
_SYSTEM_SYMBOL = re.compile(
    r"_{0,2}(?:GI_|libc_|pthread_|dl_|cxa_|asan|interceptor_|sanitizer|dispatch_|platform_|objc_|assert|ffi_|sigtramp)"
    r"|_{0,2}(?:mem(?:cpy|move|set|cmp)|str(?:len|cmp|cpy)|raise|abort|free|malloc|start|start_thread|clone3?|restore_rt)"
    r"(?:$|_(?:avx|sse|evex))|wrap_|MTLReportFailure|_?Py(?!Array|Init|UFunc|Data)[A-Z_]"
)
# dyld's shared cache, which holds only Apple's libraries, on arm64 and x86_64.
_SHARED_CACHE = (range(0x1_8000_0000, 0x2_0000_0000), range(0x7FF8_0000_0000, 0x8000_0000_0000))
_OPENMP_INSIDE = re.compile(r"(?:\w+ )?_*kmp[c_]")
# Overlays, audio enhancers, input methods, virus scanners and their like.
_INJECTED = re.compile(
    r"hook(?:s|dll)?_?(?:x?64|32|x86)?\.dll|overlay\w*\.(?:dll|so)|inject|detour|nahimic|^a-?volute|^audiodevprops"
    r"|^ss[23]\w*(?:osd|devprops)|^rtss|^nvspcap|^asw\w+\.dll|^atcuf|^bdh|^sophos|^hmpalert|^cyinjct|^cyvr|^umppc"
    r"|^inprocessclient|^sysfer|^mfe\w+\.dll|^tmmon|^guard(?:32|64)|^asproxy|^sogou|\.ime$|^libmangohud|^liboneagent",
    re.IGNORECASE,
)
_PACKAGE = re.compile(r"-packages[/\\]+(\w+)")
_BUNDLE_FOLDER = re.compile(r"\.(?:dy)?libs[/\\]")


@dataclass(frozen=True)
class UpstreamProject:
    name: str
    packages: tuple[str, ...]
    """The names it is installed under."""
    signs: str
    """A pattern for its libraries, symbols and source files."""


PROJECTS = (
    UpstreamProject("MLX (ml-explore/mlx)", ("mlx", "mlx-metal"), r"libmlx|mlx::|/mlx/|\[METAL\] |\[metal::"),
    UpstreamProject(
        "PyTorch (pytorch/pytorch)", ("torch", "pytorch"), r"libtorch(?!v|a)|libc10|torch_cpu|\bat::|/torch/|fbgemm"
    ),
    UpstreamProject("OpenBLAS (OpenMathLib/OpenBLAS)", ("libopenblas",), r"openblas|gotoblas|\b[sdcz]gemm_kernel"),
    UpstreamProject("NumPy (numpy/numpy)", ("numpy",), r"_multiarray_umath|_umath_linalg|/numpy/"),
    UpstreamProject("TensorFlow (tensorflow/tensorflow)", ("tensorflow",), r"tensorflow"),
    UpstreamProject("JAX (jax-ml/jax)", ("jaxlib", "jax"), r"xla_extension|jaxlib"),
    UpstreamProject("ONNX Runtime (microsoft/onnxruntime)", ("onnxruntime",), r"onnxruntime"),
    UpstreamProject("llama.cpp (ggml-org/llama.cpp)", ("llama-cpp-python",), r"libllama|ggml"),
    UpstreamProject("Apache Arrow (apache/arrow)", ("pyarrow",), r"libarrow|\barrow::"),
    UpstreamProject("OpenCV (opencv/opencv)", ("opencv-python", "opencv-python-headless", "opencv"), r"opencv|\bcv2\b"),
    UpstreamProject("Faiss (facebookresearch/faiss)", ("faiss-cpu", "faiss"), r"faiss"),
    UpstreamProject("XGBoost (dmlc/xgboost)", ("xgboost",), r"xgboost"),
    UpstreamProject("LightGBM", ("lightgbm",), r"lightgbm"),
    UpstreamProject("scikit-learn (scikit-learn/scikit-learn)", ("scikit-learn",), r"/sklearn/|scikit_learn"),
    UpstreamProject("RocksDB (facebook/rocksdb)", (), r"rocksdb"),
    UpstreamProject("Qt", ("pyqt5", "pyqt6", "pyside6", "pyqt"), r"\b(?:lib)?Qt\d?(?:Core|Gui|Widgets)"),
    UpstreamProject("Intel MKL", ("mkl",), r"libmkl_|\bmkl_"),
    UpstreamProject("tensorlet", ("tensorlet",), r"tensorlet"),
)

# Each `smoke --kernels` probe, with the patterns that must all occur in the crashed thread or its message.
PROBES = {
    "mse-loss-int64": (r"mse_loss|square_i64",),
    "gather-out-of-range": (r"(?<![a-z])gather|Gather|index_select",),
    "cast-uint8-float32": (r"copy_cast|AsType|\bcast_|_cast_(?:kernel|mps)",),
    "attention-gradient": (r"(?i)attention|sdpa", r"(?i)grad|vjp|backward"),
    "fill-uint8": (r"fill_(?:scalar|kernel|mps)|fillBuffer|Full::eval|_fill\b",),
}


def is_system(frame: Frame) -> bool:
    """Whether a fault here is only the echo of what some caller did."""
    if not frame.module:
        nameless = not frame.symbol and not frame.source
        return nameless or bool(_SYSTEM_SOURCE.search(frame.source) or _SYSTEM_SYMBOL.match(frame.symbol))
    if _is_system_module(frame.module) or _SYSTEM_PATH.match(frame.path):
        return True
    if frame.symbol.startswith(("__asan", "__interceptor_", "__sanitizer")):
        return True
    in_cache = frame.address is not None and any(frame.address in span for span in _SHARED_CACHE)
    return in_cache and not frame.path and "." not in frame.module


@functools.lru_cache(maxsize=4096)
def _is_system_module(module: str) -> bool:
    return bool(_SYSTEM_MODULE.match(module))


@functools.lru_cache(maxsize=4096)
def openmp_family(name: str) -> runtimes.Family | None:
    family = runtimes.family_by_name(name.replace("\\", "/").replace("libgomp_64", "libgomp"))
    return family if family and family.kind is runtimes.RuntimeKind.OPENMP else None


def is_injected(frame: Frame) -> bool:
    return bool(_INJECTED.search(frame.module)) and not package_of(frame)


def package_of(frame: Frame) -> str | None:
    """Return the folder or file in site-packages that holds the frame's code."""
    found = _PACKAGE.search(frame.path)
    return found[1] if found else None


def library_name(module: str) -> str:
    """Return a file's name without any hash or version: `libgeos` for libgeos-3-35e678a0.10.3.so."""
    return re.sub(r"(?:[-.](?:r?\d+|[0-9a-f]{8}))+$", "", runtimes.stem(module))


def is_third_party(frame: Frame, callers: tuple[Frame, ...]) -> bool:
    """Whether the code belongs to another project than the package that ships it."""
    if not runtimes.is_hashed(frame.module) and not _BUNDLE_FOLDER.search(frame.path):
        return is_built_in(frame)
    # A repairer also bundles the project's own library, which is named after the project.
    caller = next((caller.module for caller in callers if caller.module != frame.module), "")
    return _project_name(frame) not in (package_of(frame) or caller).lower()


def is_built_in(frame: Frame) -> bool:
    """Whether the function is of a library such as protobuf or zlib, and lies in a file that is not that library."""
    scope = frame.symbol.partition("(")[0].partition("<")[0].rpartition(" ")[2].split("::")
    mangled = "_ZN" + "".join(f"{len(part)}{part}" for part in scope) if len(scope) > 1 else scope[0]
    library = embedded.library_of(mangled)
    if not library.is_known or runtimes.is_hashed(frame.module):
        return False
    name = _project_name(frame).partition("_")[0]
    return not name or name not in f"{library.title} {library.prefixes}".lower()


def _project_name(frame: Frame) -> str:
    return library_name(frame.module).removeprefix("lib").strip("_")


def is_openmp(frame: Frame) -> bool:
    """Whether this is the runtime's own code, in a shared copy or linked into another library."""
    return bool(openmp_family(frame.module) or _OPENMP_INSIDE.match(frame.symbol))


@functools.lru_cache(maxsize=4096)
def project_of(text: str) -> UpstreamProject | None:
    return next((project for project in PROJECTS if re.search(project.signs, text)), None)


def probe_for(text: str) -> str | None:
    return next((name for name, signs in PROBES.items() if all(re.search(sign, text) for sign in signs)), None)

"""How to tell that a module is for another machine, or is no module for users to import."""

import re

from libclash.model.platforms import OS

NOT_FOR_USERS = re.compile(
    r"_*(tests?|testing|testsuite|unit_?tests?|self_?test|conftest|setup|scripts?|bin|examples?|demos?|benchmarks?|docs?)"
    r"|_*tests?_.*|pytest_.*|.*_tests?|__main__|noxfile|fabfile|versioneer",
    re.IGNORECASE,
)
"""One part of a module's name."""

_OTHER_PYTHONS = "android|ios|emscripten|pyodide|wasi|jython|ironpython|micropython|[a-z]*bsd|sunos|solaris|aix"
SYSTEM_WORDS: dict[OS | None, re.Pattern[str]] = {
    OS.WINDOWS: re.compile(
        r"windows|win|win32\w*|win64|_?winapi|_?winreg|winsound|msvcrt|nt|_overlapped|pywintypes|pythoncom|comtypes"
        r"|windll|oledll|winfunctype|winerror|wintypes|hresult|startupinfo"
        r"|proactor\w*|getwindowsversion|(local)?appdata",
        re.IGNORECASE,
    ),
    OS.MACOS: re.compile(r"darwin|osx|macosx?|mac|cocoa|appkit|objc|quartz|kq|kqueue|kevent", re.IGNORECASE),
    OS.LINUX: re.compile(r"linux|inotify|epoll", re.IGNORECASE),
    None: re.compile(_OTHER_PYTHONS, re.IGNORECASE),
}
"""Words, in a module's name or in its error, that tie it to one system."""
SYSTEM_FILES = {OS.WINDOWS: re.compile(r"\.dll:", re.IGNORECASE), OS.MACOS: re.compile(r"\.framework/|\.dylib:")}
"""How the name of one system's library shows in the error of another's loader."""
UNIX_WORDS = re.compile(r"unix|posix|fcntl|pwd|grp|termios|resource|readline|_?curses|fork", re.IGNORECASE)
GPU_WORDS = re.compile(r"gpus?|cuda\w*|cupy|pycuda|nvidia|cudnn|nccl|tensorrt|rocm|opencl|pyopencl|metal", re.I)
DISPLAY_WORDS = re.compile(r"display|x11|wayland|_?tkinter|headless", re.IGNORECASE)
NO_DISPLAY = re.compile(r"(could not connect to|cannot open) display", re.IGNORECASE)
"""What a toolkit prints before it aborts."""
PROCESSOR_WORDS = re.compile(
    r"avx|s?sse\d|(?<![a-z])(fma|amx|sve|sme|neon|vsx|vxe|rvv|skx|znver)(?![a-z])|x86_?64_?v\d|haswell|skylake", re.I
)
"""They occur in the name of a build for an instruction set that not every processor has."""

GPU_LIBRARIES = re.compile(
    r"(lib)?(cuda|cudart|cublas|cudnn|cufft|cufile|curand|cusolver|cusparse|cupti|nccl|nv[a-z]|OpenCL|vulkan|ze_loader"
    r"|amdhip|hip[a-z]|roc(m|blas|fft|rand|solver|sparse|tracer|tx|profiler)|MIOpen)"
)
DESKTOP_LIBRARIES = re.compile(
    r"lib(X[a-z0-9]|xcb|xkbcommon|wayland|E?GL|OpenGL|gbm|drm|gtk|gdk|fontconfig|dbus|pulse|asound|speechd|pcsclite)"
)
"""The libraries of a desktop session, which servers and containers lack. Both match the start of a file's name."""

DISTRIBUTIONS = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "bson": "pymongo",
    "cv2": "opencv",
    "fitz": "pymupdf",
    "jwt": "pyjwt",
    "mpl_toolkits": "matplotlib",
    "mysqldb": "mysqlclient",
    "osgeo": "gdal",
    "pil": "pillow",
    "pkg_resources": "setuptools",
    "pywt": "pywavelets",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
}
"""Import names, in lower case, that do not resemble the name of their distribution."""

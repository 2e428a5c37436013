"""The script that the tested Python runs. It is never imported there, and must work on Python 3.8.

It loads no native module before the steps do, since that would change the order under test. The exception is ctypes,
where the loader cannot be asked for a trace. Notes go straight to a file, so that they outlive a crash.
"""

from __future__ import annotations

import faulthandler
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_ORPHAN_SECONDS = 120
_MOST_CAUSES = 5
_MOST_FRAMES = 60
_MOST_SOUGHT = 100


def mapped_libraries() -> list[str]:
    if sys.platform == "win32":
        import ctypes

        kernel = ctypes.WinDLL("kernel32")
        size = ctypes.c_ulong()
        handles = (ctypes.c_void_p * 4096)()
        name = ctypes.create_unicode_buffer(32768)
        kernel.K32EnumProcessModules(ctypes.c_void_p(-1), handles, ctypes.sizeof(handles), ctypes.byref(size))
        modules = handles[1 : size.value // ctypes.sizeof(ctypes.c_void_p)]
        paths = []
        for handle in modules:
            if kernel.GetModuleFileNameW(ctypes.c_void_p(handle), name, len(name)):
                paths.append(name.value)
        return paths
    if sys.platform == "darwin":
        import ctypes

        dyld = ctypes.CDLL(None)
        dyld._dyld_get_image_name.restype = ctypes.c_char_p
        return [os.fsdecode(dyld._dyld_get_image_name(index) or b"") for index in range(1, dyld._dyld_image_count())]
    with open("/proc/self/maps", "rb") as maps:
        rows = [line.rstrip(b"\n").split(None, 5) for line in maps]
    # Later mappings get lower addresses.
    return [os.fsdecode(row[5]) for row in reversed(rows) if len(row) == 6 and b"x" in row[1] and b".so" in row[5]]


def floating_point_fault(smallest: float = sys.float_info.min, speck: float = 2.0**-60) -> str:
    """Return how arithmetic differs from IEEE 754's default. The numbers are arguments, so that none is folded."""
    if smallest / 2 == 0:
        return "flushes subnormal numbers to zero"
    return "" if 1 + speck == 1 == 1 - speck else "changes the direction of rounding"


class Observer:
    def __init__(self, folder: str, masking_variable: str) -> None:
        self._journal = os.open(os.path.join(folder, "journal"), _APPEND)
        self._masking_variable = masking_variable
        self._pid = os.getpid()
        self._traced = any(name.startswith("trace") for name in os.listdir(folder))
        self._seen: set[str] = set()
        self._just_loaded = False
        self._looking = False
        self._last_native = ""
        self._float_fault = floating_point_fault()
        self._sought: list[tuple[str, str]] = []

    def sought_in_vain(self) -> tuple[tuple[str, str], ...]:
        """Return each module whose package was asked for and is not imported, with the file that asked."""
        vain = (each for each in self._sought if each[0].partition(".")[0] not in sys.modules)
        return tuple(vain)[-_MOST_SOUGHT:]

    def _note_sought(self, name: str, asker: str) -> None:
        # `import a.b` goes on to ask for `a`.
        is_a_parent = bool(self._sought) and self._sought[-1][0].startswith(name + ".")
        if name.partition(".")[0] not in sys.modules and not is_a_parent:
            self._sought.append((name, "" if asker.startswith("<") else asker))

    def note(self, kind: str, text: object = "") -> None:
        if os.getpid() == self._pid:
            os.write(self._journal, ascii((kind, text)).encode() + b"\n")

    def check_arithmetic(self) -> None:
        fault = floating_point_fault()
        if fault != self._float_fault:
            self._float_fault = fault
            self.note("arithmetic", (fault, self._last_native))

    def look(self) -> None:
        """Note the libraries that are new, unless the loader's own trace has them."""
        if self._traced or self._looking:
            return
        self._looking = True
        try:
            for path in mapped_libraries():
                if path not in self._seen:
                    self._seen.add(path)
                    self.note("library", path)
        except (OSError, ImportError):
            self._traced = True
        self._looking = False

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.putenv" and os.fsdecode(arguments[0]) == self._masking_variable:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
                frame = frame.f_back
            self.note("masked", str(frame.f_globals.get("__name__")))
        elif event in ("import", "ctypes.dlopen") and not self._looking:
            if event == "import" and arguments[1] is None:
                asker = sys._getframe().f_back
                self._note_sought(arguments[0], asker.f_code.co_filename if asker else "")
            # The event comes before the load, so what it loads shows at the next one.
            if self._just_loaded:
                self.check_arithmetic()
                self.look()
            native = arguments[0] if event == "ctypes.dlopen" else arguments[1]
            self._just_loaded = native is not None
            self._last_native = str(native or self._last_native)


def _watch_for_death(folder: str, timeout: float) -> None:
    stack = os.open(os.path.join(folder, "stack"), _APPEND)
    faulthandler.enable(stack)
    if sys.platform == "win32":
        import ctypes

        ctypes.WinDLL("kernel32").SetErrorMode(0x8003)  # No dialog box may hold a crashed process open.
        faulthandler.dump_traceback_later(timeout * 0.9, file=stack)
    else:
        signals = __import__("_signal")  # Built in, and quicker to import than `signal`.
        faulthandler.register(signals.SIGUSR2, stack)
        signals.alarm(int(timeout) + _ORPHAN_SECONDS)  # In case nobody is left to end a hang.


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:2000]


def _facts(error: BaseException | None, observer: Observer, depth: int = 0) -> dict[str, object] | None:
    """Return the fields of `raised.Raised`."""
    if error is None or depth == _MOST_CAUSES:
        return None
    import opcode

    files = []
    starting = []
    is_deliberate = False
    entry = error.__traceback__
    while entry:
        code = entry.tb_frame.f_code
        if not code.co_filename.startswith("<") and code.co_filename != __file__:
            files.append(code.co_filename)
            if code.co_name == "<module>":
                starting.append(code.co_filename)
        is_raise = code.co_code[entry.tb_lasti : entry.tb_lasti + 1] == bytes([opcode.opmap["RAISE_VARARGS"]])
        is_deliberate = is_raise and code.co_name != "__getattr__" and not code.co_filename.startswith("<frozen")
        entry = entry.tb_next
    lacking = getattr(error, "obj", None)
    module = error.name if isinstance(error, ImportError) else lacking.__name__ if type(lacking) is type(sys) else ""
    cause = error.__cause__ or error.__context__
    return {
        "kinds": tuple(kind.__name__ for kind in type(error).__mro__),
        "message": str(error)[:2000],
        "module": str(module or ""),
        "files": tuple(files[-_MOST_FRAMES:]),
        "is_deliberate": is_deliberate,
        "cause": _facts(cause, observer, depth + 1),
        "starting": tuple(starting[-_MOST_FRAMES:]),
        "sought": observer.sought_in_vain(),
    }


def _extension_files() -> tuple[str, ...]:
    """Return the files of the extension modules that have been imported. A lazy module is not woken."""
    modules = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
    # A package may keep its extension out of sys.modules.
    modules += [value for module in modules for value in list(vars(module).values()) if type(value) is type(sys)]
    files = {vars(module).get("__file__") for module in modules if isinstance(vars(module).get("__file__"), str)}
    return tuple(str(file) for file in files if str(file).endswith((".so", ".pyd")))


def _sweep(modules: list[str], observer: Observer) -> None:
    """Import each module, whatever the last one raised."""
    failed: tuple[str, ...] = ()
    for name in modules:
        if name.startswith(failed):
            continue
        observer.note("sweeping", name)
        try:
            __import__(name)
        except BaseException as error:
            observer.note("stumble", (name, _facts(error, observer)))
            failed += (name + ".",)
        else:
            observer.note("swept", name)
        observer.check_arithmetic()


def main(folder: str) -> None:
    with open(os.path.join(folder, "plan"), encoding="ascii") as file:
        plan = eval(file.read())
    observer = Observer(folder, plan["masking_variable"])
    observer.note("pid", str(os.getpid()))
    _watch_for_death(folder, plan["timeout"])
    for name in plan["trace_variables"]:
        os.environ.pop(name, None)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(observer.audit)
    sys.argv = ["-c"]
    sys.path[:0] = plan["import_path"]
    program = sys.modules["__main__"] = type(sys)("__main__")
    for index, (label, code, may_raise) in enumerate(plan["steps"]):
        observer.look()
        observer.note("step", str(index))
        try:
            exec(compile(code, f"<{label}>", "exec", dont_inherit=True), vars(program))
        except SystemExit:
            raise
        except BaseException as error:
            observer.look()
            if may_raise and isinstance(error, Exception):
                observer.note("refused", _describe(error))
                if isinstance(error, (AttributeError, ModuleNotFoundError)):
                    observer.note("lacking")
                break
            observer.note("error", _describe(error))
            observer.note("imported", tuple(name for name in sys.modules if "." not in name))
            observer.note("raised", _facts(error, observer))
            import traceback

            below = error.__traceback__ and error.__traceback__.tb_next
            text = "".join(traceback.format_exception(type(error), error, below))
            observer.note("traceback", text[-16000:])
            sys.exit(text.rstrip())
        observer.check_arithmetic()
    _sweep(plan["sweep"], observer)
    observer.note("extensions", _extension_files())
    observer.look()
    observer.note("done")


if __name__ == "__main__":
    main(sys.argv[1])

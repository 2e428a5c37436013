"""Whether a module has failed because it is for another machine: its platform, GPU, display or processor."""

import re
import sys

from libclash.commands.smoke.raised import Raised
from libclash.knowledge import wants
from libclash.model.platforms import OS

_ILLEGAL_INSTRUCTION = ("SIGILL", "STATUS_ILLEGAL_INSTRUCTION")
_REFUSED_LEVEL = "CPU ISA level is lower than required"
_PATH = re.compile(r"\S*[/\\]\S*")


def of_ending(module: str, signal: str | None, error: str, output: str) -> str | None:
    """Return what a module wants that has ended its process."""
    is_too_new = signal in _ILLEGAL_INSTRUCTION or _REFUSED_LEVEL in error
    if is_too_new and wants.PROCESSOR_WORDS.search(module):
        return "a newer processor"
    return "a display" if signal == "SIGABRT" and wants.NO_DISPLAY.search(output) else None


def of_error(module: str, raised: Raised, library: str | None, system: OS) -> str | None:
    """Go by the module's name, by the name that it lacks, and by its own words."""
    if library and wants.GPU_LIBRARIES.match(library):
        return "a GPU"
    if library and wants.DESKTOP_LIBRARIES.match(library):
        return "a display"
    error = raised.origin
    others_files = (files for other, files in wants.SYSTEM_FILES.items() if other is not system)
    if library and any(files.search(error.message) for files in others_files):
        return "another platform"
    if error.is_a("SyntaxError"):
        return None
    elsewhere = [words for other, words in wants.SYSTEM_WORDS.items() if other is not system]
    if system is OS.WINDOWS:
        elsewhere.append(wants.UNIX_WORDS)
    kinds = {"another platform": elsewhere, "a GPU": [wants.GPU_WORDS], "a display": [wants.DISPLAY_WORDS]}
    words = [word for text in _telling_texts(module, raised) for word in re.findall(r"[A-Za-z0-9]+", text)]
    return next((kind for kind, known in kinds.items() if any(p.fullmatch(w) for p in known for w in words)), None)


def _telling_texts(module: str, raised: Raised) -> list[str]:
    error = raised.origin
    names = [module.partition(".")[2] or module]
    texts = []
    is_an_extensions_refusal = error.is_a("ImportError") and not error.module
    if raised.is_deliberate or is_an_extensions_refusal or error.is_a("KeyError", "RuntimeError", "TclError"):
        texts.append(_PATH.sub("", raised.message))
    if error.is_a("ModuleNotFoundError"):
        texts.append(error.module)
    elif error.module.partition(".")[0] in sys.stdlib_module_names:
        texts.append(_PATH.sub("", error.message))
    else:
        # A name such as `winreg` counts, and one such as `win_type` does not.
        names += re.findall(r"(?:import name|no attribute) '([A-Za-z0-9]+)'", error.message)
    # Many modules and functions are called `display`, and few of them need one.
    return [*(name.replace("display", "") for name in names), *texts]

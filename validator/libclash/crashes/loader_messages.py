"""What dyld, glibc, musl and Windows say when they refuse a library."""

import re
from collections.abc import Iterator

from libclash.crashes.model import Message, file_name
from libclash.crashes.paste import Paste, first_file, last_file, squeeze
from libclash.crashes.tone import message

# Phrases that follow "FILE:".
_AFTER_THE_FILE = {
    "cannot open shared object file": "missing-library",
    "undefined symbol:": "missing-symbol",
    "cannot allocate memory in static TLS block": "static-tls",
    "wrong ELF class": "wrong-architecture",
    "ELF file's phentsize not the expected size": "wrong-architecture",
    "ELF file data encoding not": "wrong-architecture",
    "cannot enable executable stack": "executable-stack",
    "invalid ELF header": "corrupt-binary",
    ": file too short": "corrupt-binary",
    "ELF load command address/offset not": "corrupt-binary",
    "Can't find dependent libraries": "missing-library",
    ": The specified procedure could not be found": "missing-symbol",
    ": The specified module could not be found": "missing-library",
    "Can't load IA 32-bit .dll": "wrong-architecture",
    "Can't load AMD 64-bit .dll": "wrong-architecture",
}
_LIBRARY_NAME = re.compile(r"\.(?:so|dylib|dll|pyd|node|jnilib|bundle|mex\w+|oct)\b|^lib", re.IGNORECASE)
# Reasons in dyld's list of tried files. Any of them wins over "no such file".
_DYLD_REASONS = {
    "os-too-old": ("which is newer than running OS", "load command 0x80000034 is unknown", "(which was built for Mac"),
    "code-signature": (
        *("not valid for use in process", "code signature invalid", "missing code signature", "code signing blocked"),
        *("invalid code signature", "code signature in <", "code signature in (", "disallowed by system policy"),
    ),
    "wrong-architecture": (
        *("incompatible architecture", "but wrong architecture", "missing compatible architecture"),
        *("no matching architecture in universal", "incompatible platform"),
    ),
    "duplicate-rpath": ("duplicate LC_RPATH",),
    "symbol-version": ("Incompatible library version",),
    "corrupt-binary": (
        "not a mach-o file",
        "not valid mach-o file",
        "unknown file type, first eight",
        "malformed mach-o",
    ),
}
_DYLD_STARTS = (
    "Library not loaded:",
    "Symbol not found:",
    "symbol not found in flat namespace",
    "dlopen(",
    "inserted dylib",
)
_DYLD_END = re.compile(
    r"\n\n(?!Referenced|Reason|Expected)[A-Z@#]|\n(?:Traceback|During handling|Thread \d|Binary Images)"
    r"|dlopen\(|Library not loaded"
)
_REFERRER = re.compile(r"\n?".join("Referenced") + r"\s*" + r"\n?".join("from:"))
_WINDOWS_ERRORS = {"126": "missing-library", "127": "missing-symbol", "193": "wrong-architecture"}
# "DLL load failed" gives no number, only the text in the user's language.
_WINDOWS_WORDS = {
    "wrong-architecture": r"win32",
    "missing-symbol": r"pro[cz]ed|procéd|proceso|процедур|指定的程序|プロシージャ|프로시저|yordam|eljárás|ordinal",
    "missing-library": r"mod[uü]l|m[oó]dulo|moduł|модул|模块|模組|モジュール|모듈",
}
_WINDOWS_FILE = re.compile(r"(?<![\w.+-])([\w.+-]{1,200}\.(?:dll|pyd))\b", re.IGNORECASE)
_OPENED_BY_NAME = re.compile(rf"(?:DLL|LoadLibrary)\(.{{0,200}}?{_WINDOWS_FILE.pattern}", re.IGNORECASE)
_LOADS_A_LIBRARY = re.compile(r"ctypes|_dlopen|LoadLibrary|CDLL|WinDLL|Error loading|load.library|\.dll", re.IGNORECASE)
_VERSION = re.compile(r"\s*[`'\"]?[A-Za-z][\w.\n]{1,60}['`\"]?\s*n\n?o\n?t\s*f")

_TRANSLATED_CANNOT_OPEN = (
    *(
        "Kann die Shared-Object-Datei nicht",
        "Ne peut ouvrir le fichier d'objet",
        "no se puede abrir el archivo del obj",
    ),
    *("No se puede abrir el fichero del obj", "impossibile aprire il file oggetto condiviso"),
)
_DYLD_HEADINGS = {
    "missing-library": ("[0x1] Library missing", "Code 1 Library missing", '"indicator":"Library missing'),
    "missing-symbol": ("[0x4] Symbol missing", "Code 4 Symbol missing", '"indicator":"Symbol missing'),
}
_NAMES_A_DETAIL = re.compile(r"\s*(?:Referenced from|Reason|Expected in|['/])")


def read(paste: Paste) -> Iterator[Message]:
    yield from _linux(paste)
    yield from _dyld(paste)
    yield from _windows(paste)


def _linux(paste: Paste) -> Iterator[Message]:
    for phrase, cause in _AFTER_THE_FILE.items():
        for hit in paste.find(phrase):
            name = hit.file_before()
            if phrase.startswith("undefined") and re.search(r"\bld(?:\.lld|64)?\b|lld|error:\s*$", hit.lead[-30:]):
                continue
            if cause == "missing-library" and "Possible cause: can't load" in hit.after(120):
                yield message("wrong-architecture", hit, name)
            elif name and (_LIBRARY_NAME.search(name) or "lookup error" in hit.lead):
                yield message(cause, hit, name)
            elif not phrase.startswith(":") and (nameless := message(cause, hit, None)).raised:
                yield nameless
    for hit in paste.find(*_TRANSLATED_CANNOT_OPEN):
        yield message("missing-library", hit, hit.file_before())
    for hit in paste.find("error while loading shared libraries:"):
        if not hit.after(200).partition("\n")[0].isascii():
            yield message("missing-library", hit, hit.file_after())
    for hit in paste.find("cannot load any more object with static TLS"):
        yield message("static-tls", hit, None)
    for hit in paste.find(": version"):
        if _VERSION.match(hit.after(100)):
            yield message("symbol-version", hit, hit.file_before())
    for hit in paste.find("not defined in file"):
        if "withlinktime" in squeeze(hit.after(150)):
            yield message("symbol-version", hit, hit.file_after())
    for hit in paste.find("Error loading shared library"):
        wrong_machine = "execformaterror" in squeeze(hit.after(200))
        yield message("wrong-architecture" if wrong_machine else "missing-library", hit, hit.file_after())
    for hit in paste.find("Error relocating"):
        if "symbolnotfound" in (rest := squeeze(hit.after())) or "initial-exec" in rest:
            yield message("static-tls" if "initial-exec" in rest else "missing-symbol", hit, hit.file_after())


def _dyld(paste: Paste) -> Iterator[Message]:
    for hit in paste.find(*_DYLD_STARTS):
        phrase = squeeze(hit.text[hit.start : hit.end])
        rest = _DYLD_END.split(hit.after(6000), maxsplit=1)[0]
        squeezed = squeeze(rest)
        cause = next((it for it, why in _DYLD_REASONS.items() if any(squeeze(w) in squeezed for w in why)), None)
        details = [line.strip()[:400] for line in rest.split("\n")[1:6] if _NAMES_A_DETAIL.match(line)]
        if phrase.startswith("symbol"):
            referrer = _REFERRER.search(rest[:1500])
            _, opened, call = hit.before().rpartition("dlopen(")
            if referrer or opened or "flat" in phrase or squeezed.startswith("_"):
                name = first_file(rest[referrer.end() :]) if referrer else first_file(call) if opened else None
                yield message(cause if cause == "os-too-old" else "missing-symbol", hit, name, *details)
        elif phrase.startswith(("library", "inserted")):
            name = hit.file_after()
            if cause == "os-too-old" and (referrer := _REFERRER.search(rest)) and "Reason" not in _up_to_built(rest):
                name = first_file(rest[referrer.end() :])
            yield message(cause or "missing-library", hit, name, *details)
        elif (
            re.match(r".{1,500}?,(?:0x)?[0-9a-f]+\):", squeezed)
            and "symbolnotfound" not in squeezed[:900]
            and (cause or "nosuchfile" in squeezed or "imagenotfound" in squeezed)
        ):
            yield message(cause or "missing-library", hit, hit.file_after(), *details)
    yield from _dyld_fragments(paste)


def _up_to_built(text: str) -> str:
    return text.partition("built for")[0]


def _dyld_fragments(paste: Paste) -> Iterator[Message]:
    """A reason whose beginning was cut off, or that a crash report gives in its heading."""
    for cause, reasons in _DYLD_REASONS.items():
        for hit in paste.find(*reasons):
            before = hit.before(6000)
            if any(squeeze(start) in squeeze(before) for start in _DYLD_STARTS) or "Exception Type" in hit.lead:
                continue
            if found := re.search(r"\.(?:dylib|so)\b(?!.*\.(?:dylib|so)\b)", before[-300:], re.DOTALL):
                yield message(cause, hit, last_file(before[-300:][: found.end()]))
            elif re.match(r"\s*\(have", hit.after(20)):
                yield message(cause, hit, None)
    for cause, headings in () if paste.find(*_DYLD_STARTS[:3]) else _DYLD_HEADINGS.items():
        yield from (Message(cause, hit.start, (hit.line,), raised=True) for hit in paste.find(*headings))
    for hit in paste.find(
        "(Code Signature Invalid)", "Namespace CODESIGNING", '"namespace":"CODESIGNING"', "ACCESS (code=50,"
    ):
        _, opening, rest = hit.after(4000).partition("dyld: in dlopen()")
        name = first_file(rest) if opening else None
        if not name and (mapped := re.search(r"--> .{0,200}?SM=\w+\s+(/.*)", hit.after(4000))):
            name = file_name(mapped[1].strip())
        lines = (hit.line, *([rest.strip().partition("\n")[0]] if opening else []))
        yield Message("code-signature", hit.start, lines, name, raised=True)


def _windows(paste: Paste) -> Iterator[Message]:
    for number, cause in _WINDOWS_ERRORS.items():
        for hit in paste.find(f"WinError {number}]", f"[Error {number}]", f"error 0x{int(number):x}"):
            before = hit.before(500).rpartition("Traceback")[2]
            after = hit.after(500).partition("Traceback")[0]
            if re.match(r"[0-9a-f]", after) or re.search("_execute_child|CreateProcess", before):
                continue
            named = _WINDOWS_FILE.search(after.replace("\n", "")) if "errorloading" in squeeze(after) else None
            named = named or _WINDOWS_FILE.search(hit.line) or _OPENED_BY_NAME.search(before)
            if named or _LOADS_A_LIBRARY.search(before) or (number != "193" and "0x" not in hit.line):
                yield message(cause, hit, named[1] if named else None)
    for hit in paste.find("DLL load failed"):
        rest = " ".join(hit.after(250).split("\n")[:2])
        module, _, reason = rest.partition(":")
        reason = squeeze(reason)[:70]
        name = "".join(module.split()).partition("whileimporting")[2] or None
        found = [(at.start(), it) for it, words in _WINDOWS_WORDS.items() if (at := re.search(words, reason))]
        if re.search("initiali[sz]|初始化", reason):
            summary = "A DLL was found, but its start-up code failed, and Windows does not say why."
            yield message("unknown", hit, name, summary=summary)
        elif found:
            yield message(min(found)[1], hit, name)
        else:
            yield message("unknown", hit, name, summary="A DLL did not load, for a reason that libclash cannot read.")
    for hit in paste.find("Could not find module '"):
        if "oroneofits" in squeeze(hit.after()) or ".dll" in hit.line:
            yield message("missing-library", hit, file_name(hit.after().partition("'")[0].replace("\n", "")))
    for hit in paste.find("could not be located in the dynamic link library"):
        named = _WINDOWS_FILE.search(hit.after(300))
        yield message("missing-symbol", hit, named[0] if named else None)

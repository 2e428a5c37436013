"""The parts from which dyld and Windows compose their messages. Whole sentences are in messages.toml."""

from libclash.knowledge.failures.tables import KnownMessage, MessageRole

DYLD_STARTS = (
    "Library not loaded:",
    "Symbol not found:",
    "symbol not found in flat namespace",
    "dlopen(",
    "inserted dylib",
)
# Reasons in dyld's list of tried files. Any of them wins over "no such file".
DYLD_REASONS = {
    "os-too-old": ("which is newer than running OS", "load command 0x80000034 is unknown", "(which was built for Mac"),
    "code-signature": (
        "not valid for use in process",
        "code signature invalid",
        "missing code signature",
        "code signing blocked",
        "invalid code signature",
        "code signature in <",
        "code signature in (",
        "disallowed by system policy",
    ),
    "wrong-architecture": (
        "incompatible architecture",
        "but wrong architecture",
        "missing compatible architecture",
        "no matching architecture in universal",
        "incompatible platform",
    ),
    "duplicate-rpath": ("duplicate LC_RPATH",),
    "symbol-version": ("Incompatible library version",),
    "corrupt-binary": (
        "not a mach-o file",
        "not valid mach-o file",
        "unknown file type, first eight",
        "malformed mach-o",
        "mis-aligned LINKEDIT",
        "extends beyond end of",
        "load commands do not fit",
    ),
}
# How a crash report's heading names the failure.
DYLD_HEADINGS = {
    "missing-library": ("[0x1] Library missing", "Code 1 Library missing", '"indicator":"Library missing'),
    "missing-symbol": ("[0x4] Symbol missing", "Code 4 Symbol missing", '"indicator":"Symbol missing'),
}
SIGNATURE_KILLS = (
    "(Code Signature Invalid)",
    "Namespace CODESIGNING",
    '"namespace":"CODESIGNING"',
    "ACCESS (code=50,",
)

# Error numbers of winerror.h. Windows translates the texts beside them.
WINDOWS_ERRORS = {
    126: "missing-library",  # ERROR_MOD_NOT_FOUND
    127: "missing-symbol",  # ERROR_PROC_NOT_FOUND
    182: "missing-symbol",  # ERROR_INVALID_ORDINAL
    193: "wrong-architecture",  # ERROR_BAD_EXE_FORMAT
    216: "wrong-architecture",  # ERROR_EXE_MACHINE_TYPE_MISMATCH
    577: "code-signature",  # ERROR_INVALID_IMAGE_HASH
    14001: "missing-library",  # ERROR_SXS_CANT_GEN_ACTCTX
}
# Starting a program gives these too.
WINDOWS_ERRORS_OF_PROGRAMS = (193, 216, 577, 14001)
# "DLL load failed" gives no number, only the text in the user's language. The patterns are for text without spaces.
WINDOWS_WORDS = {
    "wrong-architecture": r"win32",
    "missing-symbol": r"pro[cz]ed|procéd|proceso|процедур|指定的程序|プロシージャ|프로시저|yordam|eljárás|ordinal"
    r"|cannotrun%1|无法运行%1|%1nichtausf",
    "missing-library": r"mod[uü]l|m[oó]dulo|moduł|модул|模块|模組|モジュール|모듈|side-by-side",
}
# Reasons that are no loader's fault, and that have rows of their own in messages.toml.
WINDOWS_OTHER_REASONS = r"initiali[sz]|初始化|pagingfile|applicationcontrol"
WINDOWS_UNREAD_REASON = KnownMessage(
    phrases=("DLL load failed",),
    cause="missing-library",
    role=MessageRole.GUESS,
    summary="A DLL did not load, for a reason that libclash cannot read. Most often one that it depends on is absent.",
)

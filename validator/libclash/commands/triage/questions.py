"""The one thing to ask a reporter for, in the terms of their system."""

from libclash.commands.triage.environment import ReportedSystem, Reporter
from libclash.commands.triage.model import Question

_GENERAL = {
    Question.BACKTRACE: "Ask the reporter for a native backtrace of every thread with the loaded libraries (lldb: "
    "`bt all` and `image list`; gdb: `thread apply all bt` and `info sharedlibrary`).",
    Question.IMAGES: "Ask the reporter for the libraries that are loaded at the crash (lldb: `image list`; gdb: "
    "`info sharedlibrary`).",
    Question.PACKAGES: "Ask the reporter for the output of `python -m pip list`.",
    Question.FULL_MESSAGE: "Ask the reporter for the command that fails and its whole output, as text.",
    Question.WHAT_FAILS: "If the program works, this needs no action. If not, ask the reporter for the last lines "
    "that it prints.",
    Question.LATER_SIGNAL: "Ask the reporter to continue past this signal, and to send the backtrace of the one that "
    "ends the process.",
    Question.SYSTEM_LOG: "Ask the reporter for the system's log at that moment (on Linux, `sudo dmesg`).",
    Question.INJECTOR: "Ask the reporter to quit or uninstall the program that this library belongs to, and to try "
    "again.",
}
_BY_SYSTEM = {
    ReportedSystem.MACOS: {
        Question.BACKTRACE: "Ask the reporter for the backtrace: the whole crash report from "
        "`~/Library/Logs/DiagnosticReports`, or `bt all` and `image list` in lldb.",
        Question.IMAGES: "Ask the reporter for the loaded libraries: `image list` in lldb at the crash, or the Binary "
        "Images of the crash report.",
        Question.SYSTEM_LOG: "Ask the reporter for the newest report in `~/Library/Logs/DiagnosticReports`.",
    },
    ReportedSystem.LINUX: {
        Question.BACKTRACE: "Ask the reporter for a native backtrace: `thread apply all bt` and `info sharedlibrary` "
        "in gdb.",
        Question.IMAGES: "Ask the reporter for the loaded libraries: `info sharedlibrary` in gdb at the crash.",
    },
    ReportedSystem.WINDOWS: {
        Question.BACKTRACE: "Ask the reporter for the crash's Application Error entry in Event Viewer, which names the "
        "faulting module, or for a backtrace from WinDbg (`k` and `lmf`).",
        Question.IMAGES: "Ask the reporter for the loaded DLLs with their paths: `lmf` in WinDbg, or the whole "
        "`hs_err` log of a Java program.",
    },
}


def wording(question: Question, reporter: Reporter, *, has_packages: bool) -> str:
    if question is Question.PACKAGES and (reporter.listed or has_packages):
        question = Question.FULL_MESSAGE
    if question is Question.PACKAGES and reporter.uses_conda:
        return "Ask the reporter for the output of `conda list`."
    if reporter.system is None:
        return _GENERAL[question]
    return _BY_SYSTEM[reporter.system].get(question, _GENERAL[question])

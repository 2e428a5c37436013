"""What OpenMP, Metal, CUDA and the Objective-C runtime say before a process dies."""

import dataclasses
import re
from collections.abc import Iterator

from libclash.crashes.model import Message
from libclash.crashes.paste import Paste, first_file, squeeze
from libclash.crashes.tone import message

_OPENMP_ERRORS = {
    "13": "OpenMP's error 13 is its generic assertion. It shows no second runtime, and often follows a fork.",
    "34": "OpenMP could not create a thread: the host or the container limits threads or memory.",
    "178": "OpenMP could not use shared memory. That is a limit of the host, not a second runtime.",
    "179": "OpenMP could not use shared memory. That is a limit of the host, not a second runtime.",
}
_GPU_FAILURES = (
    *("Command buffer execution failed", "command buffer exited with error status", "Execution of the command buffer"),
    *("CUDA error: an illegal memory access", "CUDA error: device-side assert", "CUDA error: misaligned address"),
    *("[metal::Device] Unable to load kernel", "[metal::Device] Unable to load function"),
    *("[metal::Device] Unable to build metal library", "Failed to create pipeline state object"),
)
_OF_METAL = re.compile(r"MPS|MTL|Metal|AGX|IOGPU")
_BUILT_FOR_A_NEWER_CPU = (
    "instructions, but these aren't available on your machine",
    "instructions, which your CPU and/or operating system do not support",
    "was built with baseline optimizations",
)


def read(paste: Paste) -> Iterator[Message]:
    yield from _openmp(paste)
    yield from _metallib(paste)
    yield from _gpu(paste)
    yield from _objective_c(paste)
    for hit in paste.find(*_BUILT_FOR_A_NEWER_CPU):
        yield message("illegal-instruction", hit, None)


def _openmp(paste: Paste) -> Iterator[Message]:
    for hit in paste.find("OMP: Error #"):
        if not (found := re.match(r"(\d+)(:?)(.{0,12})", squeeze(hit.after(60)))):
            continue
        if found[1] != "15":
            summary = _OPENMP_ERRORS.get(found[1], "OpenMP stopped with an error that shows no second runtime.")
            yield Message("unknown", hit.start, (hit.line,), summary=summary, raised=bool(found[2]))
        elif found[3].startswith("initializing"):
            name = re.match(r"[^,]{0,20}?nitializing([\w.+-]{1,80}?)(?:,|but)", "".join(hit.after(200).split()))
            yield Message("duplicate-runtime", hit.start, (hit.line,), name[1] if name else None, raised=True)
        elif not hit.lead.strip():
            yield Message("duplicate-runtime", hit.start, (hit.line,))
    for hit in paste.find("multiple copies of the OpenMP runtime have been linked"):
        yield Message("duplicate-runtime", hit.start, (hit.line,))


def _metallib(paste: Paste) -> Iterator[Message]:
    too_new = [
        hit
        for hit in paste.find("is not supported on this OS")
        if re.search("languageversion|deploymenttarget", squeeze(hit.before(120)))
    ]
    for hit in too_new:
        summary = "A Metal library was compiled for a newer macOS than the one running."
        yield message("os-too-old", hit, None, summary=summary)
    for hit in [] if too_new else paste.find("Failed to load the default metallib", "Failed to load device library"):
        if re.search("notfound|nosuchfile", squeeze(hit.after(300))) or not hit.after(300).strip(". \n"):
            yield message("missing-resource", hit, None)
        else:
            yield message("unknown", hit, None, summary="A Metal library did not load, and the reason is not shown.")


def _gpu(paste: Paste) -> Iterator[Message]:
    assertions = [hit for hit in paste.find("failed assertion") if _OF_METAL.search(hit.before(300) + hit.after(80))]
    assertions = [hit for hit in assertions if re.search(r"[:\]]\s*$", hit.before(10))]
    assertions += [hit for hit in paste.find("(mpsFileLoc):") if ":error:" in squeeze(hit.after(400))]
    assertions += [
        hit for hit in paste.find("Assertion failed:") if re.search(r"file\s(?:MPS|GPU)\w+\.mm", hit.after())
    ]
    # A phrase that ends its string literal is the source code that prints it, quoted in the discussion.
    failures = [hit for hit in paste.find(*_GPU_FAILURES) if not re.match(r':? ?"', hit.after(3))]
    for hit in [*assertions, *failures]:
        yield dataclasses.replace(message("gpu-kernel", hit, None), warning=False, raised=True)


def _objective_c(paste: Paste) -> Iterator[Message]:
    for hit in paste.find("is implemented in both"):
        rest = hit.after(900)
        first = first_file(rest)
        second = re.search(r"\sand\s+(?=[/.~@<])", rest)
        files = (first, first_file(rest[second.end() :]) if second else None)
        found = message("duplicate-objc-class", hit, first)
        names = (*hit.before(200).split()[-1:], *filter(None, files))
        yield dataclasses.replace(found, names=names, warning=True)

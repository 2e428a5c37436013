"""Stacks and image lists that a person cut down: frames without numbers or addresses, images without UUIDs."""

import re

from libclash.commands.triage.model import Crash, Frame, LoadedImage, Thread

_FRAME = re.compile(
    r"\n[ \t*>-]{0,12}+(?:#?\d{1,3}:? +)?(?P<module>[\w.+-]{1,80}\.(?:dylib|so[\d.]*))[`!](?P<symbol>[\w:~]+).*"
)
_IMAGE = re.compile(
    r"\n[ \t*-]{0,12}+0x(?P<start>[0-9a-f]{6,16})[ \t]+(?P<path>/\S{1,400}\.(?:dylib|so[\d.]*))[ \t]*(?=\n)"
)
_LARGEST_GAP = 20


def parse(text: str) -> list[Crash]:
    crashes: list[Crash] = []
    end = None
    for found in _FRAME.finditer(text):
        if end is None or found.start() - end > _LARGEST_GAP:
            crashes.append(Crash(found.start(), threads=[Thread(crashed=True)]))
        crashes[-1].threads[0].frames.append(Frame(found[0].strip(), found["module"], found["symbol"]))
        end = found.end()
    # lldb prints one such line above its disassembly.
    return [crash for crash in crashes if len(crash.threads[0].frames) > 1]


def images(text: str) -> list[LoadedImage]:
    """Return the libraries that are listed with a load address. A bare path may be only a file on disk."""
    listed = {found["path"]: found for found in _IMAGE.finditer(text)}
    return [LoadedImage(found[0].strip(), path, int(found["start"], 16)) for path, found in listed.items()]

"""The synthetic crash reports, and the ways in which people paste them."""

import html
import json
import os
import re
import subprocess
import textwrap
from pathlib import Path

from helpers import real
from libclash.commands.triage.cleaning import clean
from libclash.commands.triage.triage import triage_text

CASES = Path(__file__).parent.parent / "commands" / "triage" / "cases"
LABELS = json.loads((CASES / "labels.json").read_text(encoding="utf-8"))

OPENING = """### Describe the bug
It crashes on my laptop since the update. I thought of OMP: Error #15, or of an undefined symbol, but I see neither.
"""
CLOSING = """
Does anyone know whether this is the same as the Library not loaded problem, or a segfault in libomp?

Package    Version
---------- -------
numpy      1.26.4
torch      2.3.1
"""


def case(name):
    return (CASES / name).read_text(encoding="utf-8")


def expected(name):
    return tuple(LABELS[name][key] for key in ("category", "cause", "library"))


def verdict(text):
    result = triage_text(text)
    return result.category, result.cause, result.library


def _each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def _cut_at(width):
    return _each_line(lambda line: "\n".join(re.findall(f".{{1,{width}}}", line)))


def _wrapped_at(width):
    return _each_line(lambda line: textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False))


def _bare(change):
    return lambda text: change(clean(text))


WAYS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "fenced": lambda text: f"```console\n{text}```\n",
    "fence-on-the-same-line": _bare(lambda text: f"```{text.strip()}```\n"),
    "quoted-twice": _each_line(lambda line: f"> > {line}"),
    "indented": _each_line(lambda line: f"      {line}"),
    "coloured": _each_line(lambda line: f"\x1b[1;31m{line[:9]}\x1b[0m{line[9:]}"),
    "actions": _each_line(lambda line: f"test (macos)\tRun pytest\t2026-01-02T03:04:05.1234567Z {line}"),
    "journal": _each_line(lambda line: f"Jan 02 03:04:05 box python3[412]: {line}"),
    "logger": _bare(_each_line(lambda line: f"2026-01-02 03:04:05,678 - worker.stderr - INFO - {line}")),
    "own-prefix": _bare(_each_line(lambda line: f"(EngineCore_0) <stderr> 12/40 :: {line}")),
    "compose": _each_line(lambda line: f"web_1    | {line}"),
    "torchrun": _each_line(lambda line: f"[rank0]: {line}"),
    "collapsed": _each_line(lambda line: " ".join(line.split())),
    "no-break-spaces": lambda text: text.replace("  ", "\u00a0 "),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "html": lambda text: f"<pre>{html.escape(text)}</pre>",
    "json-string": lambda text: json.dumps({"log": text}),
    "json-lines": _each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "in-a-thread": lambda text: f"{OPENING}\n```\n{text}\n```\n{CLOSING}",
    "in-a-thread-unfenced": lambda text: f"{OPENING}\n{text}\n{CLOSING}",
    "twice": lambda text: f"{text}\nAnd here it is again after I tried a reboot:\n{text}",
    **{f"cut-at-{width}": _bare(_cut_at(width)) for width in (60, 80, 97, 120)},
    "cut-with-its-prefixes": _cut_at(100),
    "cut-in-a-thread": _bare(lambda text: OPENING + _cut_at(80)(text) + CLOSING),
    **{f"wrapped-at-{width}": _bare(_wrapped_at(width)) for width in (72, 80, 100)},
    "wrapped-with-its-prefixes": _wrapped_at(100),
}


def output(*command, **environment):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL, "timeout": 300}
    return subprocess.run(command, text=True, env=os.environ | environment, **options).stdout


def under_gdb(*command, **environment):
    steps = ("set debuginfod enabled off", "run", "bt", "thread apply all bt", "info sharedlibrary")
    options = [word for step in steps for word in ("-ex", step)]
    return output(real.tool("gdb"), "-nx", "-batch", *options, "--args", *command, **environment)

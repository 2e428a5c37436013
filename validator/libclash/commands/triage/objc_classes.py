"""Duplicate Objective-C classes. They are mostly harmless, so they count only if the failure involves their library."""

import re
from dataclasses import dataclass

from libclash.commands.triage.libraries import is_system
from libclash.commands.triage.model import Crash, CrashVerdict, Question, Weight, unknown
from libclash.commands.triage.paste import Occurrence, Paste, first_file
from libclash.knowledge.runtimes import stem
from libclash.model.results.triage import Category, Confidence

PHRASE = "is implemented in both"
_SECOND_FILE = re.compile(r"\sand\s+(?=[/.~@<])")
_FAILURE_WORDS = re.compile(r"Error\b|Exception\b|unrecognized selector|[Aa]bort|[Ff]atal|[Cc]ould not|\bcast\b")
_TWO_SETS_OF_QT = ("two sets of Qt binaries", "QObject::moveToThread: Current thread", "load the Qt platform plugin")
_SAME_RUN = 20_000
_MOST_COMPARED = 20


@dataclass(frozen=True)
class _DuplicateClass:
    line: str
    name: str
    files: tuple[str, ...]


def judge(paste: Paste, crashes: list[Crash]) -> list[CrashVerdict]:
    """Return one verdict if the paste warns of duplicate classes, else none."""
    hits = paste.find(PHRASE)
    if not hits:
        return []
    top_frames = []
    for crash in crashes[:_MOST_COMPARED]:
        for stack in crash.stacks[:1]:
            top_frames += [frame for frame in stack if not is_system(frame)][:3]
    qt_lines = [hit.line for hit in paste.find(*_TWO_SETS_OF_QT)]
    qt_lines += [frame.line for frame in top_frames if "Qt" in frame.module]
    afterwards = paste.text[hits[-1].start : hits[-1].start + _SAME_RUN].split("\n")[1:]
    failures = [line[:500] for line in afterwards if _FAILURE_WORDS.search(line) and "mysterious" not in line]

    for duplicate in map(_duplicate, hits):
        stems = set(map(stem, duplicate.files))
        for frame in top_frames:
            if stem(frame.module) in stems:
                return [_involved(duplicate, frame.line, frame.module)]
        if qt_lines and any("qt" in name for name in stems):
            return [_involved(duplicate, qt_lines[0], duplicate.files[0])]
        names = [name for name in (duplicate.name, *duplicate.files) if len(name) > 4]
        for line in failures:
            if any(name in line for name in names):
                return [_involved(duplicate, line, next(iter(duplicate.files), None))]
    summary = "Two libraries define the same Objective-C classes, but nothing ties a failure to them."
    return [unknown(summary, hits[0].line, ask=Question.WHAT_FAILS, weight=Weight.WARNING)]


def _duplicate(hit: Occurrence) -> _DuplicateClass:
    rest = hit.after(900)
    files = [first_file(rest)]
    second = _SECOND_FILE.search(rest)
    if second:
        files.append(first_file(rest[second.end() :]))
    name = "".join(hit.before(200).split()[-1:])
    return _DuplicateClass(hit.line, name, tuple(filter(None, files)))


def _involved(duplicate: _DuplicateClass, failure: str, library: str | None) -> CrashVerdict:
    evidence = (duplicate.line, failure)
    return CrashVerdict(
        Category.PACKAGING, "duplicate-objc-class", Weight.STATED, Confidence.MEDIUM, "", evidence, library
    )

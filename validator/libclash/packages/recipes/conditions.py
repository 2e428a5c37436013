"""Shell and batch conditions over a variant's variables: true, false, or None when they do not settle it."""

import fnmatch
import re
import shlex
from collections.abc import Iterable, Mapping

Truth = bool | None
Variables = Mapping[str, str]
_UNKNOWN = "\ue000"
_SHELL_VARIABLE = re.compile(r"\$\(uname(?: -s)?\)|`uname(?: -s)?`|\$\{(\w+)(?::?-[^}]*)?\}|\$(\w+)")
_BATCH_TEST = re.compile(r'(/i\s+)?(not\s+)?("[^"]*"|[^\s=]+)\s*(==|equ\s|neq\s)\s*("[^"]*"|\S+)', re.IGNORECASE)


def negate(truth: Truth) -> Truth:
    return None if truth is None else not truth


def every(truths: Iterable[Truth]) -> Truth:
    seen = set(truths)
    if False in seen:
        return False
    return None if None in seen else True


def some(truths: Iterable[Truth]) -> Truth:
    return negate(every(map(negate, truths)))


def _expand(text: str, variables: Variables) -> str:
    """Return the text with its variables' values, and a mark in the place of each that is not known."""
    expanded = _SHELL_VARIABLE.sub(lambda found: variables.get(found[1] or found[2] or "uname", _UNKNOWN), text)
    return re.sub("[$`]", _UNKNOWN, expanded)


def shell(condition: str, variables: Variables) -> Truth:
    if "(" in _SHELL_VARIABLE.sub("", condition):
        return None
    truths = []
    for alternative in re.split(r"\|\||\s-o\s", condition):
        tests = re.split(r"&&|\s-a\s", alternative)
        truths.append(every(_test(test, variables) for test in tests))
    return some(truths)


def _test(text: str, variables: Variables) -> Truth:
    try:
        words = [_expand(word, variables) for word in shlex.split(text.replace("uname -s", "uname"))]
    except ValueError:
        return None
    words = [word for word in words if word not in ("[", "[[", "]", "]]", "test")]
    if any(_UNKNOWN in word for word in words):
        return None
    negated = words[:1] == ["!"]
    if negated:
        del words[0]
    match words:
        case [left, "==" | "=" | "-eq", right]:
            result = fnmatch.fnmatchcase(left, right)
        case [left, "!=" | "-ne", right]:
            result = not fnmatch.fnmatchcase(left, right)
        case [left, "=~", right] if re.fullmatch(r"\^?[\w-]+(\.\*)?", right):
            result = re.search(right, left) is not None
        case ["-n" | "-z" as flag, value]:
            result = bool(value) == (flag == "-n")
        case ["true" | "false" as word] if "[" not in text:
            result = word == "true"
        case _:
            return None
    return result != negated


def case(subject: str, patterns: str, variables: Variables) -> Truth:
    """Whether a branch of a `case` statement is taken."""
    alternatives = [pattern.strip() for pattern in patterns.split("|")]
    if "*" in alternatives:
        return True
    return some(_test(f"{subject} == {pattern}", variables) for pattern in alternatives)


def batch(condition: str, variables: Variables) -> Truth:
    lowered = {key.lower(): value for key, value in variables.items()}
    expanded = re.sub(r"[%!](\w+)[%!]", lambda name: lowered.get(name[1].lower(), _UNKNOWN), condition)
    found = _BATCH_TEST.match(expanded)
    if not found or _UNKNOWN in found[0]:
        return None
    ignores_case, negation, left, operator, right = found.groups()
    result = left.lower() == right.lower() if ignores_case else left == right
    if operator.lower().startswith("neq"):
        result = not result
    return not result if negation else result

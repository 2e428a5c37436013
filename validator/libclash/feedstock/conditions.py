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
    return False if False in seen else None if None in seen else True


def some(truths: Iterable[Truth]) -> Truth:
    return negate(every(map(negate, truths)))


def _expand(text: str, variables: Variables) -> str:
    expanded = _SHELL_VARIABLE.sub(lambda found: variables.get(found[1] or found[2] or "uname", _UNKNOWN), text)
    return re.sub("[$`]", _UNKNOWN, expanded)


def shell(condition: str, variables: Variables) -> Truth:
    if "(" in _SHELL_VARIABLE.sub("", condition):
        return None
    alternatives = re.split(r"\|\||\s-o\s", condition)
    return some(every(_test(one, variables) for one in re.split(r"&&|\s-a\s", part)) for part in alternatives)


def _test(text: str, variables: Variables) -> Truth:
    try:
        words = [_expand(word, variables) for word in shlex.split(text.replace("uname -s", "uname"))]
    except ValueError:
        return None
    words = [word for word in words if word not in ("[", "[[", "]", "]]", "test")]
    if any(_UNKNOWN in word for word in words):
        return None
    negated = words[:1] == ["!"]
    match words[negated:]:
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
    return some(True if one.strip() == "*" else _test(f"{subject} == {one}", variables) for one in patterns.split("|"))


def batch(condition: str, variables: Variables) -> Truth:
    lowered = {key.lower(): value for key, value in variables.items()}
    found = _BATCH_TEST.match(re.sub(r"[%!](\w+)[%!]", lambda name: lowered.get(name[1].lower(), _UNKNOWN), condition))
    if not found or _UNKNOWN in found[0]:
        return None
    same = found[3].lower() == found[5].lower() if found[1] else found[3] == found[5]
    return (same != found[4].lower().startswith("neq")) != bool(found[2])

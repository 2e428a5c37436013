"""Choosing a verdict's words from the tables, and filling them in from the report."""

import re
from dataclasses import dataclass

from libclash.commands.triage.environment import Reporter, last_package
from libclash.commands.triage.model import CrashVerdict
from libclash.knowledge.failures import tables

# A fact comes from a stranger's text, and goes into markdown and into commands.
_SAFE_FACT = re.compile(r"\w[\w.+:/@-]{0,100}", re.ASCII)
_FACT = re.compile(r"\{(\w+)\}")
_OPTIONAL = re.compile(r"\[([^\]]*)\]")
_PLAIN_WORD = re.compile(r"[\w.+=@-]+")
_INSTALL_COMMANDS = {
    "pip": "pip install",
    "conda": "conda install -c conda-forge",
    "apt": "sudo apt-get install",
    "dnf": "sudo dnf install",
    "apk": "apk add",
    "brew": "brew install",
}
_INSTALLED_FILE = re.compile(r"(?<!\S)\S*/site-packages/")
_TRACEBACK_REACH = 3000


@dataclass(frozen=True)
class FilledRemedy:
    summary: str
    remedy: str
    """With the commands that install what is needed."""
    checked: bool
    """Whether `libclash check` can find the fault."""


def remedy_for(verdict: CrashVerdict, text: str, reporter: Reporter) -> FilledRemedy:
    """Return the most specific summary and remedy that the tables have for the verdict."""
    facts = {name: package.version for name, package in reporter.listed.items()}
    rows: list[tables.Remedy] = []
    message = verdict.message
    said = " ".join([*verdict.evidence, verdict.library or ""])
    if message:
        facts |= message.facts
        traceback = text[max(0, message.position - _TRACEBACK_REACH) : message.position]
        facts["package"] = last_package(traceback) or ""
        nearest_path = "".join(_INSTALLED_FILE.findall(traceback)[-1:])
        said = f"{nearest_path} {message.passage} {said}"
        if message.row:
            rows.append(message.row)
    for row, found in _matching_rows(verdict, said):
        rows.append(row)
        facts |= found.groupdict("")
    rows.append(tables.causes()[verdict.cause])
    facts = {name: value.replace(", ", ".") for name, value in facts.items()}  # (9, 1, 0) is a version.
    facts = {name: value for name, value in facts.items() if _SAFE_FACT.fullmatch(value)}

    summaries = (verdict.summary, *(_fill(row.summary, facts) for row in rows))
    remedies = (_remedy(row, facts, reporter) for row in rows)
    return FilledRemedy(
        summary=next(filter(None, summaries), ""),
        remedy=next(filter(None, remedies), ""),
        checked=all(row.checked for row in rows),
    )


def _matching_rows(verdict: CrashVerdict, said: str) -> list[tuple[tables.Remedy, re.Match[str]]]:
    """Return the provider of a missing library, then the first special case that fits, each with its match."""
    rows: list[tuple[tables.Remedy, re.Match[str]]] = []
    if verdict.cause == "missing-library" and verdict.library:
        for provider in tables.providers().values():
            found = re.match(provider.match, verdict.library, re.IGNORECASE)
            if found:
                rows.append((provider, found))
                break
    for case in tables.special_cases().values():
        if case.cause != verdict.cause:
            continue
        found = re.search(case.match, said)
        if found:
            rows.append((case, found))
            break
    return rows


def _fill(template: str, facts: dict[str, str]) -> str:
    """Return the text with its facts, or nothing if one that is not optional is unknown."""

    def known(part: str) -> bool:
        return all(name in facts for name in _FACT.findall(part))

    text = _OPTIONAL.sub(lambda part: part[1] if known(part[1]) else "", template)
    if not known(text):
        return ""
    return _FACT.sub(lambda fact: facts[fact[1]], text)


def _remedy(row: tables.Remedy, facts: dict[str, str], reporter: Reporter) -> str:
    words = _fill(row.remedy, facts)
    commands = " or ".join(f"`{command}`" for command in _install_commands(row, facts, reporter))
    if not commands:
        return words
    if isinstance(row, tables.LibraryProvider):
        return f"Install it with {commands}. {words}".rstrip()
    return f"{words} For that, run {commands}.".lstrip()


def _install_commands(row: tables.Remedy, facts: dict[str, str], reporter: Reporter) -> list[str]:
    """Return a command for each installer that the reporter may have, or else for any that has the package."""
    packages = {installer: _fill(getattr(row, installer), facts) for installer in _INSTALL_COMMANDS}
    likely = [*reporter.system_installers(), "pip"]
    if reporter.uses_conda:
        likely.append("conda")
    installers = [installer for installer in likely if packages[installer]]
    if not installers and packages["conda"]:
        installers = ["conda"]
    return [" ".join([_INSTALL_COMMANDS[name], *map(_quoted, packages[name].split())]) for name in installers]


def _quoted(word: str) -> str:
    # Double quotes work in cmd.exe as well as in POSIX shells.
    return word if _PLAIN_WORD.fullmatch(word) else f'"{word}"'

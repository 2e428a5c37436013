"""`hook install`: libclash as a build requirement, and its check as the last step of each build script."""

import difflib
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from libclash.feedstock import editing, reading, templates
from libclash.feedstock.editing import Draft
from libclash.feedstock.folder import Folder, RecipeError, locate
from libclash.feedstock.recipe import Output, Script
from libclash.files import decode_text, replacing
from libclash.platforms import PLATFORMS, leading_version

_Key = TypeVar("_Key")
# The recipe folder holds the settings. -I shuts out the PYTHONPATH that cross-python points at the target's packages.
_SHELL = 'cd "$RECIPE_DIR" && "$BUILD_PREFIX/bin/python" -I -m libclash check --building --platform "$target_platform"'
_BATCH = 'cd /d "%RECIPE_DIR%" && "%BUILD_PREFIX%\\python.exe" -I -m libclash check --building'
_PURPOSE = "Stop if the package bundles a library that would clash with the environment's."
_OLDEST_PYTHON = (3, 11)
_BARE_PYTHON = re.compile(r"""(^\s*(?:- +|\w+: +)?["']?|(?:&&|;|\bthen|\bdo)\s+)(python3?|pip3?)(?=\s+[^=\s])""")
_FINAL_EXIT = re.compile(r"exit(\s+/b)?(\s+0)?\s*(#.*)?$", re.IGNORECASE)
_AFTER_REQUIREMENTS = re.compile(r"(tests?|app|outputs|about|extra)\s*:")


@dataclass(frozen=True)
class Plan:
    folder: Folder
    changes: dict[str, bytes]
    remarks: tuple[str, ...]
    left_out: tuple[str, ...]
    """Why some build scripts did not get the check."""

    def diff(self) -> str:
        lines: list[str] = []
        for name, data in self.changes.items():
            before = self.folder.text(name).splitlines() if self.folder.has(name) else []
            lines += difflib.unified_diff(before, decode_text(data).splitlines(), f"a/{name}", f"b/{name}", lineterm="")
        return "".join(line + "\n" for line in lines)

    def write(self) -> None:
        for name, data in self.changes.items():
            with replacing(path := (self.folder.root / name).resolve()) as scratch:
                scratch.write_bytes(data)
                shutil.copymode(path, scratch)


def plan(path: Path) -> Plan:
    """Work out the edits, and prove them by reading the edited recipe under every variant. Nothing is written."""
    feedstock = reading.read(locate(path))
    folder, outputs = feedstock.folder, feedstock.outputs
    built = [one for one in outputs if one.script and not one.noarch and one.variant.platform in PLATFORMS]
    if not built:
        raise RecipeError(
            f"{folder.recipe} has no build script that makes a package for a platform, so nothing to check"
        )
    left_out = [f"Left out {one.what}: {one.why}" for one in feedstock.skipped if one.what != "the real variants"]
    targets = []
    for output in built:
        if output.script and output.script.is_shell and output.commands:
            targets.append(output)
        elif output.script and not output.script.is_shell:
            left_out.append(f"Left out {output.name}: its build script is not a shell or batch script")
    if not targets:
        raise RecipeError(left_out[0] if left_out else f"the build scripts of {folder.recipe} are empty")
    editor = _Editor(folder, outputs)
    for script, users in _grouped(targets, lambda one: one.script).items():
        if script and (lacking := [one for one in users if not one.checks_itself]):
            editor.add_check(script, lacking)
    for users in _grouped(targets, lambda one: tuple(one.keys.items())).values():
        if not any("libclash" in one.needs("build") for one in users):
            editor.add_requirement(users)
    changes = editor.changes()
    if changes:
        unchecked = _prove(replace(folder, edits=changes), outputs, targets)
        for name, group in _grouped(unchecked, lambda one: one.name).items():
            platforms = ", ".join(sorted({one.variant.platform for one in group}))
            editor.remarks.append(f"{name} is not checked on {platforms} for Python before 3.11, which libclash needs.")
        editor.remarks.append("Now run `conda smithy rerender`. The build needs a channel that has libclash.")
    return Plan(folder, changes, tuple(dict.fromkeys(editor.remarks)), tuple(dict.fromkeys(left_out)))


def _grouped(outputs: Iterable[Output], key: Callable[[Output], _Key]) -> dict[_Key, list[Output]]:
    groups: dict[_Key, list[Output]] = {}
    for output in outputs:
        groups.setdefault(key(output), []).append(output)
    return groups


def _has_old_python(output: Output) -> bool:
    """Whether the variant holds the build environment to a Python that libclash does not run on."""
    if (python := output.needs("build").get("python")) is None:
        return False
    own = re.search(r"python[\s=]+(\d\.\d+)", python.text)
    version = leading_version(own[1] if own else output.variant.values.get("python", "").partition(" ")[0])
    return () < version[:2] < _OLDEST_PYTHON


def _command(*, batch: bool, only: Sequence[str], optional: bool) -> list[str]:
    if batch:
        guard = 'if exist "%BUILD_PREFIX%\\Scripts\\libclash.exe" ' * optional
        owners = [f'if "%PKG_NAME%"=="{name}" ' for name in only] or [""]
        return ["if errorlevel 1 exit 1", *(f"{owner}{guard}({_BATCH} || exit 1)" for owner in owners)]
    command = 'test ! -x "$BUILD_PREFIX/bin/libclash" || ' * optional + f"({_SHELL}) || exit 1"
    return [f'case "$PKG_NAME" in {"|".join(map(shlex.quote, only))}) {command} ;; esac' if only else command]


class _Editor:
    def __init__(self, folder: Folder, outputs: Sequence[Output]) -> None:
        self._folder, self._outputs, self._selectors = folder, outputs, not folder.is_v1
        self._drafts: dict[str, Draft] = {}
        self.remarks: list[str] = []

    def changes(self) -> dict[str, bytes]:
        drafts = {name: draft.data() for name, draft in sorted(self._drafts.items())}
        return {name: data for name, data in drafts.items() if data != self._folder.data(name)}

    def _draft(self, name: str) -> Draft:
        if name not in self._drafts:
            self._drafts[name] = Draft(name, self._folder.data(name))
        return self._drafts[name]

    def add_check(self, script: Script, users: Sequence[Output]) -> None:
        names = sorted({one.name for one in users})
        optional = any(_has_old_python(one) for one in self._outputs if one.name in names)
        self._name_host_python(users)
        if script.file is None:
            items: list[tuple[str, str | None]] = []
            for batch in sorted({one.variant.uses_batch for one in users}):
                lines = _command(batch=batch, only=(), optional=optional)
                items += [(line, "win" if batch else "unix") for line in lines]
            self._draft(self._folder.recipe).append_items(script.line, items, selectors=self._selectors)
            return
        # Another output may run this file too, and go on to mend what it installed.
        others = (one for one in self._outputs if one.name not in names)
        shared = any(command.location.file == script.file for one in others for command in one.commands)
        batch, draft = script.file.endswith(".bat"), self._draft(script.file)
        lines = _command(batch=batch, only=names if shared else (), optional=optional)
        lines.insert(batch, f"{'REM' if batch else '#'} {_PURPOSE}")
        code = [at for at, line in enumerate(draft.lines, 1) if line.strip() and not re.match(r"#|::|(?i:rem)\b", line)]
        exits = [at for at in code if _FINAL_EXIT.match(draft[at])]
        if exits:
            draft.add(exits[0] - 1, *lines, "")
        else:
            draft.add(len(draft.lines), *[""] * bool(draft.lines[-1].strip()), *lines)
        for line in (line for one in users for line in one.commands if line.location.file == script.file):
            if line.location.line not in exits and (
                _FINAL_EXIT.match(line.text) or re.match(r"exec [^<>\d]", line.text)
            ):
                self.remarks.append(f"{script.file}:{line.location.line} can end the script before the check.")

    def _name_host_python(self, users: Sequence[Output]) -> None:
        """libclash brings a Python into the build environment, which comes first on PATH."""
        for output in users:
            if "python" not in output.needs("host") or "python" in output.needs("build"):
                continue
            for line in (line for line in output.commands if _BARE_PYTHON.search(line.text)):
                file, number = line.location.file, line.location.line
                python = "%PYTHON%" if output.variant.uses_batch else "$PYTHON"
                if file == self._folder.recipe:
                    python = "{{ PYTHON }}" if self._selectors else "${{ PYTHON }}"
                draft = self._draft(file)
                draft[number] = _BARE_PYTHON.sub(
                    lambda found, python=python: found[1] + python + " -m pip" * ("pip" in found[2]),  # type: ignore[misc]
                    draft[number],
                )
                self.remarks.append(
                    "Bare `python` and `pip` now name the host's, since libclash brings its own Python."
                )

    def add_requirement(self, users: Sequence[Output]) -> None:
        draft, keys, condition = self._draft(self._folder.recipe), users[0].keys, None
        if old := [one for one in users if _has_old_python(one)]:
            condition = "py >= 311" if self._selectors else 'match(python, ">=3.11")'
            condition += " or build_platform == target_platform" * all(one.variant.is_cross for one in old)
        if "requirements.build" in keys:
            draft.append_items(keys["requirements.build"], [("libclash", condition)], selectors=self._selectors)
            return
        if "requirements" in keys:
            at, heading = keys["requirements"], []
            column, outer = draft.inner_column(at), templates.selector_of(draft[at])
            if draft.key(at)[1] or any(draft[one].startswith(" " * column + "- ") for one in draft.block(at)):
                raise RecipeError(f"{draft.name}:{at}: give `requirements` a `build` section on lines of its own")
        else:
            outer = None
            if "output" in keys:
                at = max(draft.block(keys["output"], with_siblings=True), default=keys["output"])
                column = draft.key(keys["output"])[0] + 2
            else:
                later = (at for at, line in enumerate(draft.lines) if _AFTER_REQUIREMENTS.match(line))
                at, column = next(later, len(draft.lines)), 2
                while 0 < at < len(draft.lines) and draft[at].startswith("#"):
                    at -= 1
            heading = [" " * (column - 2) + "requirements:"]
        entry = editing.item(column + 2, "libclash", condition, outer, selectors=self._selectors)
        gap = [""] * (column == 2 and bool(heading) and at < len(draft.lines))
        draft.add(at, *heading, editing.selected(" " * column + "build:", outer), *entry, *gap)


def _prove(edited: Folder, before: Sequence[Output], targets: Sequence[Output]) -> list[Output]:
    """Return the outputs that must do without libclash."""

    def essence(output: Output) -> object:
        others = [(key, one.text) for key, lines in output.requirements.items() for one in lines]
        return output.name, [one for one in others if one[1] != "libclash"], [line.text for line in output.tests]

    advice = "Nothing was changed. Add the requirement and the check by hand, as docs/hook.md shows"
    try:
        after = reading.read(edited).outputs
    except RecipeError as error:
        raise RecipeError(f"the layout of {edited.recipe} cannot be edited safely ({error}). {advice}") from None
    wanted, excused = set(map(id, targets)), {one.name for one in before if _has_old_python(one)}
    changed = [new for old, new in zip(before, after, strict=False) if id(old) in wanted]
    unchecked = [one for one in changed if "libclash" not in one.needs("build")]
    if (
        list(map(essence, before)) != list(map(essence, after))
        or any(len(new.commands) < len(old.commands) for old, new in zip(before, after, strict=True))
        or not all(one.checks_itself for one in changed)
        or any(one.name not in excused for one in unchecked)
    ):
        raise RecipeError(f"the layout of {edited.recipe} cannot be edited safely for every variant. {advice}")
    return unchecked

"""`hook install`: the launcher as a build requirement, and the check as the last step of each build script."""

import contextlib
import difflib
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from libclash.commands.hook import coverage, hook_lines
from libclash.commands.hook.coverage import CheckState, JobCoverage
from libclash.commands.hook.hook_edits import Editor
from libclash.model.results import Location, Skipped
from libclash.packages.recipes import reading, variants
from libclash.packages.recipes.folder import Folder, RecipeError, locate
from libclash.packages.recipes.reading import Feedstock
from libclash.packages.recipes.recipe import RecipeOutput, RecipeScript
from libclash.support.errors import TargetError
from libclash.support.files import decode_text

_BY_HAND = "Nothing was changed. Add the requirement and the check by hand, as docs/hook.md shows"


@dataclass(frozen=True)
class HookPlan:
    folder: Folder
    changes: dict[str, bytes]
    """The new content of each file."""
    jobs: tuple[JobCoverage, ...]
    """As they will be after the changes."""
    unread: tuple[Skipped, ...]
    """The variants and scripts that could not be read, and so may lack the check."""
    early_exits: tuple[Location, ...]

    @property
    def is_complete(self) -> bool:
        return not self.unread and not any(job.unchecked for job in self.jobs)

    def diff(self) -> str:
        lines: list[str] = []
        for name, data in self.changes.items():
            before = self.folder.text(name).splitlines()
            lines += difflib.unified_diff(before, decode_text(data).splitlines(), f"a/{name}", f"b/{name}", lineterm="")
        return "".join(line + "\n" for line in lines)

    def remarks(self) -> list[str]:
        lines = [str(job) for job in self.jobs]
        lines += [f"Left out {item.what}: {item.why}" for item in self.unread]
        lines += [f"{place.file}:{place.line} can end the script before the check." for place in self.early_exits]
        if self.changes:
            lines.append(f"Now run `conda smithy rerender`. The build needs a channel with {hook_lines.REQUIREMENT}.")
        return lines

    def write(self) -> None:
        """Change every file or none."""
        try:
            _replace_all({(self.folder.root / name).resolve(): data for name, data in self.changes.items()})
        except OSError as error:
            raise TargetError(f"cannot write in {self.folder.root}: {error.strerror}. Nothing was changed") from error


def _replace_all(contents: dict[Path, bytes]) -> None:
    """Write each new file, and a copy of each old one, before any takes its place. From there on it only renames."""
    with contextlib.ExitStack() as scratch_folders:
        scratch = {}
        for path, data in contents.items():
            folder = tempfile.TemporaryDirectory(prefix=".libclash-", dir=path.parent)
            scratch[path] = Path(scratch_folders.enter_context(folder))
            shutil.copy2(path, scratch[path] / "old")
            (scratch[path] / "new").write_bytes(data)
            shutil.copymode(path, scratch[path] / "new")
        try:
            for path in contents:
                os.replace(scratch[path] / "new", path)
        except BaseException:
            for path in contents:
                if not (scratch[path] / "new").exists():
                    os.replace(scratch[path] / "old", path)
            raise


def plan(path: Path) -> HookPlan:
    """Work out the edits, and prove them by reading the edited recipe under every variant. Nothing is written."""
    feedstock = reading.read(locate(path))
    editor = _edit(feedstock, _outputs_to_check(feedstock))
    changes = editor.changes()
    edited = _proven(feedstock, changes) if changes else feedstock
    return HookPlan(
        feedstock.folder,
        changes,
        tuple(coverage.of_jobs(edited)),
        tuple(item for item in feedstock.skipped if item != variants.NOT_RENDERED),
        tuple(dict.fromkeys(editor.early_exits)),
    )


def _outputs_to_check(feedstock: Feedstock) -> list[RecipeOutput]:
    outputs = [output for output in feedstock.outputs if coverage.state_of(output).can_be_installed]
    if outputs:
        return outputs
    for output in feedstock.outputs:
        state = coverage.state_of(output)
        if state is not CheckState.NOT_NEEDED:
            raise RecipeError(f"the check cannot be installed: {output.name} {state.value}")
    recipe = feedstock.folder.recipe
    raise RecipeError(f"{recipe} has no build script that makes a package for a platform, so nothing to check")


def _edit(feedstock: Feedstock, outputs: Sequence[RecipeOutput]) -> Editor:
    editor = Editor(feedstock.folder, feedstock.outputs)
    users: dict[RecipeScript, list[RecipeOutput]] = {}
    for output in outputs:
        if output.script and not output.checks_itself:
            users.setdefault(output.script, []).append(output)
    for script in users:
        editor.add_check(script, users[script])
    with_requirement = {output.keys for output in outputs if coverage.has_requirement(output)}
    for keys in dict.fromkeys(output.keys for output in outputs):
        if keys not in with_requirement:
            editor.add_requirement(keys)
    return editor


def _proven(before: Feedstock, changes: dict[str, bytes]) -> Feedstock:
    """Return the edited feedstock, if the edits add the check and change nothing else."""
    recipe = before.folder.recipe
    try:
        after = reading.read(replace(before.folder, edits=changes))
    except RecipeError as error:
        raise RecipeError(f"the layout of {recipe} cannot be edited safely ({error}). {_BY_HAND}") from None
    if len(before.outputs) != len(after.outputs) or not all(map(_is_sound, before.outputs, after.outputs)):
        raise RecipeError(f"the layout of {recipe} cannot be edited safely for every variant. {_BY_HAND}")
    return after


def _is_sound(old: RecipeOutput, new: RecipeOutput) -> bool:
    if _essence(old) != _essence(new) or len(new.commands) < len(old.commands):
        return False
    return coverage.state_of(old) is not CheckState.ABSENT or coverage.state_of(new) is CheckState.RUNS


def _essence(output: RecipeOutput) -> object:
    """Return all that the edits must leave alone."""
    requirements = [
        (section, line.text)
        for section, lines in output.requirements.items()
        for line in lines
        if line.text != hook_lines.REQUIREMENT
    ]
    return output.name, requirements, [line.text for line in output.tests]

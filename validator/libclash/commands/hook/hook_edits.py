"""The edits that put the check into a recipe and its scripts."""

import re
from collections.abc import Sequence

from libclash.commands.hook import editing, hook_lines
from libclash.commands.hook.editing import Draft, ListItem
from libclash.model.results import Location
from libclash.packages.recipes import templates
from libclash.packages.recipes.folder import Folder, RecipeError
from libclash.packages.recipes.recipe import KeyLines, RecipeOutput, RecipeScript

_SUCCESSFUL_EXIT = re.compile(r"exit(\s+/b)?(\s+0)?\s*(#.*)?$", re.IGNORECASE)
_EXEC = re.compile(r"exec [^<>\d]")
_RUNS_A_SHELL = re.compile(r"\b(ba)?sh(\.exe)?\b|run_autotools", re.IGNORECASE)
_AFTER_REQUIREMENTS = re.compile(r"(tests?|app|outputs|about|extra)\s*:")


class Editor:
    def __init__(self, folder: Folder, outputs: Sequence[RecipeOutput]) -> None:
        self._folder = folder
        self._outputs = outputs
        self._selectors = not folder.is_v1
        self._drafts: dict[str, Draft] = {}
        self.early_exits: list[Location] = []
        """The commands that can end a script before its check."""

    def changes(self) -> dict[str, bytes]:
        """Return the new content of each file that differs."""
        drafts = {name: draft.data() for name, draft in sorted(self._drafts.items())}
        return {name: data for name, data in drafts.items() if data != self._folder.data(name)}

    def _draft(self, name: str) -> Draft:
        if name not in self._drafts:
            self._drafts[name] = Draft(name, self._folder.data(name))
        return self._drafts[name]

    def add_check(self, script: RecipeScript, users: Sequence[RecipeOutput]) -> None:
        if script.file:
            self._add_to_file(script.file, users)
            return
        items = []
        if not all(user.variant.uses_batch for user in users):
            items += [ListItem(line, "unix") for line in hook_lines.shell()]
        if any(user.variant.uses_batch for user in users):
            items += [ListItem(line, "win") for line in hook_lines.batch()]
        self._draft(self._folder.recipe).append_items(script.line, items, selectors=self._selectors)

    def _add_to_file(self, file: str, users: Sequence[RecipeOutput]) -> None:
        draft = self._draft(file)
        lines = self._check_for(file, users)
        # An exit that is not indented ends the script.
        exits = [at for at, line in enumerate(draft.lines, 1) if _SUCCESSFUL_EXIT.match(line)]
        if exits:
            draft.add(exits[0] - 1, *lines, "")
        elif draft.lines[-1].strip():
            draft.add(len(draft.lines), "", *lines)
        else:
            draft.add(len(draft.lines), *lines)
        for command in (command for user in users for command in user.commands):
            is_before_check = command.location.file == file and command.location.line not in exits
            if is_before_check and (_SUCCESSFUL_EXIT.match(command.text) or _EXEC.match(command.text)):
                self.early_exits.append(command.location)

    def _check_for(self, file: str, users: Sequence[RecipeOutput]) -> list[str]:
        names = sorted({user.name for user in users})
        # Another output may run this file too, and go on to mend what it installed.
        is_shared = any(_runs(output, file) for output in self._outputs if output.name not in names)
        only_for = names if is_shared else []
        if file.endswith(".bat"):
            keep_failure, *checks = hook_lines.batch(only_for)
            return [keep_failure, f"REM {hook_lines.PURPOSE}", *checks]
        return [f"# {hook_lines.PURPOSE}", *hook_lines.shell(only_for, not_on_windows=self._is_wrapped(users))]

    def _is_wrapped(self, users: Sequence[RecipeOutput]) -> bool:
        """Whether Windows may reach these outputs' shell script from a batch file, which has a check of its own."""
        if any(user.variant.uses_batch for user in users):
            return False
        names = {user.name for user in users}
        on_windows = (output for output in self._outputs if output.variant.uses_batch and output.name in names)
        return any(_RUNS_A_SHELL.search(command.text) for output in on_windows for command in output.commands)

    def add_requirement(self, keys: KeyLines) -> None:
        draft = self._draft(self._folder.recipe)
        if keys.build_requirements:
            draft.append_items(keys.build_requirements, [ListItem(hook_lines.REQUIREMENT)], selectors=self._selectors)
        elif keys.requirements:
            column = draft.inner_column(keys.requirements)
            if draft.key(keys.requirements).value or draft.has_item_at(column, draft.block(keys.requirements)):
                where = f"{draft.name}:{keys.requirements}"
                raise RecipeError(f"{where}: give `requirements` a `build` section on lines of its own")
            selector = templates.selector_of(draft[keys.requirements])
            draft.add(keys.requirements, *self._build_section(column, selector))
        elif keys.output:
            column = draft.key(keys.output).column
            end = max(draft.block(keys.output, with_siblings=True), default=keys.output)
            draft.add(end, " " * column + "requirements:", *self._build_section(column + 2))
        else:
            after = _place_for_requirements(draft)
            draft.add(after, "requirements:", *self._build_section(2))
            if after < len(draft.lines):
                draft.add(after, "")

    def _build_section(self, column: int, selector: str | None = None) -> list[str]:
        item = ListItem(hook_lines.REQUIREMENT).lines(column + 2, selector, selectors=self._selectors)
        return [editing.selected(" " * column + "build:", selector), *item]


def _runs(output: RecipeOutput, file: str) -> bool:
    return any(command.location.file == file for command in output.commands)


def _place_for_requirements(draft: Draft) -> int:
    """Return the line after which a top-level `requirements` belongs: above the next section and its comments."""
    later_sections = (index for index, line in enumerate(draft.lines) if _AFTER_REQUIREMENTS.match(line))
    after = next(later_sections, len(draft.lines))
    while 0 < after < len(draft.lines) and draft[after].startswith("#"):
        after -= 1
    return after

"""The lines that `hook install` writes into build scripts."""

import shlex
from collections.abc import Sequence

REQUIREMENT = "libclash-launcher"
"""It brings the `libclash` command and no Python, so the recipe's own Python and PATH stay as they are."""
PURPOSE = "Stop if the package would not load, or bundles a library that clashes with the environment's."
# The recipe folder holds the settings.
SHELL = '(cd "$RECIPE_DIR" && libclash check --building --platform "$target_platform") || exit 1'
BATCH = '(cd /d "%RECIPE_DIR%" && call libclash check --building --platform "%target_platform%") || exit 1'
KEEP_BATCH_FAILURE = "if errorlevel 1 exit 1"
"""A batch file goes on after a failure, so the check's success would hide that of the command before it."""


def shell(only_for: Sequence[str] = (), *, not_on_windows: bool = False) -> list[str]:
    """`only_for` names the packages to check, in a script that other outputs run too."""
    command = SHELL
    if not_on_windows:
        command = f'[[ "$target_platform" == win-* ]] || {command}'
    if only_for:
        command = f'case "$PKG_NAME" in {"|".join(map(shlex.quote, only_for))}) {command} ;; esac'
    return [command]


def batch(only_for: Sequence[str] = ()) -> list[str]:
    guarded = [f'if "%PKG_NAME%"=="{name}" {BATCH}' for name in only_for]
    return [KEEP_BATCH_FAILURE, *(guarded or [BATCH])]

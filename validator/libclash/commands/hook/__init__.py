"""The rerender hook: hints from a recipe, and putting the check into its build scripts."""

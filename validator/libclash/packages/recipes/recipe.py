"""A rendered `meta.yaml` or `recipe.yaml` -> its outputs, in one shape for both formats."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from libclash.model import conda_specs
from libclash.model.results import Location, Skipped
from libclash.packages.recipes import documents, scripts, templates
from libclash.packages.recipes.documents import Text, YamlTable
from libclash.packages.recipes.folder import Folder, RecipeError
from libclash.packages.recipes.scripts import Line
from libclash.packages.recipes.variants import Variant

_SCRIPT_NAME = re.compile(r"[\w-][\w./-]*\.(sh|bat|py|ps1|nu|pl)")
CHECK_IN_SCRIPT = re.compile(r"\blibclash(\.exe)?\"?\s+(check|gate)\b.*--building")


@dataclass(frozen=True)
class RecipeScript:
    """Where a build script is written."""

    file: str | None
    """Its own file, or None when it is inside the recipe."""
    line: int = 0
    """The line of its key in the recipe."""
    is_shell: bool = True


@dataclass(frozen=True)
class KeyLines:
    """Where an output's keys are in the recipe file. None for one that it lacks."""

    output: int | None
    """Its first line. None for the top level."""
    requirements: int | None
    build_requirements: int | None


@dataclass(frozen=True)
class Linking:
    """What an output tells the builder about pins and links."""

    run_exports: tuple[str, ...]
    """A `pin_subpackage` stands as the name and its upper bound, such as `foo x.x`."""
    ignored_exports: tuple[str, ...]
    ignored_exporters: tuple[str, ...]
    allowed_libraries: tuple[str, ...]
    ignored_files: tuple[str, ...]


@dataclass(frozen=True)
class RecipeOutput:
    """One package of a recipe under one variant."""

    name: str
    variant: Variant
    location: Location
    noarch: bool
    repack: bool
    """It turns binary relocation off, as a recipe that repackages another's binaries does."""
    requirements: Mapping[str, tuple[Line, ...]]
    """By section: build, host, run and constraints."""
    sources: tuple[Line, ...]
    script: RecipeScript | None
    commands: tuple[Line, ...]
    environment: tuple[Line, ...]
    imports: tuple[Line, ...]
    tests: tuple[Line, ...]
    keys: KeyLines
    linking: Linking
    is_staging: bool
    """A step of recipe.yaml that makes files for other outputs, and no package."""

    def needs(self, *sections: str) -> dict[str, Line]:
        """Return the requirements in these sections, by package name."""
        return {package_of(line): line for section in sections for line in self.requirements[section]}

    @property
    def compiled(self) -> bool:
        return any(name.startswith(templates.COMPILER) for name in self.needs("build"))

    @property
    def checks_itself(self) -> bool:
        return any(CHECK_IN_SCRIPT.search(command.text) for command in self.commands)


def package_of(requirement: Line) -> str:
    return conda_specs.name_in(requirement.text)


def _linking(section: YamlTable, inherited_build: YamlTable) -> Linking:
    """meta.yaml has these keys under `build`, and recipe.yaml under `requirements` and `dynamic_linking`."""
    build = section.table("build")
    requirements = section.table("requirements")
    ignored = requirements.table("ignore_run_exports")
    dynamic = build.table("dynamic_linking") or inherited_build.table("dynamic_linking")
    exports = []
    for table in (section, build, requirements):
        by_kind = table.table("run_exports")
        exports += [*table.texts("run_exports"), *(text for kind in by_kind for text in by_kind.texts(kind))]
    return Linking(
        run_exports=tuple(map(str, exports)),
        ignored_exports=_first_words(*build.texts("ignore_run_exports"), *ignored.texts("by_name")),
        ignored_exporters=_first_words(*build.texts("ignore_run_exports_from"), *ignored.texts("from_package")),
        allowed_libraries=_first_words(*build.texts("missing_dso_whitelist"), *dynamic.texts("missing_dso_allowlist")),
        ignored_files=_first_words(*build.texts("overlinking_ignore_patterns")),
    )


def _first_words(*texts: Text) -> tuple[str, ...]:
    return tuple(text.strip().partition(" ")[0] for text in texts)


def _is_repack(build: YamlTable) -> bool:
    return any(table.word("binary_relocation").lower() == "false" for table in (build, build.table("dynamic_linking")))


class OutputReader:
    """Reads the outputs of one variant."""

    def __init__(self, folder: Folder, variant: Variant, skipped: list[Skipped]) -> None:
        self._folder = folder
        self._variant = variant
        self._skipped = skipped
        self._suffix = ".bat" if variant.uses_batch else ".sh"

    def outputs(self, document: YamlTable) -> Iterator[RecipeOutput]:
        if not document.keys() & {"package", "outputs", "recipe"}:
            raise RecipeError(f"{self._folder.recipe} has neither a `package` nor an `outputs` section")
        if documents.is_true(document.table("build").word("skip")):
            return
        sections = [*document.tables("cache"), *document.tables("outputs")]
        if not (self._folder.is_v1 and sections):  # In meta.yaml, the top level is built before the outputs.
            sections.insert(0, document)
        for section in sections:
            if section and not documents.is_true(section.table("build").word("skip")):
                yield self._output(section, document)

    def _output(self, section: YamlTable, top: YamlTable) -> RecipeOutput:
        named = section.table("package") or section.table("staging") or section
        name = named.word("name") or top.table("recipe").word("name") or "the recipe"
        build = section.table("build")
        inherited_build = top.table("build") if self._folder.is_v1 else YamlTable()
        requirements = self._requirements(section)
        compiled = any(line.text.startswith(templates.COMPILER) for line in requirements["build"])
        holder = next((table for table in (section, build, inherited_build) if table.get("script")), YamlTable())
        script, lines = self._build_script(holder, by_default=section is top or (self._folder.is_v1 and compiled))
        commands = self._commands(lines, name, script)
        tests = [*section.tables("test"), *section.tables("tests")]
        sources = [*top.tables("source"), *section.tables("source")]
        return RecipeOutput(
            name=name,
            variant=self._variant,
            location=Location(self._folder.recipe, named.lines.get("name", 1)),
            noarch=bool(build.word("noarch") or inherited_build.word("noarch")),
            repack=_is_repack(build) or _is_repack(top.table("build")),
            requirements=requirements,
            sources=self._lines(url for source in sources for url in source.texts("url")),
            script=script,
            commands=commands,
            environment=(*self._script_environment(build, holder), *self._activation(commands, name)),
            imports=self._lines(text for test in tests for text in (test.table("python") or test).texts("imports")),
            tests=tuple(self._tests(tests, name, is_top=section is top)),
            keys=KeyLines(
                output=None if section is top else min(section.lines.values()),
                requirements=section.lines.get("requirements"),
                build_requirements=section.table("requirements").lines.get("build"),
            ),
            linking=_linking(section, inherited_build),
            is_staging="staging" in section or section is top.get("cache"),
        )

    def _requirements(self, section: YamlTable) -> dict[str, tuple[Line, ...]]:
        wanted = section.table("requirements")
        requirements = {key: self._lines(wanted.texts(key)) for key in ("build", "host", "run")}
        requirements["run"] += self._lines(section.texts("requirements"))  # An output may give a plain list.
        requirements["constraints"] = self._lines([*wanted.texts("run_constrained"), *wanted.texts("run_constraints")])
        return requirements

    def _script_environment(self, build: YamlTable, holder: YamlTable) -> tuple[Line, ...]:
        env = holder.table("script").table("env")
        assignments = [Text(f"{key}={env[key]}").at([env.lines[key]]) for key in env]
        return self._lines([*build.texts("script_env"), *assignments])

    def _lines(self, texts: Iterable[Text]) -> tuple[Line, ...]:
        return tuple(
            Line(line, Location(self._folder.recipe, text.lines[min(index, len(text.lines) - 1)]))
            for text in texts
            for index, line in enumerate(text.split("\n"))
        )

    def _file(self, name: str) -> tuple[Line, ...]:
        try:
            return scripts.lines_of(self._folder, name)
        except RecipeError as error:
            self._skipped.append(Skipped(f"the script {name}", str(error)))
            return ()

    def _build_script(self, holder: YamlTable, *, by_default: bool) -> tuple[RecipeScript | None, tuple[Line, ...]]:
        script, lines = self._script(holder)
        if script or not by_default:
            return script, lines
        default = "bld.bat" if self._variant.uses_batch and not self._folder.is_v1 else f"build{self._suffix}"
        name = self._folder.beside_recipe(default)
        if not self._folder.has(name):
            return None, ()
        return RecipeScript(name), self._file(name)

    def _script(self, holder: YamlTable) -> tuple[RecipeScript | None, tuple[Line, ...]]:
        """Return the place and the lines of a table's `script`."""
        details = holder.table("script")
        owner = details or holder
        key = "content" if details else "script"
        texts = owner.texts(key)
        name = details.word("file")
        if len(texts) == 1 and _SCRIPT_NAME.fullmatch(texts[0]):
            # An output's own `script` always names a file. Elsewhere this may be a command in the source folder.
            is_file = "name" in holder or self._folder.has(self._folder.beside_recipe(texts[0]))
            name = str(texts[0]) if is_file else ""
        is_shell = details.word("interpreter") in ("", "bash", "cmd", "cmd.exe")
        if name:
            name = self._folder.beside_recipe(name if re.search(r"\.\w+$", name) else name + self._suffix)
            return RecipeScript(name, is_shell=is_shell and name.endswith((".sh", ".bat"))), self._file(name)
        if not texts:
            return None, ()
        return RecipeScript(None, owner.lines[key], is_shell), self._lines(texts)

    def _commands(self, lines: tuple[Line, ...], name: str, script: RecipeScript | None = None) -> tuple[Line, ...]:
        if script and not script.is_shell:
            return tuple(line for line in lines if not line.text.lstrip().startswith("#"))
        values = self._variant.values
        on_mac = values["build_platform"].startswith("osx")
        variables = {
            **values,
            "PKG_NAME": name,
            "OSTYPE": "darwin" if on_mac else "linux-gnu",
            "uname": "Darwin" if on_mac else "Linux",
            "CONDA_BUILD_CROSS_COMPILATION": "1" if self._variant.is_cross else "0",
        }
        if "python" in values:
            variables["PY_VER"] = ".".join(re.findall(r"\d+", values["python"])[:2])
        batch = script.file.endswith(".bat") if script and script.file else self._variant.uses_batch
        try:
            return tuple(scripts.commands(lines, self._folder, variables, batch=batch))
        except RecipeError as error:
            self._skipped.append(Skipped(f"a script of {name}", str(error)))
            return ()

    def _activation(self, commands: tuple[Line, ...], name: str) -> Iterator[Line]:
        """The recipe's activation scripts, if the build installs any."""
        if any("activate" in command.text for command in commands):
            for file in self._folder.names(self._folder.beside_recipe("."), f"**/*activate*{self._suffix}"):
                yield from self._commands(self._file(file), name)

    def _tests(self, tests: list[YamlTable], name: str, *, is_top: bool) -> Iterator[Line]:
        files = [f"run_test{self._suffix}", "run_test.py"] if is_top and not self._folder.is_v1 else []
        for test in tests:
            yield from self._commands(self._lines(test.texts("commands")), name)
            script, lines = self._script(test)
            yield from self._commands(lines, name, script)
            files += [*test.texts("files"), *test.table("files").texts("recipe")]
        for file in map(self._folder.beside_recipe, dict.fromkeys(files)):
            if file.endswith((self._suffix, ".py")) and self._folder.has(file):
                yield from self._commands(self._file(file), name, RecipeScript(file, is_shell=not file.endswith(".py")))

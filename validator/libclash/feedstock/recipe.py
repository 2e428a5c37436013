"""A rendered `meta.yaml` or `recipe.yaml` -> its outputs, in one shape for both formats."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from libclash.feedstock import documents, scripts, templates
from libclash.feedstock.documents import Table, Text
from libclash.feedstock.folder import Folder, RecipeError
from libclash.feedstock.scripts import Line
from libclash.feedstock.variants import Variant
from libclash.results import Location, Skipped

CHECK_IN_SCRIPT = re.compile(r"\blibclash(\.exe)?\"?\s+(check|gate)\b.*--building")


@dataclass(frozen=True)
class Script:
    """Where a build script is written."""

    file: str | None
    """Its own file, or None when it is inside the recipe."""
    line: int = 0
    """The line of its key in the recipe."""
    is_shell: bool = True


@dataclass(frozen=True)
class Output:
    """One package of a recipe under one variant."""

    name: str
    variant: Variant
    location: Location
    noarch: bool
    repack: bool
    requirements: Mapping[str, tuple[Line, ...]]
    """By section: build, host, run and constraints."""
    sources: tuple[Line, ...]
    script: Script | None
    commands: tuple[Line, ...]
    environment: tuple[Line, ...]
    imports: tuple[Line, ...]
    tests: tuple[Line, ...]
    keys: Mapping[str, int]
    """The recipe lines of `requirements` and `requirements.build`, and of `output` unless this is the top level."""

    def needs(self, *sections: str) -> dict[str, Line]:
        return {package_of(line): line for section in sections for line in self.requirements[section]}

    @property
    def compiled(self) -> bool:
        return any(name.startswith(templates.COMPILER) for name in self.needs("build"))

    @property
    def checks_itself(self) -> bool:
        return any(CHECK_IN_SCRIPT.search(command.text) for command in self.commands)


def package_of(requirement: Line) -> str:
    return re.split(r"[\s=<>!~\[]", requirement.text.rpartition("::")[2], maxsplit=1)[0].lower()


class Reader:
    """Reads the outputs of one variant."""

    def __init__(self, folder: Folder, variant: Variant, skipped: list[Skipped]) -> None:
        self._folder, self._variant, self._skipped = folder, variant, skipped
        self._suffix = ".bat" if variant.uses_batch else ".sh"

    def outputs(self, document: Table) -> Iterator[Output]:
        if not document.keys() & {"package", "outputs", "recipe"}:
            raise RecipeError(f"{self._folder.recipe} has neither a `package` nor an `outputs` section")
        if documents.is_true(document.table("build").word("skip")):
            return
        sections = [*document.tables("cache"), *document.tables("outputs")]
        for section in sections if self._folder.is_v1 and sections else [document, *sections]:
            if section and not documents.is_true(section.table("build").word("skip")):
                yield self._output(section, document)

    def _output(self, section: Table, top: Table) -> Output:
        named = section.table("package") or section.table("staging") or section
        name = named.word("name") or top.table("recipe").word("name") or "the recipe"
        build, wanted = section.table("build"), section.table("requirements")
        shared = top.table("build") if self._folder.is_v1 else Table()
        requirements = {key: self._lines(wanted.texts(key)) for key in ("build", "host", "run")}
        requirements["run"] += self._lines(section.texts("requirements"))
        requirements["constraints"] = self._lines([*wanted.texts("run_constrained"), *wanted.texts("run_constraints")])
        holder = next((one for one in (section, build, shared) if one.get("script")), Table())
        compiled = any(line.text.startswith(templates.COMPILER) for line in requirements["build"])
        script, lines = self._build_script(holder, by_default=section is top or (self._folder.is_v1 and compiled))
        env = holder.table("script").table("env")
        environment = [*build.texts("script_env"), *(Text(f"{key}={env[key]}").at([env.lines[key]]) for key in env)]
        linking = [one for outer in (build, top.table("build")) for one in (outer, outer.table("dynamic_linking"))]
        tests = [*section.tables("test"), *section.tables("tests")]
        keys = {"requirements": section.lines.get("requirements"), "requirements.build": wanted.lines.get("build")}
        keys["output"] = None if section is top else min(section.lines.values())
        sources = [*top.tables("source"), *section.tables("source")]
        commands = self._commands(lines, name, script)
        return Output(
            name,
            self._variant,
            Location(self._folder.recipe, named.lines.get("name", 1)),
            bool(build.word("noarch") or shared.word("noarch")),
            any(one.word("binary_relocation").lower() == "false" for one in linking),
            requirements,
            self._lines(url for source in sources for url in source.texts("url")),
            script,
            commands,
            (*self._lines(environment), *self._activation(commands, name)),
            self._lines(one for test in tests for one in (test.table("python") or test).texts("imports")),
            tuple(self._tests(tests, name, is_top=section is top)),
            {key: line for key, line in keys.items() if line},
        )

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

    def _build_script(self, holder: Table, *, by_default: bool) -> tuple[Script | None, tuple[Line, ...]]:
        script, lines = self._script(holder)
        if script or not by_default:
            return script, lines
        default = "bld.bat" if self._variant.uses_batch and not self._folder.is_v1 else f"build{self._suffix}"
        name = self._folder.beside_recipe(default)
        return (Script(name), self._file(name)) if self._folder.has(name) else (None, ())

    def _script(self, holder: Table) -> tuple[Script | None, tuple[Line, ...]]:
        details = holder.table("script")
        owner, key = (details, "content") if details else (holder, "script")
        texts, name = owner.texts(key), details.word("file")
        if len(texts) == 1 and re.fullmatch(r"[\w-][\w./-]*\.(sh|bat|py|ps1|nu|pl)", texts[0]):
            name = str(texts[0]) if self._folder.has(self._folder.beside_recipe(texts[0])) or "name" in holder else ""
        is_shell = details.word("interpreter") in ("", "bash", "cmd", "cmd.exe")
        if name:
            name = self._folder.beside_recipe(name if re.search(r"\.\w+$", name) else name + self._suffix)
            return Script(name, is_shell=is_shell and name.endswith((".sh", ".bat"))), self._file(name)
        return (Script(None, owner.lines[key], is_shell), self._lines(texts)) if texts else (None, ())

    def _commands(self, lines: tuple[Line, ...], name: str, script: Script | None = None) -> tuple[Line, ...]:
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

    def _tests(self, tests: list[Table], name: str, *, is_top: bool) -> Iterator[Line]:
        files = [f"run_test{self._suffix}", "run_test.py"] if is_top and not self._folder.is_v1 else []
        for test in tests:
            yield from self._commands(self._lines(test.texts("commands")), name)
            script, lines = self._script(test)
            yield from self._commands(lines, name, script)
            files += [*test.texts("files"), *test.table("files").texts("recipe")]
        for file in map(self._folder.beside_recipe, dict.fromkeys(files)):
            if file.endswith((self._suffix, ".py")) and self._folder.has(file):
                yield from self._commands(self._file(file), name, Script(file, is_shell=not file.endswith(".py")))

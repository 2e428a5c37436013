"""Jinja and selectors, in a sandbox. The builders' functions are stand-ins that read and run nothing."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jinja2
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.sandbox import SandboxedEnvironment
from packaging.specifiers import SpecifierSet

from libclash.packages.recipes import documents
from libclash.packages.recipes.documents import Node, Text, YamlTable
from libclash.packages.recipes.folder import RecipeError

Names = Mapping[str, Any]
_Numbered = tuple[int, str]
COMPILER = "compiler-for-"
_SELECTOR = re.compile(r"#[^\[\n]*\[([^\[\]]+)\][^()\[]*$|\s\[([^\[\]]+)\]$")
_ORIGIN = re.compile("\ue000(\\d+)\ue001")
_BARE_VERSION = re.compile(r"(^|,)\s*=?(\d[\d.]*?)(\.?\*)?\s*(?=,|$)")
_PLATFORM_WORDS = re.compile(r"(not |and |or |linux\w*|osx|win\w*|unix|py\w*| )+")
_SYSTEMS = ("linux", "osx", "win", "emscripten", "wasi")
_MACHINES = ("aarch64", "arm64", "ppc64le", "s390x", "riscv64", "armv7l", "wasm32")


class _Unknown(jinja2.ChainableUndefined):
    """What only the builder knows. It is false and empty, and stays so whatever is done to it."""

    def _same(self, *_: object, **__: object) -> "_Unknown":
        if self._undefined_exception is SecurityError:
            self._fail_with_undefined_error()
        return self

    def _no(self, _: object) -> bool:
        return False

    def __int__(self) -> int:  # type: ignore[override]
        return 0

    def __float__(self) -> float:  # type: ignore[override]
        return 0.0

    __call__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __mod__ = _same  # type: ignore[assignment]
    __lt__ = __le__ = __gt__ = __ge__ = _no  # type: ignore[assignment]


class _Origins(Extension):
    """Marks each stretch of literal text with its line in the template."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type == "data":
                lines = enumerate(token.value.split("\n"), token.lineno)
                yield Token(token.lineno, "data", "\n".join(f"\ue000{number}\ue001{line}" for number, line in lines))
            else:
                yield token


def _match(version: object, spec: str) -> bool:
    """rattler-build's `match`: whether a variant's value, such as `3.12.* *_cpython`, meets a conda spec."""
    number = re.match(r"\d+(\.\d+)*", str(version))
    if number is None:
        return False
    alternatives = (_BARE_VERSION.sub(r"\1==\2.*", alternative) for alternative in spec.split("|"))
    return any(number[0] in SpecifierSet(alternative) for alternative in alternatives)


def _pin_subpackage(name: str, min_pin: object = None, max_pin: object = "x", **options: object) -> str:
    """Return the name with the pattern of its upper bound. Only the builder knows the versions."""
    bound = "x.x.x.x" if options.get("exact") else options.get("upper_bound", max_pin)
    if not bound:
        return name
    return f"{name} {bound}" if str(bound).startswith("x") else f"{name} <{bound}"


def _sandbox(*extensions: Any, **syntax: Any) -> SandboxedEnvironment:
    sandbox = SandboxedEnvironment(undefined=_Unknown, extensions=["jinja2.ext.do", *extensions], **syntax)
    sandbox.globals.pop("lipsum")
    sandbox.globals.update(
        compiler=lambda language, **_: f"{COMPILER}{language}",
        stdlib=lambda language, **_: f"stdlib-for-{language}",
        **dict.fromkeys(("pin_compatible", "cdt"), lambda name, *_, **__: name),
        pin_subpackage=_pin_subpackage,
        match=_match,
        is_unix=lambda subdir: not str(subdir).startswith("win"),
        **{f"is_{name}": lambda subdir, name=name: str(subdir).startswith(name) for name in _SYSTEMS},
        **{kind.__name__: lambda value, kind=kind: kind(value) for kind in (int, float, str, bool, len, tuple, list)},
    )
    sandbox.filters.update(
        split=lambda text, separator=None: str(text).split(separator),
        version_to_buildstring=lambda text: "".join(str(text).split(".")[:2]),
        bool=bool,
    )
    return sandbox


_META = _sandbox(_Origins)
_V1 = _sandbox(variable_start_string="${{", comment_start_string="\ue002", block_start_string="\ue003")
_compiled_meta = functools.cache(_META.from_string)
_compiled_v1 = functools.cache(_V1.from_string)
_expression = functools.cache(functools.partial(_META.compile_expression, undefined_to_none=False))


def names_for(values: Mapping[str, str]) -> dict[str, Any]:
    """What templates see under a variant. The real environment is not among it."""
    subdir = values["target_platform"]
    system, _, machine = subdir.partition("-")
    names: dict[str, Any] = {word: word in (system, machine) for word in (*_SYSTEMS, *_MACHINES)}
    names |= {f"{word}{bits}": subdir == f"{word}-{bits}" for word in ("linux", "win") for bits in (32, 64)}
    names |= {"unix": system != "win", "x86": machine in ("32", "64"), "x86_64": machine == "64"}
    python = re.findall(r"\d+", values.get("python", "3.12"))[:2] or ["3", "12"]
    names |= {"py": int("".join(python)), "py3k": python[0] == "3", "py2k": python[0] == "2"}
    names |= {f"py{''.join(python)}": True, "PY_VER": ".".join(python), "CONDA_PY": "".join(python)}
    variables = ("PYTHON", "PREFIX", "BUILD_PREFIX", "SP_DIR", "SRC_DIR", "RECIPE_DIR", "SHLIB_EXT")
    names |= {name: f"${name}" for name in variables} | {"PKG_HASH": "0", "PKG_BUILDNUM": "0", "host_platform": subdir}
    environ = dict(values)
    env = {"get": lambda key, default="": environ.get(key, default), "exists": environ.__contains__}
    return names | environ | {"environ": environ, "os": {"environ": environ}, "env": _Namespace(**env)}


class _Namespace:
    def __init__(self, **members: object) -> None:
        self.__dict__.update(members)


def _typed(names: Names, *, numbers: bool) -> dict[str, Any]:
    """Selectors see a variant's `true` and `12` as a boolean and a number."""

    def convert(value: Any) -> Any:
        if isinstance(value, str) and value.lower() in ("true", "false"):
            return value.lower() == "true"
        return int(value) if numbers and isinstance(value, str) and value.isdecimal() else value

    return {key: convert(value) for key, value in names.items()}


def selector_of(line: str) -> str | None:
    """Return the condition in a line's `# [selector]`, if it has one."""
    if "[" not in line or line.lstrip().startswith("#"):
        return None
    found = _SELECTOR.search(line.rstrip())
    if found is None:
        return None
    in_comment, without_comment = found.groups()
    if in_comment:
        return in_comment
    # Old recipes leave out the `#`. Other brackets at the end of a line are YAML or shell.
    return without_comment if _PLATFORM_WORDS.fullmatch(without_comment) else None


def select(lines: Iterable[str], names: Names, file: str) -> Iterator[str]:
    """Blank the lines whose selector is false, and take the selector off the others."""
    typed = _typed(names, numbers=True)
    for number, line in enumerate(lines, 1):
        selector = selector_of(line)
        if selector is None:
            yield line
            continue
        try:
            chosen = _expression(selector)(typed)
        except Exception as error:
            raise RecipeError(f"{file}:{number}: cannot work out the selector [{selector}]: {error}") from None
        yield _SELECTOR.sub("", line.rstrip()).rstrip() if chosen else ""


def render_meta(source: str, names: Names, file: str) -> YamlTable:
    """Return a `meta.yaml` after its selectors and its Jinja."""
    selected = "\n".join(select(source.split("\n"), names, file))
    try:
        rendered = _compiled_meta(selected).render(names)
    except Exception as error:  # A template can raise anything.
        line = f":{error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise RecipeError(f"{file}{line} cannot be rendered: {str(error) or type(error).__name__}") from None
    lines = tuple(_with_origins(rendered))
    try:
        return _parse_by_section(lines, file)
    except RecipeError:  # An alias may refer to another section.
        return _parse(lines, file)


def _with_origins(rendered: str) -> Iterator[_Numbered]:
    """The lines that hold something, each with the template line that its first character came from."""
    current = 1
    for line in rendered.split("\n"):
        parts = _ORIGIN.split(line)
        texts = parts[::2]
        marks = parts[1::2]
        start = None
        for text, mark in zip(texts, [*marks, None], strict=True):
            if start is None and text.strip():
                start = current
            current = int(mark or current)
        plain = "".join(texts)
        if start and not plain.lstrip().startswith("#"):
            yield start, plain


@functools.lru_cache(maxsize=512)
def _parse(lines: tuple[_Numbered, ...], file: str) -> YamlTable:
    return documents.parse("\n".join(text for _, text in lines), file, [origin for origin, _ in lines])


def _parse_by_section(lines: Iterable[_Numbered], file: str) -> YamlTable:
    """Parsing is the slow step, and most sections and outputs are the same under many variants."""
    whole = YamlTable()
    for section in _sections(lines):
        part = _parse(tuple(section), file)
        for key, value in part.items():
            if key == "outputs":
                value = [whole.get(key, []), value]
            whole.put(key, value, part.lines[key])
    return whole


def _sections(lines: Iterable[_Numbered]) -> list[list[_Numbered]]:
    """Return the lines of each top-level key. Each output gets a section of its own, under a copy of `outputs:`."""
    sections: list[list[_Numbered]] = []
    for number, text in lines:
        if not sections or text[0].isalpha():
            sections.append([])
        elif _starts_another_output(text, sections[-1]):
            heading = sections[-1][0]
            sections.append([heading])
        sections[-1].append((number, text))
    return sections


def _starts_another_output(text: str, section: list[_Numbered]) -> bool:
    if len(section) < 2:
        return False
    (_, heading), (_, first_item) = section[:2]
    dash = re.match(" *- ", first_item)
    return heading.rstrip() == "outputs:" and dash is not None and text.startswith(dash[0])


def render_v1(document: YamlTable, given: Names, file: str) -> YamlTable:
    """Return a `recipe.yaml` with its expressions evaluated and its `if` entries settled."""
    names = _typed(given, numbers=False)

    def evaluate(text: Text, *, bare: bool = False) -> Any:
        """`bare` is for a condition, which is an expression without the braces."""
        whole = re.fullmatch(r"\$\{\{((?:(?!\}\}).)*)\}\}", text.strip(), re.DOTALL)
        try:
            if whole or (bare and "${{" not in text):
                return _expression(whole[1] if whole else str(text))(names)
            return _compiled_v1(str(text)).render(names) if "${{" in text else str(text)
        except Exception as error:  # A template can raise anything.
            raise RecipeError(f"{file}:{text.lines[0]} cannot be rendered: {error}") from None

    def convert(node: Node) -> Node:
        if isinstance(node, Text):
            value = evaluate(node)
            items = value if isinstance(value, list) else [value]
            texts: list[Node] = [Text(item).at(node.lines) for item in items]
            return texts if isinstance(value, list) else texts[0]
        if isinstance(node, list):
            return documents.listed([convert(item) for item in node])
        test = node.get("if")
        if isinstance(test, Text):
            branch = "then" if evaluate(test, bare=True) else "else"
            return convert(node.get(branch, []))
        table = YamlTable()
        for key in node.keys() - {"context", "about", "extra"}:
            table.put(key, convert(node[key]), node.lines[key])
        if "skip" in table:
            skipped = any(evaluate(condition, bare=True) for condition in table.texts("skip"))
            table["skip"] = Text(skipped).at([node.lines["skip"]])
        return table

    for key, value in document.table("context").items():
        result = evaluate(value) if isinstance(value, Text) else convert(value)
        is_bare_number = isinstance(value, Text) and re.fullmatch(r"0|-?[1-9]\d{0,8}", value) and not value.quoted
        if is_bare_number:
            result = int(str(result))
        names |= _typed({key: result}, numbers=False)
    rendered = convert(document)
    return rendered if isinstance(rendered, YamlTable) else YamlTable()

"""YAML as strings, lists and tables that remember their lines. No tag is ever constructed."""

from collections.abc import Sequence
from typing import TypeAlias

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode
from ruamel.yaml.nodes import Node as YamlNode

from libclash.packages.recipes.folder import RecipeError

_MOST_NODES = 200_000


class Text(str):
    """A YAML scalar."""

    lines: Sequence[int]
    """The line in the file of each line of the text."""
    quoted: bool

    def at(self, lines: Sequence[int], *, quoted: bool = False) -> "Text":
        self.lines = lines
        self.quoted = quoted
        return self


class YamlTable(dict[str, "Node"]):
    """A YAML mapping. Its getters give an empty value for a key that is absent or holds something else."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}

    def put(self, key: str, value: "Node", line: int) -> None:
        self[key] = value
        self.lines[key] = line

    def table(self, key: str) -> "YamlTable":
        value = self.get(key)
        return value if isinstance(value, YamlTable) else YamlTable()

    def tables(self, key: str) -> list["YamlTable"]:
        return [item for item in listed(self.get(key)) if isinstance(item, YamlTable)]

    def texts(self, key: str) -> list[Text]:
        return [item for item in listed(self.get(key)) if isinstance(item, Text) and item]

    def word(self, key: str) -> str:
        return next((str(text) for text in self.texts(key)), "")


Node: TypeAlias = Text | YamlTable | list["Node"]


def listed(node: Node | None) -> list[Node]:
    """Return a node as a flat list: a single value stands for a list of one."""
    if isinstance(node, list):
        return [leaf for item in node for leaf in listed(item)]
    return [] if node is None else [node]


def is_true(word: str) -> bool:
    return word.lower() in ("true", "yes", "on")


def parse(text: str, name: str, origins: Sequence[int] = ()) -> YamlTable:
    """`origins` gives the line in the file of each line of `text`, where a template lies between them."""
    budget = iter(range(_MOST_NODES))

    def origin(index: int) -> int:
        return origins[min(index, len(origins) - 1)] if origins else index + 1

    def convert(node: YamlNode) -> Node:
        if next(budget, None) is None:
            raise RecipeError(f"{name} expands to more than {_MOST_NODES} values")
        if isinstance(node, SequenceNode):
            return [convert(item) for item in node.value]
        if not isinstance(node, MappingNode):
            style = getattr(node, "style", None)
            first = node.start_mark.line
            if style in ("|", ">"):
                first += 1
            lines = [origin(first + index) for index in range(node.value.count("\n") + 1)]
            return Text(node.value).at(lines, quoted=bool(style))
        table = YamlTable()
        for key, value in node.value:
            if key.value == "<<":
                for base in (item for item in listed(convert(value)) if isinstance(item, YamlTable)):
                    for inherited in base.keys() - table.keys():
                        table.put(inherited, base[inherited], base.lines[inherited])
            elif isinstance(key.value, str):
                table.put(key.value, convert(value), origin(key.start_mark.line))
        return table

    try:
        root = YAML(typ="base").compose(text)
        document = YamlTable() if root is None else convert(root)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{name}:{origin(mark.line)}" if mark else name
        raise RecipeError(f"{where} is not valid YAML: {getattr(error, 'problem', error)}") from None
    except RecursionError:
        raise RecipeError(f"{name} is nested too deeply") from None
    if not isinstance(document, YamlTable):
        raise RecipeError(f"{name} is not a YAML mapping")
    return document

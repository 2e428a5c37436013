"""Line edits that keep a file's comments, layout, encoding and line endings."""

import codecs
import re
from typing import NamedTuple

from libclash.packages.recipes import templates
from libclash.packages.recipes.folder import RecipeError

_KEY = re.compile(r"""(\s*(?:- +)*)(["']?[\w-]+["']?\s*:)(.*)""")
_COMMENT = re.compile(r"(?:^|\s+)#.*")
_OPENS = re.compile(r"\{%-?\s*(?:if|for)\b")
_CONTINUES = re.compile(r"\{%-?\s*el")
_CLOSES = re.compile(r"\{%-?\s*end(?:if|for)\b")


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def selected(text: str, selector: str | None, outer: str | None = None) -> str:
    """Return a line of meta.yaml with a selector that holds where both of these do."""
    wanted = list(filter(None, dict.fromkeys((selector, outer))))
    if not wanted:
        return text
    if len(wanted) > 1:
        wanted = [f"({condition})" if " or " in condition else condition for condition in wanted]
    return f"{text}  # [{' and '.join(wanted)}]"


class ListItem(NamedTuple):
    text: str
    condition: str | None = None

    def lines(self, column: int, outer: str | None = None, *, selectors: bool) -> list[str]:
        """Return the item as meta.yaml writes it, with `selectors`, or else as recipe.yaml does."""
        pad = " " * column
        if selectors or not self.condition:
            return [selected(f"{pad}- {self.text}", self.condition, outer)]
        return [f"{pad}- if: {self.condition}", f"{pad}  then: {self.text}"]


class YamlKey(NamedTuple):
    column: int
    value: str
    """What stands beside it on its line, without any comment."""


class Draft:
    """A file that is being edited. Lines are numbered from 1, as they were before any edit."""

    def __init__(self, name: str, data: bytes) -> None:
        if b"\0" in data:
            raise RecipeError(f"{name} is not UTF-8, so the builder cannot read it either")
        self.name = name
        self._mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        raw = [line.decode("utf-8", "surrogateescape") for line in data.removeprefix(self._mark).splitlines(True)]
        self.lines = [line.rstrip("\r\n") for line in raw]
        self._endings = [line[len(bare) :] for line, bare in zip(raw, self.lines, strict=True)]
        self._replaced: dict[int, str] = {}
        self._added: dict[int, list[str]] = {}

    def __getitem__(self, number: int) -> str:
        return self._replaced.get(number, self.lines[number - 1])

    def __setitem__(self, number: int, text: str) -> None:
        self._replaced[number] = text

    def add(self, after: int, *lines: str) -> None:
        self._added.setdefault(after, []).extend(lines)

    def data(self) -> bytes:
        usual = next(filter(None, self._endings), "\n")
        parts = [line + usual for line in self._added.get(0, ())]
        for number, ending in enumerate(self._endings, 1):
            added = self._added.get(number, ())
            if added and not ending:
                ending = usual
            parts += [self[number], ending, *(line + usual for line in added)]
        return self._mark + "".join(parts).encode("utf-8", "surrogateescape")

    def key(self, number: int) -> YamlKey:
        found = _KEY.fullmatch(self.lines[number - 1])
        if found is None:
            raise RecipeError(f"{self.name}:{number} is not a plain YAML key")
        return YamlKey(len(found[1]), _COMMENT.sub("", found[3]).strip())

    def block(self, number: int, *, with_siblings: bool = False) -> list[int]:
        """Return the lines of a key's value below it, up to the end of any Jinja block that starts among them."""
        column = self.key(number).column
        inside = []
        depth = 0
        for at, line in enumerate(self.lines[number:], number + 1):
            text = line.strip()
            if text.startswith("{%"):
                change = len(_OPENS.findall(text)) - len(_CLOSES.findall(text))
                leaves_outer_block = depth + change < 0 or (depth == 0 and _CONTINUES.match(text))
                if leaves_outer_block:
                    break
                depth += change
                if change < 0 and depth == 0:
                    inside.append(at)
            elif text and not text.startswith(("#", "{#")):
                beside = indent_of(line) == column and (with_siblings or text.startswith("- "))
                if indent_of(line) <= column and not beside:
                    break
                inside.append(at)
        return inside

    def inner_column(self, number: int) -> int:
        """Return the column at which the lines below a key start."""
        for at in self.block(number):
            if not self.lines[at - 1].strip().startswith("{"):
                return indent_of(self.lines[at - 1])
        return self.key(number).column + 2

    def has_item_at(self, column: int, numbers: list[int]) -> bool:
        return any(self[at].startswith(" " * column + "- ") for at in numbers)

    def append_items(self, number: int, items: list[ListItem], *, selectors: bool) -> None:
        """Add items to the list under a key. A single value becomes the list's first item."""
        key = self.key(number)
        if key.value.startswith(("&", "*", "!", "[")) or re.match(r"\{(?![{%])", key.value):
            raise RecipeError(f"{self.name}:{number} is written in flow style or with an anchor")
        outer = templates.selector_of(self[number]) if selectors else None
        below = self.block(number)
        if key.value:
            dash = key.column if below else key.column + 2
            head, _, rest = self[number].partition(":")
            self[number] = selected(f"{head}:", outer)
            self.add(number, f"{' ' * dash}- {rest.strip()}")
        else:
            dash = self.inner_column(number)
            first = next((at for at in below if not self[at].strip().startswith("{%")), None)
            if first and not self.has_item_at(dash, below):
                dash = key.column
                self[first] = f"{' ' * dash}- {self[first].strip()}"
        for item in items:
            self.add(max(below, default=number), *item.lines(dash, outer, selectors=selectors))

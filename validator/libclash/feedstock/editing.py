"""Line edits that keep a file's comments, layout, encoding and line endings."""

import codecs
import re

from libclash.feedstock import templates
from libclash.feedstock.folder import RecipeError

_KEY = re.compile(r"""(\s*(?:- +)*)(["']?[\w-]+["']?\s*:)(.*)""")
_COMMENT = re.compile(r"(?:^|\s+)#.*")
_OPENS, _CLOSES = re.compile(r"\{%-?\s*(?:if|for)\b"), re.compile(r"\{%-?\s*end(?:if|for)\b")


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def selected(text: str, *selectors: str | None) -> str:
    wanted = [one for one in dict.fromkeys(selectors) if one]
    condition = " and ".join(f"({one})" if " or " in one and len(wanted) > 1 else one for one in wanted)
    return f"{text}  # [{condition}]" if wanted else text


class Draft:
    """Lines are numbered from 1, as they were before any edit."""

    def __init__(self, name: str, data: bytes) -> None:
        if b"\0" in data:
            raise RecipeError(f"{name} is not UTF-8, so the builder cannot read it either")
        self.name, self._mark = name, codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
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
            parts += [self[number], ending or (usual if added else ""), *(line + usual for line in added)]
        return self._mark + "".join(parts).encode("utf-8", "surrogateescape")

    def key(self, number: int) -> tuple[int, str]:
        """The column of the YAML key on this line, and the value beside it."""
        if not (found := _KEY.fullmatch(self.lines[number - 1])):
            raise RecipeError(f"{self.name}:{number} is not a plain YAML key")
        return len(found[1]), _COMMENT.sub("", found[3]).strip()

    def block(self, number: int, *, with_siblings: bool = False) -> list[int]:
        """The lines of a key's value below it, up to the end of any Jinja block that starts among them."""
        column, _ = self.key(number)
        inside, depth = [], 0
        for at, line in enumerate(self.lines[number:], number + 1):
            text = line.strip()
            if text.startswith("{%"):
                change = len(_OPENS.findall(text)) - len(_CLOSES.findall(text))
                if depth + change < 0 or (not depth and re.match(r"\{%-?\s*el", text)):
                    break
                depth += change
                inside += [at] if change < 0 and not depth else []
            elif text and not text.startswith(("#", "{#")):
                beside = indent_of(line) == column and (with_siblings or text.startswith("- "))
                if indent_of(line) <= column and not beside:
                    break
                inside.append(at)
        return inside

    def inner_column(self, number: int) -> int:
        lines = (self.lines[at - 1] for at in self.block(number))
        return next((indent_of(line) for line in lines if not line.strip().startswith("{")), self.key(number)[0] + 2)

    def append_items(self, number: int, items: list[tuple[str, str | None]], *, selectors: bool) -> None:
        """Add (text, condition) items to the list under a key. A single value becomes the list's first item."""
        column, value = self.key(number)
        below, line = self.block(number), self[number]
        outer = templates.selector_of(line) if selectors else None
        if value.startswith(("&", "*", "!", "[")) or re.match(r"\{(?![{%])", value):
            raise RecipeError(f"{self.name}:{number} is written in flow style or with an anchor")
        if value:
            dash = column if below else column + 2
            head, _, rest = line.partition(":")
            self[number] = selected(f"{head}:", outer)
            self.add(number, f"{' ' * dash}- {rest.strip()}")
        else:
            dash = self.inner_column(number)
            first = next((at for at in below if not self[at].strip().startswith("{%")), None)
            if first and not any(self[at].startswith(" " * dash + "- ") for at in below):
                self[first], dash = f"{' ' * column}- {self[first].strip()}", column
        for text, condition in items:
            self.add(max(below, default=number), *item(dash, text, condition, outer, selectors=selectors))


def item(column: int, text: str, condition: str | None, outer: str | None = None, *, selectors: bool) -> list[str]:
    pad = " " * column
    if selectors or not condition:
        return [selected(f"{pad}- {text}", condition, outer)]
    return [f"{pad}- if: {condition}", f"{pad}  then: {text}"]

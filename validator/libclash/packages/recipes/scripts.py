"""The commands of a shell or batch script that can run under one variant. The script is only read."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from libclash.model.results import Location
from libclash.packages.recipes import conditions
from libclash.packages.recipes.conditions import Truth, Variables
from libclash.packages.recipes.folder import Folder

_SHELL_PIECE = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|(?<=\S)#|[^;#])+|;;|#.*""")
_HEREDOC = re.compile(r"""(?<!<)<<-?\s*['"\\]?([A-Za-z_]\w*)""")
_INCLUDED = re.compile(
    r"""(?:^|&&\s*)(?:\w+=\S*\s+)*(?:(?:source|\.|bash|sh|call|exec)\s+(?:-\w+\s+)*)?"""
    r""""?[$%]\{?RECIPE_DIR[}%]?"?[/\\]+([\w./\\-]+\.(?:sh|bat))""",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Line:
    text: str
    location: Location


@dataclass
class _Branches:
    """An open `if` or `case`."""

    subject: str | None = None
    """The word after `case`. None for an `if`."""
    current: Truth = True
    """Whether the branch that is being read runs."""
    earlier: list[Truth] = field(default_factory=list)

    def enter(self, truth: Truth) -> "_Branches":
        self.current = conditions.every([truth, conditions.negate(conditions.some(self.earlier))])
        self.earlier.append(truth)
        return self


def lines_of(folder: Folder, name: str) -> tuple[Line, ...]:
    return _numbered(folder.text(name), name)


@functools.cache
def _numbered(text: str, name: str) -> tuple[Line, ...]:
    return tuple(Line(line, Location(name, number)) for number, line in enumerate(text.split("\n"), 1))


def commands(
    lines: Sequence[Line], folder: Folder, variables: Variables, *, batch: bool, within: tuple[str, ...] = ()
) -> Iterator[Line]:
    """Leave out comments and the branches that the variables rule out, and follow calls to the recipe's scripts."""
    walk = _batch if batch else _shell
    for command in walk(_joined(lines, "^" if batch else "\\"), dict(variables)):
        yield command
        included = _INCLUDED.search(command.text)
        if included:
            name = folder.beside_recipe(included[1])
            callers = (*within, command.location.file)
            if name not in callers and folder.has(name):
                yield from commands(lines_of(folder, name), folder, variables, batch=batch, within=callers)


def _joined(lines: Iterable[Line], continuation: str) -> Iterator[Line]:
    """Yield each command that is continued over several lines as one Line."""
    held: list[Line] = []
    for line in lines:
        held.append(line)
        if not line.text.rstrip().endswith(continuation) or held[0].text.lstrip().startswith(("#", "::")):
            yield Line(" ".join(part.text.strip().removesuffix(continuation) for part in held), held[0].location)
            held = []


def _can_run(stack: list[_Branches]) -> bool:
    return all(branches.current is not False for branches in stack)


def _shell(lines: Iterable[Line], variables: dict[str, str]) -> Iterator[Line]:
    stack: list[_Branches] = []
    heredoc_end = None
    for line in lines:
        if heredoc_end:
            if line.text == heredoc_end:
                heredoc_end = None
            elif _can_run(stack) and not line.text.startswith("#"):
                yield line
            continue
        for piece in _SHELL_PIECE.findall(line.text):
            if piece.startswith("#"):
                continue
            command = _follow(piece.strip(), stack, variables)
            heredoc = _HEREDOC.search(command)
            if heredoc:
                heredoc_end = heredoc[1]
            if command and _can_run(stack):
                assignment = re.match(r"(?:export\s+)?(\w+)=", command)
                if assignment:
                    variables.pop(assignment[1], None)  # Its value is no longer the variant's.
                yield Line(command, line.location)


def _follow(piece: str, stack: list[_Branches], variables: Variables) -> str:
    """Apply the piece's keywords to the open branches, and return the command that is left."""
    word, rest = (*piece.split(None, 1), "", "")[:2]
    case_head = re.match(r"(.+?)\s+in\b(.*)", rest) if word == "case" else None
    if word == "if":
        stack.append(_Branches().enter(conditions.shell(rest, variables)))
    elif case_head:
        stack.append(_Branches(case_head[1], current=None))
        return _follow(case_head[2].strip(), stack, variables)
    elif word in ("then", "do"):
        return _follow(rest, stack, variables)
    elif stack and word == "elif":
        stack[-1].enter(conditions.shell(rest, variables))
    elif stack and word == "else":
        stack[-1].enter(True)
        return _follow(rest, stack, variables)
    elif stack and word in ("fi", "esac"):
        stack.pop()
    elif piece != ";;":
        return _behind_its_guard(piece, stack, variables)
    return ""


def _behind_its_guard(piece: str, stack: list[_Branches], variables: Variables) -> str:
    """Return the command of `PATTERN) command` or `[ test ] && command`, or nothing if the test rules it out."""
    subject = stack[-1].subject if stack else None
    branch = re.match(r"\(?([^()=$]+)\)(.*)", piece)
    if subject and branch:
        stack[-1].enter(conditions.case(subject, branch[1], variables))
        return _follow(branch[2].strip(), stack, variables)
    guarded = re.match(r"(\[.*\])\s*(&&|\|\|)\s*(.+)", piece)
    if guarded is None:
        return piece
    test, operator, command = guarded.groups()
    ends_the_line = operator == "||"
    return "" if conditions.shell(test, variables) is ends_the_line else command


def _batch(lines: Iterable[Line], variables: Variables) -> Iterator[Line]:
    stack: list[_Branches] = []
    for line in lines:
        text = line.text.lstrip("@")
        if not text or re.match(r"::|rem\b", text, re.IGNORECASE):
            continue
        test = re.match(r"(?:\)\s*else\s+)?if\s+(.*)", text, re.IGNORECASE)
        truth = conditions.batch(test[1], variables) if test else True
        if text.startswith(")") and stack:
            if text.endswith("("):
                stack[-1].enter(truth)
            else:
                stack.pop()
        elif text.endswith("("):
            stack.append(_Branches().enter(truth))
        elif truth is not False and _can_run(stack):
            yield Line(text, line.location)

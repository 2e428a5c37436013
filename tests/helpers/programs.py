"""Seeded Python modules whose imports depend on flags, containers, calls and errors.

A module imports the empty modules `m0`, `m1` and so on. `coin()` is true or false as the run's seed has it, so the
evaluator cannot know. `bad` is a module that raises ImportError.
"""

import random
import textwrap

MODULES = 12
HEAD = """import contextlib, importlib, os, sys, warnings
from coins import coin, risky, swallow, spoil
from other import ON, OFF, pick
a, b, c = 0, 1, "x"
items, table = [1], {"k": 1}
alias = items
class Holder:
    def __init__(self): self.value = 0
    def bump(self): self.value = self.value + 1
holder = Holder()
def set_a(value):
    global a
    a = value
def grow(value): items.append(value)
def read_b(): return b
def numbers():
    yield 0
    if coin(): yield 1
"""
OTHER = "ON = True\nOFF = False\ndef pick(x):\n    return 1 if x else 0\n"


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = 0

    def choose(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def name(self):
        self.names += 1
        return f"n{self.names}"

    def number(self):
        return self.choose(
            "0", "1", "2", "a", "b", "len(items)", "table.get('k', 0)", "holder.value", "read_b()", "pick(a)"
        )

    def test(self):
        return self.choose(
            *("coin()", "coin()", "ON", "OFF", "a", "not b", "items", "'j' in table", "c == 'x'", "c is None"),
            *("sys.platform == 'linux'", "sys.version_info >= (3, 11, 2)", "os.path.exists('/')", "any(items)"),
            lambda: f"{self.number()} {self.choose('==', '<', '>=')} {self.number()}",
            lambda: f"{self.number()} in items",
            lambda: f"({self.test()} {self.choose('and', 'or')} {self.test()})",
        )

    def simple(self):
        module = f"m{self.random.randrange(MODULES)}"
        return self.choose(
            *[f"import {module}"] * 8,
            *(f"importlib.import_module('{module}')", "import absent", "import bad", "risky()", "raise ValueError"),
            *("items.clear()", "alias.append(2)", "items.reverse()", "spoil(items)", "spoil(table)", "holder.bump()"),
            *("table.update(j=1)", "table.pop('j', 0)", "alias += [0]", "c = None", "c = 'x' if coin() else 'y'"),
            lambda: f"{self.choose('a', 'b', 'holder.value', 'table[chr(107)]')} = {self.number()}",
            lambda: f"{self.choose('set_a', 'grow')}({self.number()})",
            lambda: f"items = [x for x in items if {self.test()}]",
            lambda: f"{self.test()} and importlib.import_module('{module}')",
            lambda: f"importlib.import_module('m0' if {self.test()} else '{module}')",
        )

    def block(self, depth, exits=()):
        lines = [self.statement(depth, exits) for _ in range(self.random.randint(1, 3))]
        return textwrap.indent("\n".join(lines), "    ")

    def statement(self, depth, exits=()):
        if not depth or self.random.random() < 0.45:
            return (
                f"if {self.test()}: {self.random.choice(exits)}"
                if exits and self.random.random() < 0.2
                else self.simple()
            )

        def block(more=()):
            return self.block(depth - 1, (*exits, *more))

        def loop():
            return block(("break", "continue"))

        name = self.name()
        caught = self.choose("ImportError", "ValueError", "Exception", "(KeyError, ImportError)")
        manager = self.choose("swallow()", f"contextlib.suppress({caught})", "warnings.catch_warnings()")
        sequence = self.choose("(0, 1)", "list(items)", "numbers()", "range(int(coin()))")
        shared = "    global a, b, c, items, alias\n"
        return self.choose(
            lambda: f"if {self.test()}:\n{block()}",
            lambda: f"if {self.test()}:\n{block()}\nelse:\n{block()}",
            lambda: f"try:\n{block()}\nexcept {caught}:\n{block()}",
            lambda: f"try:\n{block()}\nexcept {caught}:\n{block()}\nelse:\n{block()}\nfinally:\n{self.block(0)}",
            lambda: f"for b in {sequence}:\n{loop()}\nelse:\n{block()}",
            lambda: f"{name} = 0\nwhile {name} < 3 and {self.test()}:\n    {name} += 1\n{loop()}",
            lambda: f"with {manager}:\n{block()}",
            lambda: (
                f"match {self.number()}:\n" + textwrap.indent(f"case 0 | 2:\n{block()}\ncase _:\n{block()}", "    ")
            ),
            lambda: f"def {name}():\n{shared}{self.block(depth - 1, ('return',))}\n{self.choose('', '_ = ')}{name}()",
            lambda: f"class {name}:\n{shared}{self.block(depth - 1)}",
        )


def program(seed):
    writer = _Writer(seed)
    return HEAD + "\n".join(writer.statement(3) for _ in range(5)) + "\n"

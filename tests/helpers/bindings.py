"""Where glibc binds each symbol, by LD_DEBUG=bindings, beside where the model does."""

import functools
import os
import random
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from helpers import native, packages
from libclash.engine.loaders.binding import Binder
from libclash.engine.session import Session
from libclash.model.request import Request
from libclash.model.settings import Settings

_LINE = re.compile(r"binding file (\S+) \[0\] to (\S+) \[0\]: normal symbol `(\S+)'(?: \[(\S+)\])?")


def analyse(*targets, orders=()):
    (analysis,) = Session(Settings()).judge_all(Request(targets, orders=orders))
    return analysis


def predicted(analysis, process):
    """The provider of each (user, symbol) of the imports, with paths as a report gives them."""
    imported = set(process.images[: process.imported_count])
    return {
        (user.path, symbol): provider.path
        for user, answers in Binder(analysis.scene.machine).bind(process)
        for provider, symbols in answers.items()
        for symbol in symbols
        if user in imported
    }


def observed(python, imports, root, site=""):
    """The same from a real process. Files under `root` are given relative to it, behind `site`."""

    @functools.cache
    def place(path):
        real = Path(os.path.realpath(root / path))
        return site + str(real.relative_to(root)) if real.is_relative_to(root) else str(real)

    with tempfile.TemporaryDirectory() as folder:
        # Without LD_BIND_NOW, a function that is never called would never be bound.
        settings = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": f"{folder}/log", "LD_BIND_NOW": "1"}
        command = [python, "-B", "-c", f"import {', '.join(imports)}"]
        with subprocess.Popen(command, env=os.environ | settings, cwd=root) as child:
            assert child.wait(timeout=300) == 0
        log = Path(f"{folder}/log.{child.pid}").read_text(errors="replace")
    providers = {}
    for user, provider, name, version in _LINE.findall(log):
        # Later lines for one symbol come from dlsym.
        providers.setdefault((place(user), f"{name}@{version}" if version else name), place(provider))
    return providers


@dataclass
class Tally:
    """The bindings that either side has, and how many of them both have alike."""

    total: int = 0
    differing: list = field(default_factory=list)

    def add(self, model, real, counts):
        """`counts(user, provider)` chooses the bindings."""
        for user, symbol in model.keys() | real.keys():
            providers = model.get((user, symbol)), real.get((user, symbol))
            if any(provider and counts(user, provider) for provider in providers):
                self.total += 1
                if providers[0] != providers[1]:
                    self.differing.append((user, symbol, *providers))

    @property
    def share(self):
        return 1 - len(self.differing) / self.total

    def __str__(self):
        return f"{self.share:.2%} of {self.total:,}"


@dataclass
class Agreement:
    between_packages: Tally = field(default_factory=Tally)
    of_packages: Tally = field(default_factory=Tally)
    """All lookups that packages' files make, whoever answers."""

    def add(self, analysis, process, real):
        owners = analysis.scene.prefix.owners
        model = predicted(analysis, process)
        real = {key: provider for key, provider in real.items() if not key[1].startswith("PyInit_")}
        self.of_packages.add(model, real, lambda user, _: user in owners)
        self.between_packages.add(
            model, real, lambda user, provider: {user, provider} <= owners.keys() and owners[user] != owners[provider]
        )


def in_environment(prefix, analysis, processes):
    agreement = Agreement()
    for process in processes:
        agreement.add(analysis, process, observed(prefix / "bin/python", process.imports, prefix))
    return agreement


def in_random_graphs(folder, seeds):
    agreement = Agreement()
    for seed in seeds:
        graph = SymbolGraph(folder.resolve() / str(seed), seed)
        analysis = analyse(*graph.wheels, orders=(graph.order,))
        site = analysis.scene.prefix.layout.site_packages + "/"
        agreement.add(analysis, analysis.orders[0], observed(sys.executable, graph.order, graph.root, site))
    return agreement


class SymbolGraph:
    """Three packages whose libraries define and use the same few symbols, each in a random way."""

    FUNCTIONS = ("f0", "f1", "f2", "f3", "f4")
    VARIABLES = ("v0", "v1", "v2")
    ATTRIBUTES = ("", "", "", "weak", 'visibility("protected")', 'visibility("hidden")')
    LINKING = ((), (), (), ("-Wl,-Bsymbolic",), ("-Wl,-Bsymbolic-functions",))
    VERSIONS = (None, None, None, "ONE", "TWO")
    MODES = ("os.RTLD_LOCAL", "os.RTLD_GLOBAL", "os.RTLD_GLOBAL", "os.RTLD_DEEPBIND")

    def __init__(self, root, seed):
        self.root = root
        self.chance = random.Random(seed)
        self.exports = {}
        self.wheels = [self._package(name) for name in ("first", "second", "third")]
        self.order = tuple(self.chance.sample(["first", "second", "third"], 3))

    def _package(self, name):
        libraries = [self._library(self.root / name / f"lib{name}{number}.so") for number in range(3)]
        lines = ["import ctypes, os", "here = os.path.dirname(os.path.abspath(__file__))"]
        for library in self.chance.choices(libraries, k=3):
            lines.append(f"ctypes.CDLL(here + '/{library.name}', {self.chance.choice(self.MODES)})")
        source = self.root / name / "__init__.py"
        source.write_text("\n".join(lines))
        files = {f"{name}/{path.name}": path for path in (source, *libraries)}
        return packages.wheel(self.root, name, files, f"py3-none-linux_{os.uname().machine}")

    def _library(self, path):
        chance = self.chance
        needs = [other for other in self.exports if chance.random() < (0.5 if other.parent == path.parent else 0.1)]
        offered = {symbol for other in needs for symbol in self.exports[other]}
        self.exports[path] = set()
        lines = [self._declaration(symbol, path, offered) for symbol in (*self.FUNCTIONS, *self.VARIABLES)]
        used = [symbol for symbol in (*self.FUNCTIONS, *self.VARIABLES) if chance.random() < 0.7]
        uses = " + ".join(f"{symbol}()" if symbol in self.FUNCTIONS else symbol for symbol in used)
        lines.append(f"int {path.stem}(void) {{ return {uses or 0}; }}")
        flags = list(chance.choice(self.LINKING))
        version = chance.choice(self.VERSIONS)
        if version:
            script = path.with_suffix(".map")
            script.parent.mkdir(parents=True, exist_ok=True)
            # The other symbols stay exported, without a version.
            script.write_text(f"{version} {{ global: {chance.choice(['*', 'f*', 'f0; f1; v0'])}; }};")
            flags.append(f"-Wl,--version-script={script}")
        search = "$ORIGIN:$ORIGIN/../first:$ORIGIN/../second"
        return native.elf(path, "\n".join(lines), *flags, needs=needs, soname=path.name, rpath=search)

    def _declaration(self, symbol, path, offered):
        """Define a symbol, or import it: weakly, if no dependency has it."""
        is_function = symbol in self.FUNCTIONS
        declared = f"int {symbol}(void)" if is_function else f"int {symbol}"
        if self.chance.random() < 0.4:
            return f"extern {'' if symbol in offered else '__attribute__((weak))'} {declared};"
        if not is_function and self.chance.random() < 0.6:
            self.exports[path].add(symbol)
            unique = f".data; .globl {symbol}; .type {symbol}, @gnu_unique_object; .size {symbol}, 4; {symbol}: .long 1"
            return f'extern {declared}; __asm__("{unique}; .text");'
        attribute = self.chance.choice(self.ATTRIBUTES)
        if "hidden" not in attribute:
            self.exports[path].add(symbol)
        return f"__attribute__(({attribute})) {declared} {'{ return 1; }' if is_function else '= 1;'}"

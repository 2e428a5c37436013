"""Seeded random graphs of real libraries, and what the model and a real loader each make of them.

An outcome is None if the loads fail. Otherwise it gives, for each library that is loaded, the number of the library
whose function it imports, or -1 if it imports none.
"""

import os
import random
import subprocess
from dataclasses import dataclass

from helpers import native, packages, running_loaders
from helpers.inside import modules_of
from helpers.real import tool
from libclash.engine.loaders.base import Machine
from libclash.engine.loaders.simulation import Simulation
from libclash.engine.loaders.system import System

FOLDERS = "abc"
LETTERS = "pqrs"
_LOAD_FAILED = 3
_OBSERVE = """
import ctypes, os, sys

def is_loaded(path):
    if os.name == "nt":
        return ctypes.windll.kernel32.GetModuleHandleW(path)
    try:
        return ctypes.CDLL(path, os.RTLD_NOLOAD)
    except OSError:
        return False

try:
    import graph
    # Windows refuses a DLL that imports a function which is not there. Wine loads it, and fails at these calls.
    for file, function in zip(sys.argv[1::2], sys.argv[2::2]):
        if is_loaded(os.path.abspath(file)):
            print(file, getattr(ctypes.CDLL(os.path.abspath(file)), function)())
except OSError:
    sys.exit(3)
"""
_MUSL_OBSERVER = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int count, char **words) {
    int at = 1;
    for (; strcmp(words[at], "--"); at += 2)
        if (!dlopen(words[at], atoi(words[at + 1]) | RTLD_NOW)) return 3;
    for (at++; at < count; at += 2) {
        void *library = dlopen(words[at], RTLD_NOLOAD | RTLD_NOW);
        if (library) printf("%s %d\n", words[at], ((int (*)(void))dlsym(library, words[at + 1]))());
    }
}
"""


@dataclass(frozen=True)
class Library:
    folder: str
    letter: str
    file_name: str

    @property
    def path(self):
        return f"graph/{self.folder}/{self.file_name}"

    @property
    def number(self):
        return FOLDERS.index(self.folder) * 10 + LETTERS.index(self.letter)

    @property
    def asker(self):
        """The function that tells whose `who` it imports."""
        return f"ask_{self.folder}{self.letter}"


def _libraries(chance, name_pattern):
    """Yield libraries with those that each needs. Several have one name, and differ in their needs."""
    copies = {letter: [] for letter in LETTERS}
    for rank, letter in enumerate(LETTERS):
        for folder in chance.sample(FOLDERS, chance.choice([1, 2, 2, 3])):
            needs = [chance.choice(copies[earlier]) for earlier in LETTERS[:rank] if chance.random() < 0.5]
            copies[letter].append(Library(folder, letter, name_pattern.format(letter)))
            yield copies[letter][-1], needs


class Graph:
    tag = ""

    def __init__(self, root, seed):
        self.root = root
        self.chance = random.Random(seed)
        self.libraries = []
        lines = ["import ctypes, os", "here = os.path.dirname(os.path.abspath(__file__))", *self.build()]
        (root / "graph/__init__.py").write_text("\n".join(lines))

    def build(self):
        """Compile the libraries, and return the lines of Python that load some of them."""
        raise NotImplementedError

    def questions(self):
        return [word for library in self.libraries for word in (library.path, library.asker)]

    def observed(self, python):
        return _outcome(python(_OBSERVE, self.root, *self.questions()))

    def predicted(self):
        files = ["graph/__init__.py", *(library.path for library in self.libraries)]
        modules = modules_of(packages.wheel(self.root, "graph", {name: self.root / name for name in files}, self.tag))
        prefix = modules.prefix
        machine = Machine(prefix, System(prefix.layout.platform, prefix.system_files))
        process = Simulation(machine, modules, ("graph",)).process
        if process.failures:
            return None
        numbers = {library.path: library.number for library in self.libraries}
        outcome = {}
        for image in process.images:
            if image.inside:
                providers = [other for other, names in image.bound.items() if any("who" in name for name in names)]
                outcome[prefix.short(image.path)] = numbers[prefix.short(providers[0].path)] if providers else -1
        return outcome


def _outcome(done):
    assert done.returncode in (0, _LOAD_FAILED), done.stderr
    if done.returncode:
        return None
    return {path: int(number) for path, number in map(str.split, done.stdout.splitlines())}


class GlibcGraph(Graph):
    """DT_RPATH, DT_RUNPATH, shared SONAMEs, a function that may be lacking, and the flags of dlopen."""

    modes = ("RTLD_LOCAL", "RTLD_LOCAL", "RTLD_GLOBAL", "RTLD_GLOBAL", "RTLD_LAZY", "RTLD_DEEPBIND")

    @property
    def tag(self):
        return f"py3-none-linux_{os.uname().machine}"

    def compile(self, path, source, **options):
        native.elf(path, source, "-Wl,-z,lazy", **options)

    def build(self):
        chance = self.chance
        for library, needs in _libraries(chance, "lib{}.so"):
            search = ":".join(f"$ORIGIN/../{folder}" for folder in chance.sample(FOLDERS, chance.choice([1, 2, 3, 3])))
            run_path = chance.choice([{"rpath": search}, {"runpath": search}] * 2 + [{}])
            if needs and chance.random() < 0.5:
                source = f"int who(void); int {library.asker}(void) {{ return who(); }}"
            else:
                source = f"int who(void) {{ return {library.number}; }} int {library.asker}(void) {{ return -1; }}"
            source += chance.choice([""] * 6 + ["int rare(void) { return 0; }"] * 2 + ["int f() { return rare(); }"])
            linked = [self.root / other.path for other in needs]
            source = "int rare(void);" + source
            self.compile(self.root / library.path, source, needs=linked, soname=library.file_name, **run_path)
            self.libraries.append(library)
        self.loads = [(library, chance.choice(self.modes)) for library in chance.sample(self.libraries, 3)]
        return [
            f"ctypes.CDLL(here + '/{library.folder}/{library.file_name}', os.{mode})" for library, mode in self.loads
        ]


class Aarch64Graph(GlibcGraph):
    tag = "py3-none-linux_aarch64"

    def compile(self, path, source, **options):
        native.elf(path, source, compiler=aarch64_compiler(), **options)


def aarch64_compiler():
    return [tool("clang"), "-target", "aarch64-linux-gnu", "-nostdlib", f"--ld-path={tool('ld.lld')}"]


class MuslGraph(GlibcGraph):
    """No Python for musl is at hand, so a C program makes the calls that ctypes would."""

    @property
    def tag(self):
        return f"py3-none-musllinux_1_2_{os.uname().machine}"

    def compile(self, path, source, **options):
        native.elf(path, source, "-Wl,-z,lazy", compiler=[_musl_compiler()], **options)

    def observed(self, python=None):
        observer = self.root / "observer"
        subprocess.run([_musl_compiler(), "-xc", "-", "-o", observer], input=_MUSL_OBSERVER, text=True, check=True)
        loads = [word for library, mode in self.loads for word in (self.root / library.path, getattr(os, mode))]
        return _outcome(running_loaders.run([observer, *loads, "--", *self.questions()], self.root))


def _musl_compiler():
    return running_loaders.debian_program("musl-gcc", "musl-tools")


class WindowsGraph(Graph):
    """DLL directories that come and go, PATH, the search flags, letter case, and an export that may be lacking."""

    tag = "py3-none-win_amd64"

    def build(self):
        chance = self.chance
        has_rare = set()
        for library, needs in _libraries(chance, "lib{}.dll"):
            source = f"EXPORT int who_{library.letter}(void) {{ return {library.number}; }}"
            source += "".join(f"int who_{other.letter}(void); int rare_{other.letter}(void);" for other in needs)
            answer = f"who_{needs[0].letter}()" if needs else "-1"
            calls = "".join(f"touch_{other.letter}();" for other in needs)
            calls += "".join(f"rare_{other.letter}();" for other in needs if other in has_rare)
            source += "".join(f"void touch_{other.letter}(void);" for other in needs)
            source += f"EXPORT int {library.asker}(void) {{ {calls} return {answer}; }}"
            source += f"EXPORT void touch_{library.letter}(void) {{}}"
            if chance.random() < 0.15:
                source += f"EXPORT int rare_{library.letter}(void) {{ return 0; }}"
                has_rare.add(library)
            native.pe(self.root / library.path, source, needs=[self.root / other.path for other in needs])
            self.libraries.append(library)
        return [line for library in chance.sample(self.libraries, 3) for line in self._load(library)]

    def _load(self, library):
        chance = self.chance
        folder = f"os.path.join(here, {chance.choice(FOLDERS)!r})"
        name = chance.choice([library.file_name, library.file_name.upper()])
        target = chance.choice([f"os.path.join(here, {library.folder!r}, {name!r})"] * 5 + [repr(name)])
        modes = [None, None, None, 0] if target == repr(name) else [None] * 5 + [0, 0x8, 0x1000]
        load = f"ctypes.CDLL({target}, winmode={chance.choice(modes)})"
        return chance.choice(
            [
                [load],
                [f"os.add_dll_directory({folder})", load],
                [f"os.add_dll_directory({folder})", load],
                [f"with os.add_dll_directory({folder}):", "    " + load],
                [f"os.environ['PATH'] = {folder} + os.pathsep + os.environ['PATH']", load],
            ]
        )

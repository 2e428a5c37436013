"""Small Linux packages with one fault each that `fix` mends, or must refuse."""

import venv

from helpers import native, packages
from helpers.repair import INIT, unzip

TAG = "cp311-cp311-manylinux_2_34_x86_64"
CORE = "_core.cpython-311-x86_64-linux-gnu.so"
_PLAIN = "void *PyInit__core(void) { return 0; }"
_TRAMPOLINE = "void h(void (*p)(void)) { p(); } void *PyInit__core(int a) { void g(void) { a++; } h(g); return 0; }"


def executable_stack(folder, *, needed=False, padding=0):
    """An extension that asks for an executable stack. If that is `needed`, its repair is refused."""
    source = (_TRAMPOLINE if needed else _PLAIN) + f" char padding[{padding + 1}] = {{1}};"
    return native.elf(folder / f"stack-{needed}" / CORE, source, "-O0", "-w", "-Wl,-z,execstack")


def wheel_of(folder, name, core, extra=()):
    return packages.wheel(folder, name, {f"{name}/__init__.py": INIT, f"{name}/{CORE}": core} | dict(extra), TAG)


def out_of_reach(folder):
    """An extension and a library that it has no route to, which only LIEF can add."""
    library = native.elf(folder / "libl.so", "int g(void) { return 1; }", soname="libl.so")
    core = native.elf(folder / CORE, "int g(void); int PyInit__core(void) { return g(); }", needs=[library])
    return core, library


def venv_with(root, *wheels):
    """Return the site-packages of a new venv that holds the wheels."""
    venv.create(root, symlinks=True)
    (site,) = root.glob("lib/*/site-packages")
    for wheel in wheels:
        unzip(wheel, site)
    return site

"""Random graphs of real ELF libraries: the model must load, bind and fail as glibc itself does."""

import random
import subprocess
import sys

import pytest

from libclash.loaders.base import Machine
from libclash.loaders.simulation import Simulation
from libclash.loaders.system import System
from support.inside import modules_of
from support.native import elf

FOLDERS, NAMES = "abc", ["libp.so", "libq.so", "libr.so", "libs.so"]
OBSERVE = """
import ctypes, sys
try:
    import graph
except OSError:
    sys.exit(3)
for path in sorted({line.split()[-1] for line in open("/proc/self/maps") if sys.argv[1] in line}):
    library = ctypes.CDLL(path)
    print(path.removeprefix(sys.argv[1] + "/"), getattr(library, "ask_" + path[-9] + path[-4])())
"""


def build_graph(root, chance):
    """Copies of a name differ in their needs. `ask_X` tells which copy's `who` X imports, or -1 if it has its own."""
    package, built = root / "graph", {}
    for rank, name in enumerate(NAMES):
        for folder in chance.sample(FOLDERS, chance.choice([1, 2, 2, 3])):
            needs = [chance.choice(built[other]) for other in NAMES[:rank] if chance.random() < 0.5]
            search = ":".join(f"$ORIGIN/../{one}" for one in chance.sample(FOLDERS, chance.choice([1, 2, 3, 3])))
            tag = chance.choice([{"rpath": search}, {"rpath": search}, {"runpath": search}, {"runpath": search}, {}])
            number = FOLDERS.index(folder) * 10 + rank
            source = f"int who(void); int ask_{folder}{name[3]}(void){{return who();}}"
            if not needs or chance.random() < 0.5:
                source = f"int who(void){{return {number};}} int ask_{folder}{name[3]}(void){{return -1;}}"
            built.setdefault(name, []).append(elf(package / folder / name, source, needs=needs, soname=name, **tag))
    lines = ["import ctypes, os", "here = os.path.dirname(__file__)"]
    for path in chance.sample([path for copies in built.values() for path in copies], 3):
        mode = chance.choice(["RTLD_LOCAL", "RTLD_LOCAL", "RTLD_GLOBAL"])
        lines.append(f"ctypes.CDLL(os.path.join(here, {path.parent.name!r}, {path.name!r}), ctypes.{mode})")
    (package / "__init__.py").write_text("\n".join(lines))
    (root / "graph-1.dist-info").mkdir()


def predict(root):
    modules = modules_of(root)
    prefix = modules.prefix
    machine = Machine(prefix, System(prefix.layout.platform, on_host=True))
    process = Simulation(machine, modules, ("graph",)).process
    if process.failures:
        return None
    return {image.path: provider_number(image) for image in process.images if image.inside}


def provider_number(image):
    providers = [one for one, symbols in image.bound.items() if "who" in symbols]
    return FOLDERS.index(providers[0].path[-9]) * 10 + NAMES.index(providers[0].name) if providers else -1


@pytest.mark.parametrize("seed", range(40))
def test_the_model_agrees_with_glibc(seed, tmp_path):
    build_graph(tmp_path, random.Random(seed))
    done = subprocess.run([sys.executable, "-B", "-c", OBSERVE, tmp_path], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    real = None if done.returncode else {path: int(who) for path, who in map(str.split, done.stdout.splitlines())}
    assert predict(tmp_path) == real

"""A package is judged after its requirements too, since users import those first."""

import libclash
from helpers import native
from helpers.index import LINUX
from helpers.pairs import INIT, run


def bundling(index, name, function, **options):
    """A package whose extension needs one function of its own copy of a library."""
    folder = index.folder / "build" / name
    library = native.elf(folder / "libkit.so.1", f"int {function}() {{}}", soname="libkit.so.1")
    source = f"{INIT} int {function}(); int use() {{ return {function}(); }}"
    core = native.elf(folder / "core.so", source, needs=[library], rpath="$ORIGIN")
    opening = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'core.so'), os.RTLD_NOW)"
    files = {f"{name}/__init__.py": opening, f"{name}/core.so": core, f"{name}/libkit.so.1": library}
    return index.wheel(name, files=files, tag=LINUX, **options)


def verdicts(index, name):
    report = libclash.check(pip=[name], index_url=index.url)
    return {",".join(order.imports): order.verdict for order in report.orders}


def test_a_package_that_fails_only_after_its_requirement(empty_index, tmp_path):
    wheels = [bundling(empty_index, "base", "old"), bundling(empty_index, "app", "new", requires=["base"])]
    assert run(tmp_path, wheels, "import app").returncode == 0
    assert "undefined symbol: new" in run(tmp_path, wheels, "import base, app").stderr
    assert verdicts(empty_index, "app") == {"app": "ok", "base,app": "fails"}


def test_a_requirement_that_cannot_interact_adds_no_order(empty_index):
    empty_index.shape("1.0", works=True)
    bundling(empty_index, "app", "new", requires=["shape"])
    assert verdicts(empty_index, "app") == {"app": "ok"}

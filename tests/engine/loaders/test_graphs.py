"""Random graphs of real ELF libraries: the model must load, bind and fail as the real loader does."""

import pytest

import libclash
from helpers import graphs, packages
from helpers.native import elf
from helpers.running_loaders import aarch64_python, own_python
from libclash.knowledge import systems


@pytest.mark.parametrize("seed", range(40))
def test_the_model_agrees_with_glibc(seed, tmp_path):
    graph = graphs.GlibcGraph(tmp_path, seed)
    assert graph.predicted() == graph.observed(own_python)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 130))
def test_the_model_agrees_with_musl(seed, tmp_path):
    graph = graphs.MuslGraph(tmp_path, seed)
    assert graph.predicted() == graph.observed()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200, 210))
def test_the_model_agrees_with_glibc_on_aarch64(seed, tmp_path):
    graph = graphs.Aarch64Graph(tmp_path, seed)
    assert graph.predicted() == graph.observed(aarch64_python())


def tls_package(folder, tag, **libraries):
    """A package that loads libraries in order, each given as its TLS model and size."""
    files = {}
    for name, (model, size) in libraries.items():
        source = f'static __thread char t[{size}] __attribute__((tls_model("{model}"))); char *{name}() {{ return t; }}'
        files[f"pkg/{name}.so"] = elf(folder / f"pkg/{name}.so", source, compiler=graphs.aarch64_compiler())
    loads = "".join(f"ctypes.CDLL(os.path.dirname(__file__) + '/{name}.so')\n" for name in libraries)
    (folder / "pkg/__init__.py").write_text("import ctypes, os\n" + loads)
    wheel = packages.wheel(folder, "pkg", files | {"pkg/__init__.py": folder / "pkg/__init__.py"}, f"py3-none-{tag}")
    return [finding for finding in libclash.check(wheel).findings if finding.rule == "static-tls"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("descriptors", "initial_exec", "overflows"),
    [(8, 1400, False), (496, 1400, True), (496, 1000, False), (1024, 1400, False), (8, 2048, True)],
)
def test_static_tls_runs_out_when_it_does_on_aarch64(descriptors, initial_exec, overflows, tmp_path):
    libraries = {"first": ("global-dynamic", descriptors), "last": ("initial-exec", initial_exec)}
    assert bool(tls_package(tmp_path, "manylinux_2_34_aarch64", **libraries)) is overflows
    done = aarch64_python()("import pkg", tmp_path)
    assert ("static TLS block" in done.stderr, bool(done.returncode)) == (overflows, overflows)


def test_descriptors_can_take_the_whole_reserve_only_on_an_old_glibc(tmp_path):
    libraries = {"first": ("global-dynamic", systems.STATIC_TLS_RESERVE - 64), "last": ("initial-exec", 128)}
    (finding,) = tls_package(tmp_path / "old", "manylinux_2_17_aarch64", **libraries)
    assert "Before glibc 2.32" in finding.message
    assert not tls_package(tmp_path / "new", "manylinux_2_34_aarch64", **libraries)
    assert not tls_package(tmp_path / "reversed", "manylinux_2_17_aarch64", **dict(reversed(libraries.items())))

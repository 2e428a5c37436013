"""GPU code, drivers and CUDA's library wheels. NVIDIA's own tools make and list the fat binaries."""

import re
import subprocess

import pytest

import libclash
from helpers import real
from helpers.native import elf, pe
from helpers.packages import wheel
from helpers.pairs import INIT, LINUX, WINDOWS, alarms, run, with_extension, with_library
from libclash.packages import binaries

LIBRARY_WHEEL = "py3-none-linux_x86_64"
KERNEL = ".version 8.8\n.target %s\n.address_size 64\n.visible .entry kernel() { ret; }\n"
EMBED = '__asm__(".section %s\\n.balign 8\\n.incbin \\"%s\\"\\n.text");'


@pytest.fixture(scope="module")
def toolkit():
    return real.conda_prefix("cuda-version=12.9", "cuda-nvcc-tools", "cuda-cuobjdump", "cuda-cudart-static_linux-64")


def fat_binary(toolkit, folder, *targets):
    images = []
    for target in targets:
        number = target.partition("_")[2]
        ptx, cubin = folder / f"{target}.ptx", folder / f"{target}.cubin"
        ptx.write_text(KERNEL % f"sm_{number}")
        if target.startswith("sm_"):
            subprocess.run([toolkit / "bin/ptxas", f"-arch={target}", ptx, "-o", cubin], check=True)
        kind, file = ("elf", cubin) if target.startswith("sm_") else ("ptx", ptx)
        images.append(f"--image3=kind={kind},sm={number},file={file}")
    path = folder / ("-".join(targets) + ".fatbin")
    subprocess.run([toolkit / "bin/fatbinary", f"--create={path}", "-64", *images], check=True)
    return path


def kernels(toolkit, path, *targets, source="", **options):
    return elf(path, source + EMBED % ('.nv_fatbin, \\"a\\"', fat_binary(toolkit, path.parent, *targets)), **options)


def rules(*targets, **options):
    return [(finding.rule, finding.severity) for finding in alarms(*targets, **options)[0]]


def test_the_reader_agrees_with_cuobjdump(toolkit, tmp_path):
    library = kernels(toolkit, tmp_path / "libk.so", "sm_75", "sm_90a", "sm_120", "compute_80", "compute_90a")
    listed = subprocess.check_output([toolkit / "bin/cuobjdump", "-lelf", "-lptx", library], text=True)
    found = re.findall(r"sm_(\w+)\.(cubin|ptx)", listed)
    with library.open("rb") as stream:
        (binary,) = binaries.parse(stream, library.stat().st_size).slices
    assert len(found) == 5
    assert set(map(str, binary.cuda.codes)) == {f"{'sm' if kind == 'cubin' else 'compute'}_{sm}" for sm, kind in found}


@pytest.mark.parametrize(
    ("target", "runs_on"),
    [
        ("sm_80", [80, 86]),
        ("sm_86", [86]),
        ("compute_86", [86, 90, 100, 103, 120]),
        ("compute_90a", [90]),
        ("sm_100a", [100]),
        ("compute_100f", [100, 103]),
    ],
)
def test_which_gpus_run_each_kind_of_code(toolkit, tmp_path, target, runs_on):
    package = with_library(tmp_path, "k", kernels(toolkit, tmp_path / "libk.so", target))
    gpus = [75, 80, 86, 90, 100, 103, 120]
    found, _ = alarms(package, gpu=[f"sm_{gpu}" for gpu in gpus])
    assert [finding.id for finding in found] == [f"gpu-code:k:sm_{gpu}" for gpu in gpus if gpu not in runs_on]
    assert rules(package) == []


def test_solve_finds_the_release_for_a_gpu(toolkit, tmp_path):
    links = []
    for version, targets in {"1": ["sm_70", "sm_80"], "2": ["sm_70", "sm_90"], "3": ["sm_90", "sm_120"]}.items():
        core = kernels(toolkit, tmp_path / "core", *targets, source=INIT)
        files = {"k/__init__.py": "from . import _core", "k/_core.so": core}
        path = wheel(tmp_path, "k", files, "cp39-abi3-manylinux_2_28_x86_64", version)
        links.append(f'<a href="{path.as_uri()}">{path.name}</a>')
    (tmp_path / "simple/k").mkdir(parents=True)
    (tmp_path / "simple/k/index.html").write_text("\n".join(links))
    for gpu, version in (("sm_70", "2"), ("sm_86", "1")):
        report = libclash.solve(pip="k", index_url=(tmp_path / "simple").as_uri(), gpu=gpu)
        assert report.passed
        assert [package.version for package in report.packages] == [version]


def test_windows_files_are_read_too(toolkit, tmp_path):
    source = "EXPORT " + INIT + EMBED % ('.nv_fatb, \\"dr\\"', fat_binary(toolkit, tmp_path, "sm_80"))
    package = with_extension(tmp_path, "k", pe(tmp_path / "core.pyd", source), WINDOWS)
    assert (rules(package, gpu="sm_86"), rules(package, gpu="sm_120")) == ([], [("gpu-code", "error")])


@pytest.mark.parametrize("compress", ["--compress=false", "--compress-all"])
def test_a_cubin_without_code_says_nothing_of_a_file(toolkit, tmp_path, compress):
    (tmp_path / "empty.ptx").write_text((KERNEL % "sm_52").partition(".visible")[0])
    subprocess.run([toolkit / "bin/ptxas", "-arch=sm_52", "empty.ptx", "-o", "empty.cubin"], cwd=tmp_path, check=True)
    create = [toolkit / "bin/fatbinary", "--create=stub", "-64", compress, "--image3=kind=elf,sm=52,file=empty.cubin"]
    subprocess.run(create, cwd=tmp_path, check=True)
    library = elf(tmp_path / "libk.so", EMBED % ('.nv_fatbin, \\"a\\"', tmp_path / "stub"))
    assert rules(with_library(tmp_path, "k", library), gpu="sm_86") == []


def test_a_library_for_special_gpus_raises_no_alarm_under_a_framework(toolkit, tmp_path):
    special = kernels(toolkit, tmp_path / "libspecial.so", "sm_90a", soname="libspecial.so")
    provider = wheel(tmp_path, "special", {"special/libspecial.so": special}, LIBRARY_WHEEL)
    core = kernels(toolkit, tmp_path / "libcore.so", "sm_75", needs=[special], rpath="$ORIGIN/../special")
    assert rules(with_library(tmp_path, "framework", core), provider, gpu="sm_75") == []
    assert rules(provider, gpu="sm_75") == [("gpu-code", "error")]


def test_a_framework_is_not_excused_by_an_extension_that_links_to_it(toolkit, tmp_path):
    core = kernels(toolkit, tmp_path / "_core.so", "sm_80", source=INIT, soname="_core.so")
    extra = kernels(toolkit, tmp_path / "libextra.so", "compute_80", needs=[core], rpath="$ORIGIN/../framework")
    found, _ = alarms(with_extension(tmp_path, "framework", core), with_library(tmp_path, "extra", extra), gpu="sm_120")
    assert [finding.id for finding in found] == ["gpu-code:framework:sm_120"]


def test_the_driver_must_compile_only_the_ptx_that_is_needed(toolkit, tmp_path):
    package = with_library(tmp_path, "k", kernels(toolkit, tmp_path / "libk.so", "sm_80", "compute_80"))
    assert rules(package, gpu="sm_86", cuda="12.4") == []
    assert rules(package, gpu="sm_90", cuda="12.9") == []
    (finding,), _ = alarms(package, gpu="sm_90", cuda="12.8")
    assert (finding.id, finding.severity) == ("cuda-driver:k:ptx", "error")


@pytest.mark.parametrize("is_static", [True, False])
def test_the_driver_must_be_of_the_runtimes_major_version(toolkit, tmp_path, is_static):
    source = "int cudaFree(void *); void release(void) { cudaFree(0); }"
    if is_static:
        archive = next(toolkit.rglob("libcudart_static.a"))
        package = with_library(tmp_path, "k", elf(tmp_path / "libk.so", source, "-Wl,-u,cudaFree", archive))
    else:
        runtime = elf(tmp_path / "libcudart.so.12", "void cudaFree() {}", soname="libcudart.so.12")
        library = elf(tmp_path / "libk.so", source, needs=[runtime], rpath="$ORIGIN")
        package = with_library(tmp_path, "k", library, [runtime])
    assert [rules(package, cuda=driver) for driver in ("11.8", "12.0", "13.0")] == [[("cuda-driver", "error")], [], []]


def test_the_libraries_of_a_wheel_without_modules_must_load(tmp_path):
    def jit(version, source):
        library = elf(tmp_path / version / "libjit.so.12", source, soname="libjit.so.12")
        return library, wheel(tmp_path, "jit", {"jit/libjit.so.12": library}, LIBRARY_WHEEL, version)

    _, old = jit("1", "void link_old() {}")
    library, new = jit("2", "void link_old() {} void link_new() {}")
    source = "void link_new(); void use() { link_new(); }"
    user = elf(tmp_path / "user", source, needs=[library], soname="libsparse.so.12", rpath="$ORIGIN/../jit")
    sparse = wheel(tmp_path, "sparse", {"sparse/libsparse.so.12": user}, LIBRARY_WHEEL, requires=["jit"])
    code = "import ctypes; ctypes.CDLL('./sparse/libsparse.so.12')"
    assert "link_new" in run(tmp_path, [sparse, old], code).stderr
    assert rules(sparse, old) == [("missing-symbol", "error")]
    assert run(tmp_path, [sparse, new], code).returncode == 0
    assert rules(sparse, new) == []
    next_generation = {"jit/libjit.so.13": elf(tmp_path / "next", soname="libjit.so.13")}
    assert rules(sparse, wheel(tmp_path, "jit", next_generation, LIBRARY_WHEEL, "3")) == [("missing-library", "error")]
    undeclared = wheel(tmp_path, "lone", {"lone/libsparse.so.12": user}, LIBRARY_WHEEL)
    assert rules(undeclared) == [("missing-library", "warning")]
    plugin = elf(tmp_path / "plugin", source, soname="libplugin.so")
    assert rules(wheel(tmp_path, "plugin", {"plugin/libplugin.so": plugin}, LIBRARY_WHEEL)) == []


def test_a_front_library_must_reach_its_parts(tmp_path):
    def front(soname, part, **options):
        return elf(tmp_path / soname, f'const char *part(void) {{ return "{part}"; }}', soname=soname, **options)

    old_front = front("libcudnn-0a1b2c3d.so.8.9.7", "libcudnn_ops_infer.so.8")
    core = elf(tmp_path / "libcore.so", needs=[old_front], rpath="$ORIGIN")
    translator = with_library(tmp_path, "translator", core, [old_front])
    files = {
        "nine/libcudnn.so.9": front("libcudnn.so.9", "libcudnn_graph.so", runpath="$ORIGIN"),
        "nine/libcudnn_graph.so.9": elf(tmp_path / "graph", soname="libcudnn_graph.so.9"),
    }
    nine = wheel(tmp_path, "nine", files, LIBRARY_WHEEL)
    assert libclash.check(nine, system="tag").findings == ()
    assert rules(translator, system="tag") == []
    assert rules(translator, system="tag", gpu="sm_86") == [("unreachable-part", "warning")]
    (finding,), verdicts = alarms(translator, nine, system="tag")
    assert "libcudnn_ops_infer.so.8" in finding.message
    assert verdicts == {"translator": "risk"}


def test_two_generations_that_own_one_file_get_the_cure(tmp_path):
    def generation(name, source):
        library = elf(tmp_path / name / "libnccl.so.2", source, soname="libnccl.so.2")
        return library, wheel(tmp_path, name, {"nvidia/libnccl.so.2": library}, LIBRARY_WHEEL, "2.0")

    library, twelve = generation("nccl_cu12", "void ncclMemFree() {}")
    _, eleven = generation("nccl_cu11", "void ncclOld() {}")
    source = "void ncclMemFree(); void PyInit__core(void) { ncclMemFree(); }"
    core = elf(tmp_path / "core", source, needs=[library], rpath="$ORIGIN/../nvidia")
    (finding,), _ = alarms(with_extension(tmp_path, "net", core, LINUX, requires=["nccl-cu12"]), twelve, eleven)
    assert finding.remedy.endswith(
        "pip uninstall -y nccl-cu11 && pip install --force-reinstall --no-deps nccl-cu12==2.0"
    )

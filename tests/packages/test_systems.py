"""`--system PATH`: root folders and images, and the options that describe a machine."""

import gzip
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

import libclash
from helpers import roots
from helpers.command import libclash as run_libclash
from helpers.native import elf
from helpers.packages import wheel
from helpers.pairs import INIT, LINUX, MAC, alarms, with_extension
from helpers.roots import LIB, layer
from libclash.knowledge import system_packages
from libclash.model.inputs import combine
from libclash.model.platforms import host_os_version, parse_platform
from libclash.packages.systems import described

EXPAT = "libexpat.so.1"


@pytest.fixture
def expat(tmp_path):
    return elf(tmp_path / "build" / EXPAT, "void XML_Parse(void) {}", soname=EXPAT)


@pytest.fixture
def parser(tmp_path, expat):
    return with_extension(tmp_path, "parser", elf(tmp_path / "core", INIT, needs=[expat]))


@pytest.fixture
def slim(tmp_path):
    return roots.root(tmp_path / "slim")


def imports(package, system):
    found, verdicts = alarms(package, system=system)
    assert bool(found) == bool(verdicts)
    return not found


def test_what_imports_need_is_apart_from_what_plugins_need(tmp_path, expat, parser, slim):
    display, sound = (elf(tmp_path / "build" / name, soname=name) for name in ("libGL.so.1", "libasound.so.2"))
    files = {
        "viewer/__init__.py": "from . import _core",
        "viewer/_core.so": elf(tmp_path / "viewer", INIT, needs=[display, expat]),
        "viewer/plugins/libbeep.so": elf(tmp_path / "beep", needs=[sound]),
    }
    needed, optional = libclash.check([parser, wheel(tmp_path, "viewer", files, LINUX)], system=slim).findings
    assert (needed.severity, set(needed.packages), optional.severity) == ("error", {"parser", "viewer"}, "note")
    assert needed.remedy.endswith("apt-get install -y --no-install-recommends libexpat1 libgl1")
    assert optional.remedy.endswith("--no-install-recommends libasound2")


def test_what_only_a_submodule_needs_is_a_warning_until_it_is_named(tmp_path, expat, slim):
    files = {
        "a/__init__.py": "",
        "a/draw.py": "from . import _core",
        "a/_core.so": elf(tmp_path / "a", INIT, needs=[expat]),
    }
    package = wheel(tmp_path, "a", files, LINUX)
    (finding,), verdicts = alarms(package, system=slim)
    assert (finding.severity, verdicts) == ("warning", {"a": "risk"})
    assert "stops `import a.draw`" in finding.message
    (finding,), verdicts = alarms(package, system=slim, orders="a.draw")
    assert (finding.severity, verdicts) == ("error", {"a.draw": "fails"})


@pytest.mark.parametrize(
    ("os_release", "line"),
    [
        ('ID="rocky"\r\nID_LIKE="rhel centos fedora"\r\n', "dnf install -y 'libexpat.so.1()(64bit)'"),
        ("ID=wolfi\n", "apk add so:libexpat.so.1"),
        ("ID=ubuntu\nVERSION_ID=24.04\n", "--no-install-recommends libexpat1"),
    ],
)
def test_the_line_is_for_the_images_distribution(tmp_path, parser, os_release, line):
    (finding,) = libclash.check(parser, system=roots.root(tmp_path / "root", os_release=os_release)).findings
    assert finding.remedy.endswith(line)


def test_a_request_for_the_real_file_names_the_package_of_its_soname():
    assert system_packages.install_command(["libgomp.so.1.0.0"], {}, "x86_64", []).endswith(" libgomp1")


def test_debian_names_agree_with_dpkg():
    if not shutil.which("dpkg-query") or "bookworm" not in Path("/etc/os-release").read_text():
        pytest.skip("the names are compared with those of Debian 12")
    listed = subprocess.run(["dpkg-query", "-S", f"*/{Path(LIB).name}/lib*.so*"], capture_output=True, text=True)
    owners = {Path(path): owner.split(":")[0] for owner, path in (x.split(": ") for x in listed.stdout.splitlines())}
    expected = {}
    for path, owner in owners.items():
        is_soname = path.name.count(".") - path.name.partition(".so")[0].count(".") == 2 and path.is_symlink()
        if is_soname and path.parent.name == Path(LIB).name and system_packages.is_offered(path.name):
            expected[path.name] = owner
    assert len(expected) > 10
    assert {name: system_packages.debian_package(name) for name in expected} == expected


def test_links_stay_within_the_root(tmp_path, expat, parser, slim):
    link = slim / LIB / EXPAT
    for target in (expat, "../" * 30 + str(expat), EXPAT):
        link.symlink_to(target)
        assert not imports(parser, slim)
        link.unlink()
    shutil.copy(expat, slim / "inner")
    for target in ("/inner", "../" * 30 + "inner"):
        link.symlink_to(target)
        assert imports(parser, slim)
        link.unlink()


def test_the_loader_reads_the_roots_cache_and_not_this_machines_variables(monkeypatch, expat, parser, slim):
    (slim / "opt").mkdir()
    shutil.copy(expat, slim / "opt")
    (slim / "etc/ld.so.conf.d").mkdir()
    (slim / "etc/ld.so.conf.d/app.conf").write_text("# Ours\n/opt\n")
    (slim / "etc/ld.so.conf").write_text("include /etc/ld.so.conf.d/*.conf\n")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt")
    for system in (slim, roots.saved(slim.with_suffix(".tar"), layer(folder=slim))):
        (finding,) = libclash.check(parser, system=system).findings
        assert (finding.severity, finding.remedy) == ("error", "Run in the image: ldconfig")
    ldconfig = shutil.which("ldconfig") or "/sbin/ldconfig"
    subprocess.run([ldconfig, "-r", slim], check=True)
    assert imports(parser, slim)


def test_the_roots_c_library_limits_versions_and_solves(tmp_path, slim):
    platform = parse_platform("linux-64")
    request, _ = combine(system=slim, cpu="x86-64-v3", cuda="12.4")
    packages = described.virtual_packages(request.machine, platform)
    assert (packages["__archspec"], packages["__cuda"]) == ("x86_64_v3", "12.4")
    assert (2, 17) < tuple(map(int, packages["__glibc"].split("."))) <= host_os_version()
    (tmp_path / "map").write_text("GLIBC_2.2.5 { global: f; };")
    elf(slim / LIB / "libc.so.6", "void f(void) {}", "-nostdlib", f"-Wl,--version-script={tmp_path}/map")
    source = "int getentropy(); void PyInit__core(void) { getentropy(0, 0); }"
    found, verdicts = alarms(with_extension(tmp_path, "fresh", elf(tmp_path / "core", source)), system=slim)
    assert verdicts == {"fresh": "fails"}
    assert any("GLIBC_2.25" in finding.message for finding in found)


def test_a_wheel_for_a_newer_glibc_does_not_install(tmp_path, slim):
    package = with_extension(tmp_path, "a", elf(tmp_path / "core", INIT), "cp311-cp311-manylinux_2_99_x86_64")
    assert [finding.id for finding in alarms(package, system=slim)[0]] == ["symbol-version:a:image"]


def test_an_alpine_root(tmp_path, expat):
    root = tmp_path / "alpine"
    elf(root / "lib/ld-musl-x86_64.so.1", "void puts(void) {}", "-nostdlib")
    elf(expat, "", "-nostdlib", soname=EXPAT)
    core = elf(tmp_path / "core", INIT, "-nostdlib", needs=[expat])
    package = with_extension(tmp_path, "a", core, "cp311-cp311-musllinux_1_2_x86_64")
    (root / "opt").mkdir()
    shutil.copy(expat, root / "opt")
    (finding,) = libclash.check(package, system=root).findings
    assert finding.remedy.endswith("apk add so:libexpat.so.1")
    (root / "etc").mkdir()
    (root / "etc/ld-musl-x86_64.path").write_text("/lib\n/opt\n")
    assert imports(package, root)


def test_layers_lie_over_each_other(tmp_path, expat, parser, slim):
    base, library = layer(folder=slim), expat.read_bytes()
    added = layer({f"{LIB}/{EXPAT}": library})
    in_opt = layer({f"opt/{EXPAT}": library}, links={f"{LIB}/{EXPAT}": f"/opt/{EXPAT}"})
    stacks = [
        ([], False),
        ([added], True),
        ([added, layer({f"{LIB}/.wh.{EXPAT}": b""})], False),
        ([layer({f"{LIB}/{EXPAT}": library, f"{LIB}/.wh.{EXPAT}": b""})], True),
        ([layer({f"lib/x86_64-linux-gnu/{EXPAT}": library})], True),
        ([layer({f"{LIB}/libreal.so": library}, hard_links={f"{LIB}/{EXPAT}": f"{LIB}/libreal.so"})], True),
        ([in_opt], True),
        ([in_opt, layer({"opt/.wh..wh..opq": b""})], False),
        ([in_opt, layer({".wh.opt": b""})], False),
        ([layer(links={f"{LIB}/{EXPAT}": str(expat)})], False),
    ]
    images = [roots.saved(tmp_path / f"{number}.tar", base, *above) for number, (above, _) in enumerate(stacks)]
    assert [imports(parser, image) for image in images] == [expected for _, expected in stacks]


@pytest.mark.parametrize("has_variable", [True, False])
@pytest.mark.parametrize("form", ["saved", "saved and compressed", "OCI archive", "OCI folder"])
def test_each_form_of_image(tmp_path, expat, parser, slim, form, has_variable):
    layers = layer(folder=slim), layer({f"opt/{EXPAT}": expat.read_bytes()})
    variables = ["LD_LIBRARY_PATH=/opt"] * has_variable
    image = tmp_path / "image"
    if form.startswith("saved"):
        roots.saved(image, *layers, variables=variables)
    if form == "saved and compressed":
        image.write_bytes(gzip.compress(image.read_bytes(), 1))
    if form == "OCI archive":
        image.write_bytes(layer(roots.oci_files(*layers, variables=variables)))
    if form == "OCI folder":
        for name, content in roots.oci_files(*layers, variables=variables).items():
            (image / name).parent.mkdir(parents=True, exist_ok=True)
            (image / name).write_bytes(content)
    assert imports(parser, image) == has_variable


def test_an_exported_file_system(tmp_path, expat, parser, slim):
    image = tmp_path / "export.tar"
    image.write_bytes(layer({"manifest.json": b"{}", f"{LIB}/{EXPAT}": expat.read_bytes()}, folder=slim))
    assert imports(parser, image)


def test_unpacking_writes_only_within_its_folder(tmp_path, slim):
    outside = tmp_path / "outside"
    outside.mkdir()
    above = layer(links={"door": str(outside)}), layer({"door/file": b"1", "../../outside/other": b"2"})
    (tmp_path / "root").mkdir()
    described.open_root(roots.saved(tmp_path / "image.tar", layer(folder=slim), *above)).unpack(tmp_path / "root")
    assert list(outside.iterdir()) == []
    assert (tmp_path / "root/lib64/libc.so.6").read_bytes() == (slim / LIB / "libc.so.6").read_bytes()


def bomb():
    member = tarfile.TarInfo("zeros")
    member.size = 1 << 33
    return gzip.compress(member.tobuf(tarfile.GNU_FORMAT) + bytes(1 << 20))


def test_a_bad_image_is_a_clear_error(tmp_path, parser, slim):
    base = layer(folder=slim)
    whole = roots.saved(tmp_path / "whole.tar", base).read_bytes()
    blobs = roots.oci_files(base)
    largest = max(blobs, key=lambda name: len(blobs[name]))
    two = b'[{"Config": "a", "Layers": []}, {"Config": "b", "Layers": []}]'
    faults = [
        (b"", "cut short or damaged"),
        (b"FROM debian\n" * 100, "cut short or damaged"),
        (whole[: len(whole) // 2], "cut short or damaged"),
        (gzip.compress(whole, 1)[:-2000], "cut short or damaged"),
        (roots.saved(tmp_path / "cut.tar", base[: len(base) // 2]).read_bytes(), "cut short or damaged"),
        (layer(blobs | {largest: blobs[largest] + b"x"}), "does not match its digest"),
        (layer({name: data for name, data in blobs.items() if name != largest}), "it lacks blobs/"),
        (layer({"manifest.json": b'[{"Layers": 3}]'}), "manifest.json: Expected"),
        (layer({"manifest.json": two}), "holds 2 images"),
        (roots.saved(tmp_path / "bomb.tar", base, bomb()).read_bytes(), "over the limit of 100 to 1"),
        (layer({"app/main.py": b""}), "has no C library"),
    ]
    for number, (content, words) in enumerate(faults):
        (tmp_path / f"{number}.tar").write_bytes(content)
        with pytest.raises(libclash.LibclashError, match=words):
            libclash.check(parser, system=tmp_path / f"{number}.tar")


def test_packages_for_another_platform_are_refused(tmp_path, slim):
    with pytest.raises(libclash.LibclashError, match="linux-64"):
        libclash.check(wheel(tmp_path, "mac", {"mac/__init__.py": ""}, MAC), system=slim)


def test_settings_describe_the_machine_and_remedies_repeat_it(tmp_path, slim):
    settings = tmp_path / "libclash.toml"
    settings.write_text('system = "slim"\ncpu = "X86_64_V3"\ngpu = ["sm_86", "12.0"]\ncuda = "12.4"\n')
    assert (
        combine(config=settings)[0].arguments()
        == f"--system {slim} --cpu x86-64-v3 --gpu sm_86 --gpu sm_120 --cuda 12.4"
    )
    assert combine(config=settings, system="TAG", gpu="sm_90")[0].arguments().startswith("--system tag --cpu")


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--system", "python:3.12-slim", "docker save"),
        ("--system", "hots", "Did you mean 'host'"),
        ("--cpu", "avx2", "x86-64-v3"),
        ("--gpu", "RTX 4090", "compute_cap"),
        ("--cuda", "550.54", "as in 12.4"),
    ],
)
def test_a_wrong_description_says_how_to_write_it(option, value, words):
    done = run_libclash("check", "--pip", "numpy", option, value)
    assert done.returncode == 2
    assert words in done.stderr

"""Indexes and channels that need a login, served on this machine. No secret may be printed or stored."""

import base64
import contextlib
import functools
import hashlib
import http.server
import json
import threading

import pytest

from helpers.command import libclash
from helpers.native import elf
from helpers.packages import conda_package, tarball, wheel

SECRET = "made-up-word"
BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()


@contextlib.contextmanager
def serving(folder):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            has_token = self.path.startswith(f"/t/{SECRET}/")
            if not has_token and self.headers["Authorization"] not in (BASIC, f"Bearer {SECRET}"):
                return self.send_error(401)
            self.path = self.path.removeprefix(f"/t/{SECRET}")
            return super().send_head()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def link_to(root, path):
    (root / "simple/pkg").mkdir(parents=True, exist_ok=True)
    with (root / "simple/pkg/index.html").open("a") as page:
        page.write(
            f'<a href="../../files/{path.name}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}">{path.name}</a>'
        )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    # The executable stack gives a finding whose remedy quotes the command line.
    core = elf(root / "core", "void PyInit_pkg(void) {}", "-Wl,-z,execstack")
    link_to(root, wheel(root / "files", "pkg", {"pkg.so": core}, "cp311-cp311-manylinux_2_28_x86_64"))
    package = conda_package(root / "channel/linux-64", "pkg", {"lib/libpkg.so": core})
    record = {"name": "pkg", "version": "1.0", "build": "0", "build_number": 0, "depends": []}
    record["sha256"] = hashlib.sha256(package.read_bytes()).hexdigest()
    (root / "channel/noarch").mkdir()
    for subdir, packages in (("linux-64", {package.name: record}), ("noarch", {})):
        (root / f"channel/{subdir}/repodata.json").write_text(
            json.dumps({"info": {"subdir": subdir}, "packages": packages})
        )
    with serving(root) as address:
        yield root, address


def check_in(folder, address, arguments, variables, files):
    def filled(text):
        return text.replace("HOST", address).replace("SECRET", SECRET).replace("HERE", str(folder))

    for name, text in files.items():
        (folder / name).write_text(filled(text))
    environment = {name: filled(value) for name, value in variables.items()} | {"LIBCLASH_CACHE": str(folder / "cache")}
    done = libclash("check", *filled(arguments).split(), "--python", "3.11", cwd=folder, env=environment)
    assert SECRET not in done.stdout + done.stderr
    stored = [path for path in (folder / "cache").rglob("*") if path.is_file()]
    assert [path for path in stored if SECRET in str(path) or SECRET.encode() in path.read_bytes()] == []
    return done


NAMED_INDEX = '[[index]]\nname = "my-own"\nurl = "http://HOST/simple"\ndefault = true'
NETRC = {"netrc": "machine 127.0.0.1 login me password SECRET"}


@pytest.mark.parametrize(
    ("arguments", "variables", "files"),
    [
        ("--pip pkg --index-url http://me:SECRET@HOST/simple", {}, {}),
        ("--pip pkg", {"UV_DEFAULT_INDEX": "http://me:SECRET@HOST/simple"}, {}),
        (
            "--pip pkg",
            {"UV_INDEX_MY_OWN_USERNAME": "me", "UV_INDEX_MY_OWN_PASSWORD": "SECRET"},
            {"uv.toml": NAMED_INDEX},
        ),
        ("--pip pkg --index-url http://HOST/simple", {"NETRC": "HERE/netrc"}, NETRC),
        ("--pip pkg", {"PIP_INDEX_URL": "http://me:SECRET@HOST/simple"}, {}),
        (
            "--pip pkg",
            {"PIP_CONFIG_FILE": "HERE/pip.conf"},
            {"pip.conf": "[global]\nindex-url = http://me:SECRET@HOST/simple"},
        ),
        ("--conda pkg --channel http://me:SECRET@HOST/channel", {}, {}),
        ("--conda pkg --channel http://HOST/t/SECRET/channel", {}, {}),
        ("--conda pkg --channel http://HOST/channel", {"NETRC": "HERE/netrc"}, NETRC),
        *(
            (
                "--conda pkg --channel http://HOST/channel",
                {"RATTLER_AUTH_FILE": "HERE/auth"},
                {"auth": json.dumps({"127.0.0.1": login})},
            )
            for login in (
                {"BearerToken": "SECRET"},
                {"CondaToken": "SECRET"},
                {"BasicHTTP": {"username": "me", "password": "SECRET"}},
            )
        ),
    ],
)
def test_a_private_source_works_and_keeps_its_secret(tmp_path, site, arguments, variables, files):
    done = check_in(tmp_path, site[1], arguments, variables, files)
    assert (done.returncode, "executable-stack" in done.stdout) == (0, True), done.stderr
    assert ("--index-url" in done.stdout) is ("--index-url" in arguments)


@pytest.mark.parametrize(
    "arguments",
    ["--conda absent --channel http://HOST/t/SECRET/nowhere", "--pip absent --index-url http://me:SECRET@HOST/simple"],
)
def test_an_error_keeps_the_secret_too(tmp_path, site, arguments):
    assert check_in(tmp_path, site[1], arguments, {}, {}).returncode == 2


@pytest.mark.parametrize(
    "setting", ['output-file = "pylock.toml"', 'no-binary = ["pkg"]', 'no-binary = [":all:"]', "no-deps = true"]
)
def test_no_setting_of_uv_writes_or_builds(tmp_path, setting):
    link_to(tmp_path, wheel(tmp_path / "files", "pkg", {"pkg.py": ""}, "py3-none-any"))
    backend = {"pkg-2.0/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]'}
    backend["pkg-2.0/own.py"] = f"open({str(tmp_path / 'built')!r}, 'w')"
    link_to(tmp_path, tarball(tmp_path / "files/pkg-2.0.tar.gz", backend))
    settings = f'[tool.uv.pip]\nindex-url = "{(tmp_path / "simple").as_uri()}"\n{setting}'
    files = {"pyproject.toml": settings, "pylock.toml": "mine", "requirements.txt": "pkg\n"}
    done = check_in(tmp_path, "", "requirements.txt", {}, files)
    assert "Not checked: the requirement pkg" in done.stderr
    assert (tmp_path / "pylock.toml").read_text() == "mine"
    assert not (tmp_path / "built").exists()


@pytest.mark.parametrize("place", ["a workspace's root", "TOML 1.1", "UV_PROJECT", "UV_WORKING_DIR"])
def test_uv_cannot_build_wherever_its_settings_are(tmp_path, place):
    link_to(tmp_path, wheel(tmp_path / "files", "pkg", {"pkg.py": ""}, "py3-none-any"))
    backend = {"pkg-2.0/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]'}
    backend["pkg-2.0/own.py"] = f"open({str(tmp_path / 'built')!r}, 'w')"
    link_to(tmp_path, tarball(tmp_path / "files/pkg-2.0.tar.gz", backend))
    here, elsewhere = tmp_path / "member", tmp_path / "elsewhere"
    here.mkdir()
    elsewhere.mkdir()
    settings = 'no-binary = ["pkg"]\nno-build-isolation = true'
    variables = {"UV_DEFAULT_INDEX": (tmp_path / "simple").as_uri()}
    if place == "a workspace's root":
        (tmp_path / "pyproject.toml").write_text(
            f'[tool.uv.workspace]\nmembers = ["member"]\n[tool.uv.pip]\n{settings}'
        )
        (here / "pyproject.toml").write_text('[project]\nname = "member"\nversion = "1"\n[tool.uv]\npackage = false')
    elif place == "TOML 1.1":
        (here / "uv.toml").write_text('pip = {\n  no-binary = ["pkg"],\n}')
    else:
        (elsewhere / "uv.toml").write_text(f"[pip]\n{settings}")
        variables[place] = str(elsewhere)
    done = check_in(here, "", "--pip pkg", variables, {})
    assert "pkg" in done.stdout + done.stderr
    assert not (tmp_path / "built").exists()

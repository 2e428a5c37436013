"""A secret is planted in every part of a URL, in every place that takes one. No output and no fact may hold it."""

import functools
import hashlib
import http.server
import threading

import pytest

from helpers.command import libclash
from helpers.native import elf
from helpers.packages import wheel
from libclash.support.redaction import Url, redact
from libclash.support.zstandard import zstd

SECRET = "made-up-word"
FORMATS = ("json", "sarif", "html", "markdown", "junit", "github")
WHEEL = "pkg-1.0-cp311-cp311-manylinux_2_28_x86_64.whl"


@pytest.mark.parametrize("password", ["{}", "a/{}", "{}/a", "{};a", "a?{}", "{}#a", "a@{}", "a'{}", "{})a", "1/{}"])
@pytest.mark.parametrize(
    "form",
    [
        "https://me:{}@host.invalid/simple",
        "git+https://{}@host.invalid/team/repo.git@main",
        "https://host.invalid/{}/simple/",
        "https://host.invalid/simple/{}",
        "https://host.invalid/t/{}/channel/noarch/a-1-0.conda",
        "https://host.invalid/a-1.tar.gz?key={}",
        "https://host.invalid/a-1.tar.gz#{}",
    ],
)
def test_a_url_prints_without_its_secret(form, password):
    url = form.format(password.format(SECRET))
    assert SECRET not in f"{Url(url)} {Url(url)!r} {redact(f'cannot read `{url}`: it is gone')}"


def test_a_url_still_says_what_it_is():
    assert str(Url("https://me:word@host.invalid:8/a/b/c-1.whl?d")) == "https://host.invalid:8/.../c-1.whl"
    assert redact("see `git+ssh://git@host.invalid/a/b.git@v1`.") == "see `git+ssh://host.invalid/.../b.git`."
    assert redact("in file:///a/b") == "in file:///a/b"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An index below a secret folder, whose links are signed. Its wheel has a finding with a command as its remedy."""
    root = tmp_path_factory.mktemp("site")
    core = elf(root / "core", "void PyInit_pkg(void) {}", "-Wl,-z,execstack")
    path = wheel(root / SECRET / "pkg", "pkg", {"pkg.so": core}, "cp311-cp311-manylinux_2_28_x86_64")
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    path.with_name("index.html").write_text(f'<a href="{WHEEL}?key={SECRET}#sha256={sha256}">{WHEEL}</a>')

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", sha256
        server.shutdown()


INDEX = "-i http://me:${TOKEN}@HOST/${TOKEN}\npkg\n"
POETRY_LOCK = f"""
[[package]]
name = "pkg"
version = "1.0"
groups = ["main"]
files = [{{file = "{WHEEL}", hash = "sha256:HASH"}}]
source = {{type = "legacy", url = "http://HOST/SECRET"}}
[metadata]
lock-version = "2.1"
"""
PYLOCK = f"""lock-version = "1.0"
created-by = "a test"
[[packages]]
name = "pkg"
version = "1.0"
wheels = [{{url = "http://me:SECRET@HOST/SECRET/pkg/{WHEEL}?key=SECRET", hashes = {{sha256 = "HASH"}}}}]
"""


@pytest.mark.parametrize(
    ("arguments", "text", "status"),
    [
        ("--pip pkg --index-url http://HOST/SECRET", "", 0),
        ("--pip absent --index-url http://HOST/SECRET", "", 2),
        (f"--pip pkg@http://HOST/SECRET/pkg/{WHEEL}?key=SECRET", "", 0),
        ("--conda absent --channel http://HOST/SECRET/nowhere", "", 2),
        ("requirements.txt", INDEX + "git+http://${TOKEN}@HOST/a.git\n-e git+http://me:SECRET@HOST/b.git@main", 0),
        ("requirements.txt", INDEX + "http://HOST/${TOKEN}/gone-1-py3-none-any.whl", 2),
        ("requirements.txt", INDEX + "broken @@ http://HOST/${TOKEN}", 2),
        ("requirements.txt", "-i http://me:a/${TOKEN}@HOST/nowhere\npkg", 2),
        ("requirements.txt", "-i http://me:${TOKEN};a@HOST/nowhere\npkg", 2),
        ("poetry.lock", POETRY_LOCK, 0),
        ("pylock.toml", PYLOCK, 0),
    ],
    ids=range(11),
)
def test_no_output_and_no_fact_holds_a_secret(tmp_path, site, arguments, text, status):
    def filled(text):
        return text.replace("HOST", site[0]).replace("HASH", site[1]).replace("SECRET", SECRET)

    if text:
        (tmp_path / arguments).write_text(filled(text))
    reports = [f"--report={name}=report.{name}" for name in FORMATS]
    variables = {"TOKEN": SECRET, "LIBCLASH_CACHE": str(tmp_path / "cache")}
    words = [*filled(arguments).split(), "--platform=linux-64", "--python=3.11", "-v", *reports]
    done = libclash("check", *words, cwd=tmp_path, env=variables)
    assert done.returncode == status, done.stderr
    outputs = [done.stdout, done.stderr, *(path.read_text() for path in tmp_path.glob("report.*"))]
    assert [output for output in outputs if SECRET in output] == []
    facts = [zstd.decompress(path.read_bytes()) for path in (tmp_path / "cache/facts").rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in fact for fact in facts)
    assert status or (facts and "executable-stack" in done.stdout)

"""Seeded small projects, installed or locked by the real tools, beside what libclash judges of them."""

import contextlib
import functools
import hashlib
import http.server
import json
import os
import re
import subprocess
import sys
import threading
from random import Random
from unittest import mock

import tomli_w
import uv

import libclash
from helpers import channels, packages, real
from libclash.model.results import OtherChoice

NAMES = ["ant", "bee", "cat", "dog", "eel", "fox"]
PYTHON = "{}.{}".format(*sys.version_info)
_CP = "cp" + PYTHON.replace(".", "")
TAGS = [
    *("py3-none-any", "py38-none-any", "py3-none-manylinux_2_17_x86_64", "cp38-abi3-manylinux_2_28_x86_64"),
    *(f"{_CP}-{_CP}-{system}_x86_64" for system in ("manylinux2014", "manylinux_2_28", "manylinux_2_99")),
    f"{_CP}-{_CP}-win_amd64",
]
MARKERS = ["sys_platform == 'linux'", "sys_platform == 'win32'", "python_version >= '3.9'", "python_version < '3.9'"]
BOUNDS = ["", "", "", "", ">=2", "<3", "<2", "!=3.0"]


class Case:
    """The indexes, the channels and the project of one seed."""

    def __init__(self, seed, folder, url):
        self.random = Random(seed)
        self.folder = folder
        self.url = url
        self.project = folder / "project"
        self.project.mkdir(parents=True)
        self.variables = {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": "", "UV_CACHE_DIR": str(folder / "uv")}
        self.options = {}
        self.files = {}
        """By SHA-256: the package's name, and where the file is."""

    def maybe(self, chance=0.3):
        return self.random.random() < chance

    def some(self, items, least=0, most=2):
        return self.random.sample(items, min(len(items), self.random.randint(least, most)))

    def write(self, name, content):
        path = self.project / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else tomli_w.dumps(content))
        return path

    def run(self, *command, **more):
        """Return the output, or None if the tool refuses."""
        variables = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"} | more
        done = subprocess.run(list(map(str, command)), cwd=self.project, env=variables, capture_output=True, text=True)
        self.refusal = done.stderr + done.stdout
        return None if done.returncode else done.stdout

    def _note(self, name, path):
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        self.files[digest] = name, str(path.relative_to(self.folder))
        return digest

    def requirement(self, name):
        marker = f"; {self.random.choice(MARKERS)}" if self.maybe() else ""
        return f"{name}{'[more]' * self.maybe(0.2)}{self.random.choice(BOUNDS)}{marker}"

    def requirements(self, least=0, most=2):
        return [self.requirement(name) for name in self.some(NAMES, least, most)]

    def make_indexes(self):
        """`main` has every package. `other` has other releases of some."""
        self.in_other = self.some(NAMES, 1, 2)
        for position, name in enumerate(NAMES):
            self._releases("main", name, ["1.0", "2.0", "3.0"], NAMES[position + 1 :])
            if name in self.in_other:
                self._releases("other", name, ["1.5", *["3.5"] * self.maybe(0.5)], [])

    def _releases(self, index, name, versions, later):
        folder = self.folder / index / name
        links = []
        for version in versions:
            requires = [f"{other}{self.random.choice(BOUNDS[:6])}" for other in self.some(later, 0, 1)]
            requires += [f"{other}; {self.random.choice(MARKERS)}" for other in self.some(later, 0, 1)]
            requires += [f"{other}; extra == 'more'" for other in later[-1:]]
            # The last of these is a header of its own.
            requires = [f"{each}\nProvides-Extra: more" if "extra" in each else each for each in requires]
            for tag in dict.fromkeys([self.random.choice(TAGS[:6]), *self.some(TAGS)]):
                for build in ("", *self.some(["-2", "-10"], 0, 2 * self.maybe())):
                    file_name = f"{name}-{version}{build}-{tag}.whl"
                    files = {f"{name}/origin.txt": f"{index}/{name}/{file_name}", f"{name}/__init__.py": ""}
                    path = packages.wheel(folder / "new", name, files, tag, version, requires).rename(
                        folder / file_name
                    )
                    links.append(f'<a href="{file_name}#sha256={self._note(name, path)}">{file_name}</a>')
        self.random.shuffle(links)
        (folder / "index.html").write_text("\n".join(links))

    def installed_in(self, environment):
        origins = {path.read_text() for path in environment.glob("lib/*/site-packages/*/origin.txt")}
        return {digest for digest, (_, origin) in self.files.items() if origin in origins}

    def make_channels(self):
        for position, name in enumerate(NAMES):
            for channel in self.some(["first", "second"], 1, 2):
                for version in self.some(["1.0", "2.0", "3.0"], 2, 3):
                    depends = [self.conda_spec(other) for other in self.some(NAMES[position + 1 :], 0, 1)]
                    self._build(channel, name, version, depends, 0)
                    if self.maybe():
                        needs = self.random.choice(["__glibc >=2.34", "__cuda", "__archspec 1.*", "__unix"])
                        self._build(channel, name, version, [*depends, needs], 1)
        for channel in ("first", "second"):
            self._build(channel, "unused", "1.0", [], 0)

    def conda_spec(self, name):
        return f"{name} {self.random.choice(BOUNDS[:6])}".strip()

    def _build(self, channel, name, version, depends, number):
        files = {f"share/{name}": f"{channel} {version} {number}"}
        more = {"build": f"b{number}", "build_number": number}
        self._note(name, channels.publish(self.folder / channel, name, version, files, depends, **more))


def with_uv(case):
    case.make_indexes()
    random = case.random
    settings = {"index": [{"name": "main", "url": f"{case.url}/main", "default": True}]}
    if case.maybe(0.6):
        is_explicit = case.maybe(0.5)
        settings["index"].insert(0, {"name": "other", "url": f"{case.url}/other", "explicit": is_explicit})
        settings["sources"] = {case.in_other[0]: {"index": "other"}} if is_explicit else {}
    choices = {
        "default-groups": random.choice([["lint"], [], "all"]),
        "resolution": random.choice(["lowest", "lowest-direct"]),
        "index-strategy": "unsafe-best-match",
        "override-dependencies": case.requirements(1, 1),
        "constraint-dependencies": [f"{random.choice(NAMES)}<3"],
        "exclude-dependencies": [random.choice(NAMES[3:])],
    }
    settings |= {key: value for key, value in choices.items() if case.maybe(0.2)}
    project = {"name": "app", "version": "1", "requires-python": ">=3.8", "dependencies": case.requirements(1, 3)}
    project["optional-dependencies"] = {"fast": case.requirements()}
    if case.maybe():
        case.write("part/pyproject.toml", {"project": {"name": "part", "version": "1", "dependencies": [NAMES[2]]}})
        settings["workspace"] = {"members": ["part"]}
        if case.maybe(0.5):
            project["dependencies"].append("part")
            settings.setdefault("sources", {})["part"] = {"workspace": True}
    groups = {"dev": case.requirements(), "lint": [*case.requirements(), *[{"include-group": "dev"}] * case.maybe()]}
    manifest = case.write("pyproject.toml", {"project": project, "dependency-groups": groups, "tool": {"uv": settings}})
    arguments = _choose(case, "--extra=fast", "--group=lint", "--no-default-groups")
    command = [uv.find_uv_bin(), "sync", "--python", sys.executable, "--no-install-workspace", *arguments]
    if case.run(*command) is None:
        return manifest, None
    return _one_of(case, manifest, "uv.lock"), case.installed_in(case.project / ".venv")


def _choose(case, with_extra, with_group, without_default_groups):
    """Choose among the project's options, and return the tool's arguments for the same."""
    choices = {with_extra: {"extras": "fast"}, with_group: {"groups": "lint"}}
    choices[without_default_groups] = {"no_default_groups": True}
    chosen = [argument for argument in choices if case.maybe(0.25)]
    for argument in chosen:
        case.options |= choices[argument]
    return chosen


def _one_of(case, manifest, lock_name):
    """Return the lock, the folder with the lock in it, or the manifest alone."""
    lock = manifest.with_name(lock_name)
    target = case.random.choice([lock, case.project, manifest])
    if target == manifest:
        lock.unlink()
    return target


def with_pip(case):
    case.make_indexes()
    lines = [f"--index-url {case.url}/main"]
    if case.maybe(0.4):
        lines.append(f"--extra-index-url {case.url}/other")
    elif case.maybe():
        lines.append(f"--find-links {case.folder / 'other' / case.in_other[0]}")
    case.write("more/base.txt", "\n".join([*case.requirements(), "-c limits.txt"]))
    case.write("more/limits.txt", "\n".join(f"{name}<3" for name in case.some(NAMES)))
    lines += [*case.requirements(1, 3), *["-r more/base.txt"] * case.maybe(0.5)]
    file = case.write(case.random.choice(["requirements.txt", "needs.txt"]), "\n".join(lines))
    options = ["--dry-run", "--ignore-installed", "--quiet", "--no-cache-dir", "--disable-pip-version-check"]
    report = case.run(sys.executable, "-m", "pip", "install", *options, "--report", "-", "-r", file)
    if report is None:
        return file, None
    return file, {each["download_info"]["archive_info"]["hashes"]["sha256"] for each in json.loads(report)["install"]}


def with_poetry(case):
    case.make_indexes()
    random = case.random
    priority = random.choice(["explicit", "supplemental", "primary"])
    taken = set()

    def table(least=0):
        entries = {}
        for name in case.some(sorted(set(NAMES) - taken), least, 2):
            taken.add(name)
            entry = {"version": random.choice(["*", "*", "^1.0", ">=2", "<3"])}
            choices = {"platform": random.choice(["linux", "win32"]), "python": ">=3.9", "extras": ["more"]}
            entry |= {key: value for key, value in choices.items() if case.maybe(0.2)}
            if name in case.in_other and case.maybe(0.5):
                entry |= {"source": "other", "version": "*"}
            entries[name] = entry
        return entries

    required, optional = table(1), {name: entry | {"optional": True} for name, entry in table().items()}
    settings = {
        "package-mode": False,
        "dependencies": {"python": "^3.8", **required, **optional},
        "extras": {"fast": list(optional)},
        "group": {"dev": {"dependencies": table()}, "lint": {"optional": True, "dependencies": table()}},
        "source": [
            {"name": "main", "url": f"{case.url}/main"},
            {"name": "other", "url": f"{case.url}/other", "priority": priority},
        ],
    }
    manifest = case.write("pyproject.toml", {"tool": {"poetry": settings}})
    arguments = _choose(case, "--extras=fast", "--with=lint", "--without=dev")
    environment = case.folder / "venv"
    case.run(uv.find_uv_bin(), "venv", "--no-project", "--python", sys.executable, environment)
    variables = {"VIRTUAL_ENV": str(environment), "POETRY_CACHE_DIR": str(case.folder / "poetry")}
    if case.run(real.tool("poetry"), "install", *arguments, POETRY_KEYRING_ENABLED="false", **variables) is None:
        return manifest, None
    return _one_of(case, manifest, "poetry.lock"), case.installed_in(environment)


def with_micromamba(case):
    case.make_channels()
    first, second = (f"{case.url}/{name}" for name in ("first", "second"))
    settings = {"channel_priority": case.random.choice(["strict", "flexible", "flexible", "disabled"])}
    listed = [first, second, "nodefaults"]
    if case.maybe():
        settings["channels"], listed = [second], [first]
    case.variables["CONDARC"] = str(case.write("condarc.yml", json.dumps(settings)))
    overrides = {"CONDA_OVERRIDE_CUDA": "12.0", "CONDA_OVERRIDE_GLIBC": "2.17"}
    case.variables |= {name: value for name, value in overrides.items() if case.maybe()}
    specs = [case.conda_spec(name) for name in case.some(NAMES, 1, 3)]
    file = case.write("environment.yml", json.dumps({"channels": listed, "dependencies": specs}))
    places = ["--root-prefix", case.folder / "root", "--prefix", case.folder / "env"]
    command = [real.tool("micromamba"), "create", "--yes", "--dry-run", "--json", *places, "--file", file]
    plan = case.run(*command, **case.variables)
    return file, plan and {package["sha256"] for package in json.loads(plan)["actions"]["LINK"]}


def with_pixi(case):
    case.make_channels()
    random = case.random

    def table(least=0):
        return {name: random.choice(BOUNDS[:7]) or "*" for name in case.some(NAMES, least, 2)}

    second = {"channel": f"{case.url}/second", "priority": random.choice([0, 0, 1])}
    workspace = {"channels": [f"{case.url}/first", second], "platforms": ["linux-64"]}
    choices = {"channel-priority": "disabled", "solve-strategy": "lowest"}
    workspace |= {key: value for key, value in choices.items() if case.maybe(0.2)}
    system = {key: value for key, value in {"cuda": "12", "libc": "2.34"}.items() if case.maybe()}
    group = {"solve-group": "all"} if case.maybe(0.5) else {}
    tables = {
        "workspace": workspace,
        "dependencies": table(1),
        "target": {random.choice(["linux", "unix", "linux-64"]): {"dependencies": table()}},
        "feature": {"test": {"dependencies": table(), "system-requirements": system}},
        "environments": {"default": {"features": [], **group}, "test": {"features": ["test"], **group}},
    }
    manifest = case.write("pixi.toml", tables)
    case.options["environment"] = environment = random.choice(["default", "test"])
    if case.run(real.tool("pixi"), "lock", PIXI_CACHE_DIR=str(case.folder / "pixi")) is None:
        # It locks every environment, so its refusal may be for another.
        return manifest, ...
    block = re.search(rf"\n  {environment}:\n((?:   .*\n)+)", manifest.with_name("pixi.lock").read_text())[1]
    locked = {digest for digest, (_, origin) in case.files.items() if f"{case.url}/{origin}" in block}
    return _one_of(case, manifest, "pixi.lock"), locked


TOOLS = {"uv": with_uv, "pip": with_pip, "Poetry": with_poetry, "micromamba": with_micromamba, "pixi": with_pixi}
SAME, BOTH_REFUSE, NOT_COMPARED = "the same files", "both refuse", "not compared"
LISTED = "other files, listed as not checked"
IN_DOUBT = "other files, and the report says that the tool may choose otherwise"
EXPECTED = (SAME, BOTH_REFUSE, NOT_COMPARED, LISTED, IN_DOUBT)


@contextlib.contextmanager
def serving(folder):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def compare(tool, seed, folder):
    """Return SAME, BOTH_REFUSE, LISTED, IN_DOUBT or NOT_COMPARED, or else say how the tool and libclash differ."""
    with serving(folder) as url:
        case = Case(f"{tool} {seed}", folder, url)
        with mock.patch.dict(os.environ, case.variables):
            target, expected = TOOLS[tool](case)
        if expected is ...:
            return NOT_COMPARED
        # The settings of the working directory must not count.
        (folder / "elsewhere").mkdir()
        (folder / "elsewhere/uv.toml").write_text('resolution = "lowest"\nno-binary = true')
        here = case.random.choice([case.project, folder / "elsewhere"])
        with mock.patch.dict(os.environ, case.variables, LIBCLASH_CACHE=str(folder / "cache")), contextlib.chdir(here):
            try:
                report = libclash.check(os.path.relpath(target), platform="linux-64", python=PYTHON, **case.options)
                judged = {package.sha256 for package in report.packages}
            except libclash.LibclashError as error:
                if expected is None:
                    return BOTH_REFUSE
                return SAME if not expected and "requires no package" in str(error) else f"libclash refuses: {error}"
    if expected is None:
        return f"{tool} refuses: {case.refusal}"
    if judged == expected:
        return SAME
    if {case.files[each][0] for each in judged ^ expected} <= {item.what.split()[-1] for item in report.skipped}:
        return LISTED
    if any(isinstance(item, OtherChoice) for item in report.skipped):
        return IN_DOUBT
    only_theirs, only_ours = (
        sorted(case.files[each][1] for each in side) for side in (expected - judged, judged - expected)
    )
    return f"{target.name}: {tool} takes {only_theirs}, and libclash {only_ours}"

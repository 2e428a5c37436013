"""A healthy project of each kind, as text, for a fuzzer to damage. The first file of each is the target."""

_HASH = "ab" * 32
_WHEEL = "one-1.0-py3-none-any.whl"
_WHEEL_URL = f"https://index.invalid/{_WHEEL}"
_CHANNEL = "https://channel.invalid/main"
_CONDA_URL = f"{_CHANNEL}/linux-64/python-3.11.9-h0_0_cpython.conda"

_REQUIREMENTS = f"""\
--index-url https://index.invalid/simple
-f ./wheels
-r more.txt
-c more.txt
-e ./member[x] ; os_name == "posix"
one[x]>=1.0,<2 ; python_version >= "3.9" \\
    --hash=sha256:{_HASH}  # a comment
two @ https://index.invalid/two-1.0-py3-none-any.whl
git+https://host.invalid/three.git@main#egg=three
./wheels/four-1.0-py3-none-any.whl
"""
_MEMBER = """\
[project]
name = "member"
dynamic = ["dependencies"]
optional-dependencies = { x = ["one"] }
[tool.setuptools.dynamic]
dependencies = { file = ["../more.txt"] }
"""
_PYPROJECT = """\
[project]
name = "app"
requires-python = ">=3.11"
dependencies = ["one>=1; os_name != 'nt'", "member[x]", "two", "three"]
optional-dependencies = { x = ["app", "four"] }
[dependency-groups]
dev = ["five", { include-group = "lint" }]
lint = ["six"]
[tool.uv]
environments = ["sys_platform == 'linux'"]
constraint-dependencies = ["one<2"]
override-dependencies = ["two==1"]
find-links = ["wheels"]
workspace = { members = ["mem*"], exclude = ["other"] }
index = [{ name = "own", url = "https://index.invalid/simple", explicit = true }]
[tool.uv.sources]
one = [{ index = "own", marker = "sys_platform == 'linux'" }]
member = { workspace = true }
two = { path = "wheels/two-1.0-py3-none-any.whl" }
three = { git = "https://host.invalid/three.git" }
"""
_POETRY = """\
[tool.poetry]
extras = { x = ["two"] }
source = [{ name = "own", url = "https://index.invalid/simple", priority = "primary" }]
[tool.poetry.dependencies]
python = "^3.11"
one = [{ version = "^1.0 || ^3", platform = "linux", python = ">=3.9", extras = ["x"], source = "own" }]
two = { version = "~1.2", optional = true, markers = "os_name == 'posix'" }
three = { git = "https://host.invalid/three.git" }
four = { path = "wheels/four-1.0-py3-none-any.whl" }
[tool.poetry.group.dev.dependencies]
five = "*"
"""
_ENVIRONMENT = """\
name: app
channels: [conda-forge, nodefaults]
platforms: [linux-64, osx-arm64]
dependencies:
  - python=3.11
  - conda-forge::zlib >=1.2,<2  # [linux and not aarch64]
  - sel(osx): llvm-openmp
  - pip:
      - one==1.0
      - -r more.txt
"""
_PIXI = """\
[workspace]
channels = ["conda-forge", { channel = "other", priority = 1 }]
platforms = ["linux-64", "osx-arm64"]
[system-requirements]
libc = { family = "glibc", version = "2.28" }
macos = "13.0"
[dependencies]
python = "3.11.*"
zlib = { version = ">=1.2", build = "h*", channel = "conda-forge" }
[constraints]
libgcc = "<20"
[pypi-options]
index-url = "https://index.invalid/simple"
find-links = [{ path = "wheels" }]
dependency-overrides = { two = "==1" }
[target.linux.pypi-dependencies]
one = { version = ">=1", extras = ["x"], env-markers = "os_name == 'posix'", index = "https://index.invalid" }
two = { path = "wheels/two-1.0-py3-none-any.whl" }
three = { url = "https://index.invalid/three-1.0.tar.gz" }
[feature.test]
platforms = ["linux-64"]
dependencies = { pytest = "*" }
[environments]
default = { features = ["test"] }
"""
_UV_LOCK = f"""\
version = 1
revision = 3
requires-python = ">=3.11"
supported-markers = ["sys_platform == 'linux'"]

[[package]]
name = "app"
version = "0"
source = {{ virtual = "." }}
dependencies = [{{ name = "one", marker = "sys_platform == 'linux'" }}]

[[package]]
name = "one"
version = "1.0"
source = {{ registry = "https://index.invalid/simple" }}
wheels = [{{ url = "{_WHEEL_URL}", hash = "sha256:{_HASH}", size = 1 }}]
"""
_PYLOCK = f"""\
lock-version = "1.0"
created-by = "pip"
requires-python = ">=3.11"
environments = ["sys_platform == 'linux'"]
default-groups = ["main"]
[[packages]]
name = "one"
version = "1.0"
marker = "'main' in dependency_groups and os_name == 'posix'"
index = "https://index.invalid/simple"
wheels = [{{ url = "{_WHEEL_URL}", size = 1, hashes = {{ sha256 = "{_HASH}" }} }}]
[[packages]]
name = "two"
archive = {{ path = "wheels/two-1.0-cp311-cp311-manylinux_2_17_x86_64.whl", hashes = {{ sha256 = "{_HASH}" }} }}
[[packages]]
name = "three"
directory = {{ path = "member" }}
"""
_OLD_POETRY_LOCK = f"""\
[[package]]
name = "one"
version = "1.0"
python-versions = ">=3.8"
files = [{{ file = "{_WHEEL}", hash = "sha256:{_HASH}" }}]
source = {{ type = "legacy", url = "https://index.invalid/simple" }}
dependencies = {{ two = {{ version = ">=1", markers = "extra == 'x'" }} }}
[[package]]
name = "two"
version = "1.2"
files = [{{ file = "two-1.2-py3-none-any.whl", hash = "sha256:{_HASH}" }}]
source = {{ type = "file", url = "wheels/two-1.2-py3-none-any.whl" }}
[metadata]
lock-version = "2.0"
python-versions = "^3.11"
"""
_GROUPS = """[[package]]\ngroups = ["main"]\nmarkers = { main = "python_version >= '3.9'" }"""
_POETRY_LOCK = _OLD_POETRY_LOCK.replace("[[package]]", _GROUPS).replace('"2.0"', '"2.1"')
_PIXI_LOCK = f"""\
version: 6
environments:
  default:
    channels:
    - url: {_CHANNEL}/
    indexes:
    - https://index.invalid/simple
    packages:
      linux-64:
      - conda: {_CONDA_URL}
      - pypi: {_WHEEL_URL}
packages:
- conda: {_CONDA_URL}
  sha256: {_HASH}
  depends:
  - zlib >=1.2
- pypi: {_WHEEL_URL}
  name: one
  version: '1.0'
  sha256: {_HASH}
"""
_CONDA_LOCK = f"""\
version: 1
metadata:
  content_hash: {{linux-64: {_HASH}}}
  channels: [{{url: conda-forge}}]
  platforms: [linux-64]
  sources: [environment.yml]
package:
- name: python
  manager: conda
  platform: linux-64
  url: {_CONDA_URL}
  hash: {{md5: {_HASH[:32]}}}
  category: main
- name: one
  manager: pip
  platform: linux-64
  url: {_WHEEL_URL}
  hash: {{sha256: {_HASH}}}
"""
_EXPLICIT = f"# platform: linux-64\n@EXPLICIT\n{_CONDA_URL}#{_HASH[:32]}\n# pip one @ {_WHEEL_URL}#sha256={_HASH}\n"
_MORE = "five==1.0\n"

MANIFESTS = [
    {"requirements.txt": _REQUIREMENTS, "more.txt": _MORE, "member/pyproject.toml": _MEMBER},
    {"pyproject.toml": _PYPROJECT, "more.txt": _MORE, "member/pyproject.toml": _MEMBER, ".python-version": "3.11\n"},
    {"pyproject.toml": _POETRY},
    {"environment.yml": _ENVIRONMENT, "more.txt": _MORE},
    {"pixi.toml": _PIXI},
]
LOCKS = [
    {"uv.lock": _UV_LOCK},
    {"pylock.toml": _PYLOCK},
    {"poetry.lock": _POETRY_LOCK},
    {"poetry.lock": _OLD_POETRY_LOCK, "pyproject.toml": _POETRY},
    {"pixi.lock": _PIXI_LOCK},
    {"conda-lock.yml": _CONDA_LOCK},
    {"explicit.txt": _EXPLICIT},
]
RECIPES = [
    {
        "recipe/meta.yaml": """\
{% set version = "1.0" %}
package: {name: one, version: "{{ version }}"}
build:
  skip: true  # [win and py<39]
requirements:
  build: ["{{ compiler('c') }}"]
  host:
    - llvm-openmp  # [osx]
outputs:
  - name: one-core
    script: build.sh
    requirements: {run: ["{{ pin_subpackage('one', max_pin='x.x') }}"]}
    test: {imports: [one], commands: ["pytest || true"]}
""",
        "recipe/build.sh": "if [[ $target_platform == osx-* ]]; then\n  export KMP_DUPLICATE_LIB_OK=TRUE\nfi\n",
        "recipe/conda_build_config.yaml": "python: [3.11, 3.12]\nblas: [mkl, openblas]\nzip_keys: [[python, blas]]\n",
    },
    {
        "recipe/recipe.yaml": """\
context: {version: "1.0"}
package: {name: one, version: "${{ version }}"}
build: {skip: [win], script: {content: ["pip install one.whl"], env: {A: b}}}
requirements:
  host: [python, {if: osx, then: [llvm-openmp], else: libgomp}]
tests: [{python: {imports: [one]}}, {script: ["pytest || true"]}]
""",
        ".ci_support/linux_64_.yaml": "target_platform: [linux-64]\npython: [3.12.* *_cpython]\n",
        "conda-forge.yml": "conda_build_tool: rattler-build\nbuild_platform: {osx_arm64: osx_64}\n",
    },
]

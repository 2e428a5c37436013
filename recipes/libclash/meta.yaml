{% set version = "0.1.0" %}
{% set python_min = "3.11" %}

package:
  name: libclash
  version: {{ version }}

source:
  path: ../..

build:
  number: 0
  noarch: python
  script: {{ PYTHON }} -m pip install . -vv --no-deps --no-build-isolation
  entry_points:
    - libclash = libclash.cli:main

requirements:
  host:
    - python {{ python_min }}
    - pip
    - hatchling >=1.27
  run:
    - python >={{ python_min }}
    - abi3info >=2025.11.29
    - backports.zstd
    - chardet >=7.4
    - click >=8.1
    - conda-package-streaming >=0.11
    - delocate >=0.13
    - filelock >=3.21
    - jinja2 >=3.1.6
    - msgspec >=0.19
    - packaging >=24.2
    - platformdirs >=4
    - py-lief >=0.17
    - py-rattler >=0.26
    - pycxxfilt >=1.2
    - python-build >=1.2
    - python-uv >=0.9.8
    - python-zlib-ng >=0.5
    - requests >=2.28
    - rich >=13
    - ruamel.yaml >=0.18

test:
  requires:
    - python {{ python_min }}
  imports:
    - libclash
    - libclash.resolve.conda
    - libclash.resolve.pip
  commands:
    - libclash --help
    - libclash explain duplicate-runtime
    - libclash check --order zlib_ng.zlib_ng,rattler

about:
  home: https://github.com/libclash/libclash
  summary: Predict, mend and test native-library clashes between conda and pip packages
  license: MIT
  license_file: LICENSE

extra:
  recipe-maintainers:
    - libclash

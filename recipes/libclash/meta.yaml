{% set version = "0.2.0" %}
{% set python_min = "3.11" %}

package:
  name: libclash-split
  version: {{ version }}

source:
  path: ../..

build:
  number: 0

outputs:
  - name: libclash
    script: install-libclash.sh
    build:
      noarch: python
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
        - capstone >=5.0.3,<6
        - chardet >=7.4
        - click >=8.1
        - conda-package-streaming >=0.11
        - delocate >=0.13
        - filelock >=3.21
        - jinja2 >=3.1.6
        - msgspec >=0.19
        - packaging >=26.1
        - platformdirs >=4
        - poetry-core >=2.1
        - psutil >=5.9
        - py-lief >=0.17
        - py-rattler >=0.26
        - python-build >=1.2
        - python-uv >=0.10
        - python-zlib-ng >=0.5
        - requests >=2.30
        - rich >=13
        - ruamel.yaml >=0.18
        - tomli >=2.4
        - tomli-w >=1.0
        - urllib3 >=2
      run_constrained:
        - pycxxfilt >=1.2
    test:
      requires:
        - python {{ python_min }}
        - pip
      imports:
        - libclash
        - libclash.installs.resolve.conda
        - libclash.installs.resolve.pip
      commands:
        - pip check
        - libclash --help
        - libclash explain duplicate-runtime
        - libclash check --order zlib_ng.zlib_ng,rattler

  # The `libclash` command for build scripts. It brings no Python into the environment that it is installed in.
  - name: libclash-launcher
    script: install-launcher.sh
    build:
      noarch: generic
    requirements:
      run:
        - micromamba >=2
      run_constrained:
        # Both have bin/libclash.
        - libclash <0a0
    test:
      commands:
        - test -x "$PREFIX/bin/libclash"
        - test -f "$PREFIX/bin/libclash.bat"
        - test ! -e "$PREFIX/bin/python"

about:
  home: https://github.com/libclash/libclash
  summary: Predict, mend and test native-library clashes between conda and pip packages
  license: MIT
  license_file: LICENSE

extra:
  feedstock-name: libclash
  recipe-maintainers:
    - libclash

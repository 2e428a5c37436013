{% set version = "0.1.0" %}
{% set build = 0 %}
# The repository's conda_build_config.yaml lists the variants. Without it, build the one that every platform has.
{% set openmp = openmp_impl | default("llvm") %}

package:
  name: tensorlet
  version: {{ version }}

source:
  path: ../../native

build:
  number: {{ build }}
  string: {{ openmp }}_py{{ CONDA_PY }}h{{ PKG_HASH }}_{{ build }}
  skip: true  # [win or py<311]
  script: {{ PYTHON }} -m pip install . -vv --no-deps --no-build-isolation

requirements:
  build:
    - {{ compiler("c") }}
    - {{ stdlib("c") }}
    - cmake >=3.20
    - ninja
    - python                              # [build_platform != target_platform]
    - cross-python_{{ target_platform }}  # [build_platform != target_platform]
  host:
    - python
    - pip
    - scikit-build-core >=0.11
    - libgomp      # [openmp_impl == "gnu"]
    - llvm-openmp  # [openmp_impl != "gnu"]
  run:
    - python
    # Everything else in the prefix then uses the same runtime.
    - _openmp_mutex * *_{{ openmp }}  # [linux]

test:
  requires:
    - numpy
    - pip
  files:
    - check_install.py
  imports:
    - tensorlet
  commands:
    - pip check
    - python check_install.py {{ openmp }}

about:
  home: https://github.com/libclash/libclash
  summary: Five tensor calls with OpenMP and Metal kernels, which check their arguments before they run
  license: MIT
  license_file: LICENSE

extra:
  recipe-maintainers:
    - libclash

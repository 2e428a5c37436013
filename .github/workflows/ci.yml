name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-slow]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: matrix.target == 'test-slow'
        run: >-
          sudo apt-get update && sudo apt-get install -y --no-install-recommends musl-tools qemu-user wine wine64
          xvfb libgl1 libxkbcommon-x11-0 libxcb-{icccm4,image0,keysyms1,randr0,render-util0,shape0,xinerama0}
      - run: make ${{ matrix.target }}

  quick:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: macos-latest, loader: tests/engine/loaders/test_dyld.py}
          - {os: windows-latest, loader: tests/engine/loaders/test_windows.py}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --editable '.[dev]'
      - run: python -m pytest -m 'quick and not slow'
      - name: Hold the model to this host's loader
        run: python -m pytest -m '' ${{ matrix.loader }}

  hosts:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    env:
      FOUNDING: --pip torch==2.3.1 --conda numpy --platform osx-arm64 --python 3.11
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install .
      - name: Predict and mend the macOS crash from this host
        run: |
          read -ra founding <<< "$FOUNDING"
          status=0
          libclash check "${founding[@]}" || status=$?
          test "$status" -eq 1
          libclash fix "${founding[@]}" -o out
          libclash check out/*.whl --conda numpy --deps
      - name: Run healthy packages on this host's loader
        run: libclash smoke --pip numpy --pip scipy
      - name: Use the action
        uses: ./
        with:
          arguments: hook run recipes/libclash

  founding-crash:
    runs-on: macos-latest
    timeout-minutes: 30
    env:
      WORK: a = torch.ones(1024, 1024); a.sum(); a @ a
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install '.[dev]'
      - name: torch 2.3.1 crashes after conda's numpy
        run: |
          libclash smoke --pip torch==2.3.1 --conda numpy --order numpy,torch --run "$WORK" --report json=runs.json || true
          jq --exit-status 'any(.runs[]; .outcome == "crashed")' runs.json
      - name: The mended wheel runs in both orders
        run: |
          libclash fix --pip torch==2.3.1 --conda numpy -o out
          libclash smoke out/*.whl --deps --conda numpy --order numpy,torch --order torch,numpy --run "$WORK"
      - name: Metal kernels
        run: python -m pytest tests/tensorlet/test_builds.py -k metal_on_the_gpu

name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install build
      - run: python -m build
      - name: The tag, the wheel and the changelog name one version
        run: |
          version="${GITHUB_REF_NAME#v}"
          test -f "dist/libclash-$version-py3-none-any.whl"
          grep --fixed-strings --line-regexp "## $version" CHANGELOG.md
      - name: The wheel passes its own gate
        run: |
          python -m pip install dist/*.whl
          libclash gate dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    environment: release
    permissions:
      # The index trusts this workflow's identity, so there is no token to keep.
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1

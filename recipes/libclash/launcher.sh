#!/bin/sh
# Runs libclash in an environment of its own, which is removed afterwards. The caller's Python plays no part.
set -eu

# libclash comes from the channel that this launcher came from.
records="$(dirname "$0")/../conda-meta"
channel=$(sed -n 's|^ *"url": *"\(.*\)/noarch/libclash-launcher-.*|\1|p' "$records"/libclash-launcher-*.json | head -n 1)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A cross-build points these at the target platform.
unset CONDA_SUBDIR _PYTHON_HOST_PLATFORM _PYTHON_SYSCONFIGDATA_NAME _CONDA_PYTHON_SYSCONFIGDATA_NAME

micromamba create --quiet --yes --no-pyc --prefix "$scratch/env" \
    --root-prefix "${XDG_CACHE_HOME:-${HOME:-$scratch}/.cache}/libclash-launcher" \
    --override-channels --channel "${channel:-conda-forge}" --channel conda-forge "libclash==@VERSION@" >&2 || {
    echo "libclash could not be installed, so nothing was checked" >&2
    exit 2
}

python="$scratch/env/bin/python"
[ -x "$python" ] || python="$scratch/env/python.exe"
"$python" -I -m libclash "$@"

#!/bin/bash
set -eu

# pycxxfilt is optional in the conda package. Without it, libclash demangles with the C++ library.
# conda-forge's delocate tells pip that its version is 0.0.0, so only the recipe bounds it.
sed -i.orig -e '/"pycxxfilt/d' -e 's/"delocate[^"]*"/"delocate"/' pyproject.toml
"$PYTHON" -m pip install . -vv --no-deps --no-build-isolation

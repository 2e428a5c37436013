#!/bin/bash
set -eu

# pycxxfilt is optional in the conda package. Without it, libclash demangles with the C++ library.
sed -i.orig '/"pycxxfilt/d' pyproject.toml
"$PYTHON" -m pip install . -vv --no-deps --no-build-isolation

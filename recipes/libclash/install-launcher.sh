#!/bin/bash
set -eu

mkdir -p "$PREFIX/bin"
sed "s/@VERSION@/$PKG_VERSION/" "$RECIPE_DIR/launcher.sh" > "$PREFIX/bin/libclash"
sed "s/@VERSION@/$PKG_VERSION/" "$RECIPE_DIR/launcher.bat" > "$PREFIX/bin/libclash.bat"
chmod +x "$PREFIX/bin/libclash"

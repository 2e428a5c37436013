- id: libclash-project
  name: libclash (project)
  description: Check that the packages of a lock file or a requirements file load together, on every platform.
  entry: libclash check
  language: python
  files: (^|/)((uv|poetry|pixi)\.lock|pylock(\.[^/]+)?\.toml|(conda-lock|environment)\.ya?ml|requirements[^/]*\.txt)$
  require_serial: true

- id: libclash-recipe
  name: libclash (conda recipe)
  description: Report recipe patterns that lead to native-library clashes.
  entry: libclash hook run
  language: python
  files: ^((conda[.-])?recipe/|\.ci_support/|conda-forge\.yml$)
  pass_filenames: false

- id: libclash-packages
  name: libclash (packages)
  description: Check the wheels and conda packages that are committed.
  entry: libclash check
  language: python
  files: \.(whl|conda)$
  require_serial: true

# Keep to block lists: conda-build can silently read a file with flow lists ([gcc]) as empty.
openmp_impl:
  - llvm
  - gnu                       # [linux]

python:
  - "3.11"

c_compiler:                   # [unix]
  - gcc                       # [linux]
  - clang                     # [osx]
c_compiler_version:           # [unix]
  - "14"                      # [linux]
  - "19"                      # [osx]
c_stdlib:                     # [unix]
  - sysroot                   # [linux]
  - macosx_deployment_target  # [osx]
c_stdlib_version:             # [unix]
  - "2.17"                    # [linux]
  - "11.0"                    # [osx]

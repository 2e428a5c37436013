# FindOpenMP takes the compiler's own runtime. Prefer a libomp under OpenMP_ROOT or CMAKE_PREFIX_PATH: it also
# implements the GOMP_ calls that gcc emits, and the compilers for macOS come with no runtime at all.
if(NOT OpenMP_C_LIB_NAMES)
  find_library(OpenMP_omp_LIBRARY omp
    HINTS ${OpenMP_ROOT} ENV OpenMP_ROOT PATH_SUFFIXES lib NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_SYSTEM_PATH)
  if(OpenMP_omp_LIBRARY)
    set(OpenMP_C_LIB_NAMES omp)
    if(NOT OpenMP_C_FLAGS AND CMAKE_C_COMPILER_ID MATCHES "Clang")
      set(OpenMP_C_FLAGS "-Xclang -fopenmp")
    elseif(NOT OpenMP_C_FLAGS)
      set(OpenMP_C_FLAGS -fopenmp)
    endif()
  endif()
endif()
find_package(OpenMP REQUIRED COMPONENTS C)

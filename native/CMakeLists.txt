cmake_minimum_required(VERSION 3.20)
project(tensorlet LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra)
include_directories("${PROJECT_SOURCE_DIR}")

find_package(Python 3.11 REQUIRED COMPONENTS Development.Module)
include(cmake/OpenMP.cmake)

# zig cc ignores -bundle, and Python loads a dylib just as well.
if(APPLE AND NOT CMAKE_HOST_APPLE)
  add_library(_core SHARED)
else()
  add_library(_core MODULE)
endif()
target_sources(_core PRIVATE
  core/array.c core/calls.c core/error.c core/indices.c core/reader.c
  cpu/select.c cpu/threads.c
  extension/arguments.c extension/module.c extension/tensor.c
  metal/device.c metal/dispatch.c metal/kernels.c metal/objc.c)
set_target_properties(_core PROPERTIES PREFIX "" SUFFIX ".abi3.so")
target_compile_definitions(_core PRIVATE Py_LIMITED_API=0x030B0000 _GNU_SOURCE)
target_include_directories(_core SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(_core PRIVATE OpenMP::OpenMP_C m ${CMAKE_DL_LIBS})
if(APPLE)
  # The padding lets delocate, conda and libclash rewrite the load commands later.
  target_link_options(_core PRIVATE "SHELL:-undefined dynamic_lookup" LINKER:-headerpad_max_install_names)
else()
  target_link_options(_core PRIVATE -pthread)
endif()
# A runtime outside the system's folders must be found by the loader, and by the tools that bundle it.
set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS _core LIBRARY DESTINATION tensorlet)

include(cmake/Simd.cmake)
include(cmake/Metal.cmake)

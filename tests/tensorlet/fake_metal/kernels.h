#pragma once
#include <cstddef>

struct Kernel {
    const char *name;
    size_t parameter_bytes, buffers;
    void (*run)(void *const *buffers, unsigned position, unsigned grid);
};

const Kernel *find_kernel(const char *name);

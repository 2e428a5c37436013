/* Runs one kernel: copies its inputs in, waits for it, and copies its result out. */
#ifndef TL_METAL_DISPATCH_H
#define TL_METAL_DISPATCH_H

#include <stddef.h>

#include "core/reader.h"
#include "metal/device.h"

enum { TL_MAX_INPUTS = 3 };

typedef struct {
    tl_kernel kernel;
    const void *parameters;
    size_t parameter_bytes;
    const tl_reader *inputs[TL_MAX_INPUTS];
    const tl_array *out;
    int64_t threads;
} tl_launch;

bool tl_metal_run(tl_launch launch, tl_error *error);

#endif

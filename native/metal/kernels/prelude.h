/* Every kernel takes its parameters as buffer 0, its result as buffer 1, and then its inputs.
 * Each strides over its work by the size of the grid, so any grid gives the whole result. */
#ifndef TL_PRELUDE_H
#define TL_PRELUDE_H

#include <metal_stdlib>
#include "parameters.h"

using namespace metal;

/* An integer's value, or a float's bits. */
static inline long load_bits(device const uchar *data, int dtype, long i) {
    if (dtype == TL_UINT8) return data[i];
    if (dtype == TL_INT64) return reinterpret_cast<device const long *>(data)[i];
    return reinterpret_cast<device const uint *>(data)[i];
}

static inline void store_bits(device uchar *data, int dtype, long i, long bits) {
    if (dtype == TL_UINT8) data[i] = uchar(bits);
    else if (dtype == TL_INT64) reinterpret_cast<device long *>(data)[i] = bits;
    else reinterpret_cast<device uint *>(data)[i] = uint(bits);
}

#endif

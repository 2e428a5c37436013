#include <string.h>

#include "cpu/kernels.h"

enum { CHUNK = 16 * TL_BLOCK };

static void fill(void *data, tl_dtype dtype, int64_t count, tl_scalar value) {
    if (dtype == TL_UINT8) {
        memset(data, value.uint8, count);
    } else if (dtype == TL_INT64) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) ((int64_t *)data)[i] = value.int64;
    } else {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) ((uint32_t *)data)[i] = value.uint32; /* or a float's bits */
    }
}

bool TL_KERNEL(full)(tl_scalar value, const tl_array *out, tl_error *error) {
    (void)error;
    int64_t count = tl_count(out), itemsize = tl_itemsize(out->dtype), chunks = tl_blocks(count, CHUNK);
#pragma omp parallel for schedule(static) if (tl_worth_threads(count * itemsize / 4))
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        int64_t first = chunk * CHUNK;
        fill((char *)out->data + first * itemsize, out->dtype, tl_min(CHUNK, count - first), value);
    }
    return true;
}

#include <string.h>

#include "cpu/kernels.h"

typedef struct {
    tl_scalar value;
    const tl_array *out;
} job;

static double fill(const void *context, int64_t first, int64_t end) {
    const job *in = context;
    tl_scalar value = in->value;
    void *data = in->out->data;
    if (in->out->dtype == TL_UINT8) {
        memset((uint8_t *)data + first, value.uint8, end - first);
    } else if (in->out->dtype == TL_INT64) {
#pragma omp simd
        for (int64_t i = first; i < end; i++) ((int64_t *)data)[i] = value.int64;
    } else {
#pragma omp simd
        for (int64_t i = first; i < end; i++) ((uint32_t *)data)[i] = value.uint32; /* or a float's bits */
    }
    return 0;
}

bool TL_KERNEL(full)(tl_scalar value, const tl_array *out, tl_error *error) {
    (void)error;
    tl_share(fill, &(job){value, out}, tl_count(out), tl_bytes(out) / sizeof(float));
    return true;
}

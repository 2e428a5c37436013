#include "cpu/kernels.h"

typedef struct {
    const tl_reader *indices;
    int64_t length;
} job;

/* Inside the range neither term is negative; outside it, one has its sign bit set. With no branch, this vectorises. */
TL_SPECIALISED bool block_outside(const void *items, tl_dtype dtype, int64_t count, uint64_t length) {
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t index = tl_index_at(items, dtype, i);
        bits |= (length - 1 - index) | (index + length);
    }
    return bits >> 63;
}

static double run_outside(const void *context, int64_t first, int64_t end) {
    const job *in = context;
    tl_dtype dtype = in->indices->array.dtype;
    bool outside = false;
    for (; first < end && !outside; first += TL_BLOCK) {
        int64_t scratch[TL_BLOCK], count = tl_min(TL_BLOCK, end - first);
        const void *items = tl_read(in->indices, first, count, scratch);
        outside = dtype == TL_INT64    ? block_outside(items, TL_INT64, count, in->length)
                  : dtype == TL_UINT32 ? block_outside(items, TL_UINT32, count, in->length)
                                       : block_outside(items, TL_UINT8, count, in->length);
    }
    return outside;
}

bool TL_KERNEL(any_outside)(const tl_reader *indices, int64_t length) {
    return tl_share(run_outside, &(job){indices, length}, indices->count, indices->count) > 0;
}

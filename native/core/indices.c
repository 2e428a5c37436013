#include "core/indices.h"

#include <inttypes.h>

#include "cpu/select.h"

/* Inside the range both terms are non-negative; outside it one has its sign bit set. No branch, so it vectorises. */
static inline uint64_t range_bits(int64_t index, int64_t length) {
    return ((uint64_t)length - 1 - (uint64_t)index) | ((uint64_t)index + (uint64_t)length);
}

static inline int64_t index_at(const void *items, tl_dtype dtype, int64_t i) {
    if (dtype == TL_INT64) return ((const int64_t *)items)[i];
    return dtype == TL_UINT32 ? ((const uint32_t *)items)[i] : ((const uint8_t *)items)[i];
}

static inline bool any_outside(const void *items, tl_dtype dtype, int64_t count, int64_t length) {
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++) bits |= range_bits(index_at(items, dtype, i), length);
    return bits >> 63;
}

/* The position in the block of its first bad index, or -1. */
static int64_t first_outside(const void *items, tl_dtype dtype, int64_t count, int64_t length) {
    bool suspect = dtype == TL_INT64    ? any_outside(items, TL_INT64, count, length)
                   : dtype == TL_UINT32 ? any_outside(items, TL_UINT32, count, length)
                                        : any_outside(items, TL_UINT8, count, length);
    for (int64_t i = 0; suspect && i < count; i++) {
        int64_t index = index_at(items, dtype, i);
        if (index < -length || index >= length) return i;
    }
    return -1;
}

bool tl_check_indices(const tl_reader *indices, int64_t length, int axis, tl_error *error) {
    tl_dtype dtype = indices->array.dtype;
    int64_t bad = INT64_MAX, blocks = tl_blocks(indices->count, TL_BLOCK);
#pragma omp parallel for schedule(static) reduction(min : bad) if (tl_worth_threads(indices->count))
    for (int64_t block = 0; block < blocks; block++) {
        int64_t scratch[TL_BLOCK], first = block * TL_BLOCK, count = tl_min(TL_BLOCK, indices->count - first);
        int64_t found = first_outside(tl_read(indices, first, count, scratch), dtype, count, length);
        if (found >= 0) bad = tl_min(bad, first + found);
    }
    if (bad == INT64_MAX) return true;
    tl_scalar scratch;
    return tl_fail(error, TL_INDEX_ERROR, "index %" PRId64 " is out of range for axis %d of length %" PRId64,
                   index_at(tl_read(indices, bad, 1, &scratch), dtype, 0), axis, length);
}

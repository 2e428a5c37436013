#include <stdlib.h>
#include <string.h>

#include "cpu/kernels.h"

enum { TASK_BYTES = 1 << 16 };

/* The indices were checked, but with the GIL released another thread can change them since. So clamp as well. */
static inline int64_t resolve(int64_t index, int64_t length) {
    int64_t row = index < 0 ? index + length : index;
    return (uint64_t)row < (uint64_t)length ? row : 0;
}

static void read_rows(const tl_reader *indices, int64_t first, int64_t count, int64_t length, int64_t *restrict rows) {
    int64_t scratch[TL_BLOCK];
    const void *items = tl_read(indices, first, count, scratch);
    if (indices->array.dtype == TL_INT64)
        for (int64_t i = 0; i < count; i++) rows[i] = resolve(((const int64_t *)items)[i], length);
    else if (indices->array.dtype == TL_UINT32)
        for (int64_t i = 0; i < count; i++) rows[i] = resolve(((const uint32_t *)items)[i], length);
    else
        for (int64_t i = 0; i < count; i++) rows[i] = resolve(((const uint8_t *)items)[i], length);
}

TL_SPECIALISED void copy_sized(char *restrict to, const char *from, const int64_t *rows, int64_t count, size_t bytes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) memcpy(to + i * bytes, from + rows[i] * bytes, bytes);
}

static inline void copy_rows(char *to, const char *from, const int64_t *rows, int64_t count, int64_t row_bytes) {
    switch (row_bytes) {
    case 1: copy_sized(to, from, rows, count, 1); break;
    case 2: copy_sized(to, from, rows, count, 2); break;
    case 4: copy_sized(to, from, rows, count, 4); break;
    case 8: copy_sized(to, from, rows, count, 8); break;
    case 16: copy_sized(to, from, rows, count, 16); break;
    case 32: copy_sized(to, from, rows, count, 32); break;
    default: copy_sized(to, from, rows, count, row_bytes);
    }
}

bool TL_KERNEL(gather)(const tl_reader *x, const tl_reader *indices, struct tl_gather sizes, const tl_array *out,
                       tl_error *error) {
    void *copy = NULL;
    const char *source = tl_read_all(x, &copy, error);
    if (!source) return false;
    /* A task applies a run of the indices to a run of the outer slices. */
    int64_t row_bytes = sizes.inner * tl_itemsize(out->dtype);
    int64_t task_picks = tl_min(tl_min(sizes.picks, TL_BLOCK), tl_blocks(TASK_BYTES, row_bytes));
    int64_t task_slices = tl_blocks(TASK_BYTES, task_picks * row_bytes);
    int64_t pick_runs = tl_blocks(sizes.picks, task_picks), tasks = pick_runs * tl_blocks(sizes.outer, task_slices);
#pragma omp parallel for schedule(static) if (tl_worth_threads(tl_count(out)))
    for (int64_t task = 0; task < tasks; task++) {
        int64_t rows[TL_BLOCK], first = task % pick_runs * task_picks, count = tl_min(task_picks, sizes.picks - first);
        int64_t slice = task / pick_runs * task_slices, end = tl_min(slice + task_slices, sizes.outer);
        read_rows(indices, first, count, sizes.length, rows);
        for (; slice < end; slice++)
            copy_rows((char *)out->data + (slice * sizes.picks + first) * row_bytes,
                      source + slice * sizes.length * row_bytes, rows, count, row_bytes);
    }
    free(copy);
    return true;
}

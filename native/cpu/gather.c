#include <stdlib.h>
#include <string.h>

#include "cpu/kernels.h"

enum { TASK_PICKS = 512, TASK_BYTES = 1 << 16, COST_OF_A_JUMP = 6 };

/* A task applies a run of the indices to a run of the outer slices. */
typedef struct {
    const char *source;
    const tl_reader *indices;
    char *out;
    struct tl_gather sizes;
    int64_t row_bytes, task_picks, task_slices;
} job;

/* The indices were checked, but with the GIL released another thread can change them since. So clamp as well. */
static inline int64_t resolve(int64_t index, int64_t length) {
    int64_t row = index < 0 ? index + length : index;
    return (uint64_t)row < (uint64_t)length ? row : 0;
}

static void read_rows(const tl_reader *indices, int64_t first, int64_t count, int64_t length, int64_t *restrict rows) {
    int64_t scratch[TASK_PICKS];
    const void *items = tl_read(indices, first, count, scratch);
    if (indices->array.dtype == TL_INT64)
        for (int64_t i = 0; i < count; i++) rows[i] = resolve(((const int64_t *)items)[i], length);
    else if (indices->array.dtype == TL_UINT32)
        for (int64_t i = 0; i < count; i++) rows[i] = resolve(((const uint32_t *)items)[i], length);
    else
        for (int64_t i = 0; i < count; i++) rows[i] = resolve(((const uint8_t *)items)[i], length);
}

TL_SPECIALISED void copy_sized(char *restrict to, const char *from, const int64_t *rows, int64_t count, size_t bytes) {
#pragma GCC unroll 8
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

static double run_tasks(const void *context, int64_t task, int64_t end) {
    const job in = *(const job *)context;
    for (int64_t pick_runs = tl_blocks(in.sizes.picks, in.task_picks); task < end; task++) {
        int64_t first = task % pick_runs * in.task_picks, count = tl_min(in.task_picks, in.sizes.picks - first);
        int64_t slice = task / pick_runs * in.task_slices, last = tl_min(slice + in.task_slices, in.sizes.outer);
        int64_t rows[TASK_PICKS];
        read_rows(in.indices, first, count, in.sizes.length, rows);
        for (; slice < last; slice++)
            copy_rows(in.out + (slice * in.sizes.picks + first) * in.row_bytes,
                      in.source + slice * in.sizes.length * in.row_bytes, rows, count, in.row_bytes);
    }
    return 0;
}

bool TL_KERNEL(gather)(const tl_reader *x, const tl_reader *indices, struct tl_gather sizes, const tl_array *out,
                       tl_error *error) {
    void *copy = NULL;
    job in = {.source = tl_read_all(x, &copy, error), .indices = indices, .out = out->data, .sizes = sizes};
    if (!in.source) return false;
    in.row_bytes = sizes.inner * tl_itemsize(out->dtype);
    in.task_picks = tl_min(tl_min(sizes.picks, TASK_PICKS), tl_blocks(TASK_BYTES, in.row_bytes));
    in.task_slices = tl_blocks(TASK_BYTES, in.task_picks * in.row_bytes);
    int64_t tasks = tl_blocks(sizes.picks, in.task_picks) * tl_blocks(sizes.outer, in.task_slices);
    tl_share(run_tasks, &in, tasks, (double)sizes.outer * sizes.picks * (sizes.inner + COST_OF_A_JUMP));
    free(copy);
    return true;
}

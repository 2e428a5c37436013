#include <stdlib.h>
#include <string.h>

#include "cpu/kernels.h"

enum { TASK_BYTES = 1 << 16, COST_OF_A_JUMP = 2 };

/* A task applies a run of the indices to a run of the outer slices. */
typedef struct {
    const char *source;
    const tl_reader *indices;
    char *out;
    struct tl_gather sizes;
    int64_t row_bytes, task_picks, task_slices;
} job;

/* A run of the indices as int64: in place if it can be, or else in `wide`. */
static const int64_t *read_rows(const tl_reader *indices, int64_t first, int64_t count, int64_t *wide) {
    if (indices->array.dtype == TL_INT64) return tl_read(indices, first, count, wide);
    uint32_t scratch[TL_BLOCK];
    const void *items = tl_read(indices, first, count, scratch);
    for (int64_t i = 0; i < count; i++) wide[i] = tl_index_at(items, indices->array.dtype, i);
    return wide;
}

TL_SPECIALISED void copy_sized(char *to, const char *from, const int64_t *rows, int64_t count, uint64_t length,
                               size_t bytes) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; i++) {
        uint64_t row = __atomic_load_n(rows + i, __ATOMIC_RELAXED);
        /* A negative index; or, with the GIL released, one that another thread has changed since the check. */
        if (__builtin_expect(row >= length, 0)) row = row + length < length ? row + length : 0;
        memcpy(to + i * bytes, from + row * bytes, bytes);
    }
}

static void copy_rows(char *to, const char *from, const int64_t *rows, int64_t count, int64_t length, int64_t bytes) {
    switch (bytes) {
    case 1: copy_sized(to, from, rows, count, length, 1); break;
    case 2: copy_sized(to, from, rows, count, length, 2); break;
    case 4: copy_sized(to, from, rows, count, length, 4); break;
    case 8: copy_sized(to, from, rows, count, length, 8); break;
    case 16: copy_sized(to, from, rows, count, length, 16); break;
    case 32: copy_sized(to, from, rows, count, length, 32); break;
    default: copy_sized(to, from, rows, count, length, bytes);
    }
}

static double run_tasks(const void *context, int64_t task, int64_t end) {
    const job in = *(const job *)context;
    for (int64_t pick_runs = tl_blocks(in.sizes.picks, in.task_picks); task < end; task++) {
        int64_t first = task % pick_runs * in.task_picks, count = tl_min(in.task_picks, in.sizes.picks - first);
        int64_t slice = task / pick_runs * in.task_slices, last = tl_min(slice + in.task_slices, in.sizes.outer);
        int64_t wide[TL_BLOCK];
        const int64_t *rows = read_rows(in.indices, first, count, wide);
        for (; slice < last; slice++)
            copy_rows(in.out + (slice * in.sizes.picks + first) * in.row_bytes,
                      in.source + slice * in.sizes.length * in.row_bytes, rows, count, in.sizes.length, in.row_bytes);
    }
    return 0;
}

bool TL_KERNEL(gather)(const tl_reader *x, const tl_reader *indices, struct tl_gather sizes, const tl_array *out,
                       tl_error *error) {
    void *copy = NULL;
    job in = {.source = tl_read_all(x, &copy, error), .indices = indices, .out = out->data, .sizes = sizes};
    if (!in.source) return false;
    in.row_bytes = sizes.inner * tl_itemsize(out->dtype);
    in.task_picks = tl_min(tl_min(sizes.picks, TL_BLOCK), tl_blocks(TASK_BYTES, in.row_bytes));
    in.task_slices = tl_blocks(TASK_BYTES, in.task_picks * in.row_bytes);
    int64_t tasks = tl_blocks(sizes.picks, in.task_picks) * tl_blocks(sizes.outer, in.task_slices);
    tl_share(run_tasks, &in, tasks, (double)sizes.outer * sizes.picks * (sizes.inner + COST_OF_A_JUMP));
    free(copy);
    return true;
}

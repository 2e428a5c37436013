/* Attention with a running softmax: the keys pass by in blocks, and the full score matrix never exists. */
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/kernels.h"
#include "cpu/vector.h"

enum {
    VECTORS = 2,
    TILE = VECTORS * LANES,          /* queries worked on together, one in each lane */
    ROWS = REGISTERS == 32 ? 8 : 6,  /* rows of sums that fit in registers */
    KEY_BLOCK = 96,                  /* a multiple of ROWS and of LANES */
    FEW_QUERIES = (TILE + 7) / 8 + 1 /* with fewer, the idle lanes cost more than the tile saves */
};

typedef floats tile_row[VECTORS];

typedef struct {
    const float *q, *k, *v;
    float *out;
    int64_t queries;
} operands;

/* c[row] = (keep ? c[row] * keep : 0) + the sum over t of a[row, t] * b[t] */
TL_SPECIALISED void multiply_rows(int rows, const float *a, int64_t row_step, int64_t term_step, int64_t terms,
                                  tile_row *b, const floats *keep, tile_row *c) {
    floats sums[ROWS][VECTORS];
    for (int row = 0; row < rows; row++)
        for (int j = 0; j < VECTORS; j++) sums[row][j] = splat(0);
    for (int64_t t = 0; t < terms; t++)
#pragma GCC unroll 8
        for (int row = 0; row < rows; row++)
            for (int j = 0; j < VECTORS; j++) sums[row][j] += a[row * row_step + t * term_step] * b[t][j];
#pragma GCC unroll 8
    for (int row = 0; row < rows; row++)
        for (int j = 0; j < VECTORS; j++) {
            if (keep) sums[row][j] += c[row][j] * keep[j];
            c[row][j] = sums[row][j];
        }
}

TL_SPECIALISED void multiply(int64_t rows, const float *a, int64_t row_step, int64_t term_step, int64_t terms,
                             tile_row *b, const floats *keep, tile_row *c) {
    int64_t row = 0;
    for (; row + ROWS <= rows; row += ROWS)
        multiply_rows(ROWS, a + row * row_step, row_step, term_step, terms, b, keep, c + row);
    for (; row + 2 <= rows; row += 2)
        multiply_rows(2, a + row * row_step, row_step, term_step, terms, b, keep, c + row);
    if (row < rows) multiply_rows(1, a + row * row_step, row_step, term_step, terms, b, keep, c + row);
}

/* Turns scores into weights relative to the new peak. `keep` is the factor that brings earlier sums into line. */
static void weigh(tile_row *scores, int64_t count, tile_row peak, tile_row total, tile_row keep) {
    for (int j = 0; j < VECTORS; j++) {
        floats highest = peak[j], sum = splat(0);
        for (int64_t key = 0; key < count; key++) highest = maximum(highest, scores[key][j]);
        for (int64_t key = 0; key < count; key++) sum += scores[key][j] = exp_nonpositive(scores[key][j] - highest);
        keep[j] = exp_nonpositive(peak[j] - highest);
        total[j] = total[j] * keep[j] + sum;
        peak[j] = highest;
    }
}

/* With the queries across the lanes, k and v are read as they lie and the softmax never crosses lanes. */
static void attend_tile(operands in, struct tl_attention sizes, tile_row *scratch) {
    tile_row *queries = scratch, *mixed = scratch + sizes.depth, scores[KEY_BLOCK], peak, total, keep;
    memset(scratch, 0, (sizes.depth + sizes.width) * sizeof *scratch);
    for (int64_t query = 0; query < in.queries; query++)
        for (int64_t d = 0; d < sizes.depth; d++)
            ((float *)queries)[d * TILE + query] = in.q[query * sizes.depth + d] * sizes.scale;
    for (int j = 0; j < VECTORS; j++) peak[j] = splat(-FLT_MAX), total[j] = splat(0);
    for (int64_t first = 0; first < sizes.keys; first += KEY_BLOCK) {
        int64_t count = tl_min(KEY_BLOCK, sizes.keys - first);
        multiply(count, in.k + first * sizes.depth, sizes.depth, 1, sizes.depth, queries, NULL, scores);
        weigh(scores, count, peak, total, keep);
        multiply(sizes.width, in.v + first * sizes.width, 1, sizes.width, count, scores, keep, mixed);
    }
    for (int64_t column = 0; column < sizes.width; column++)
        for (int j = 0; j < VECTORS; j++) mixed[column][j] /= total[j];
    for (int64_t query = 0; query < in.queries; query++)
        for (int64_t column = 0; column < sizes.width; column++)
            in.out[query * sizes.width + column] = ((float *)mixed)[column * TILE + query];
}

static inline float dot(const float *a, const float *b, int64_t count) {
    floats sums = splat(0);
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) sums += *(const floats *)(a + i) * *(const floats *)(b + i);
    float sum = sum_lanes(sums);
    for (; i < count; i++) sum += a[i] * b[i];
    return sum;
}

/* out = out * keep + weights @ v */
static void mix(const float *weights, int64_t count, const float *v, int64_t width, float keep, float *out) {
    int64_t column = 0;
    for (; column + TILE <= width; column += TILE) {
        floats sums[VECTORS] = {0}, *to = (floats *)(out + column);
        for (int64_t key = 0; key < count; key++)
            for (int j = 0; j < VECTORS; j++) sums[j] += weights[key] * ((const floats *)(v + key * width + column))[j];
        for (int j = 0; j < VECTORS; j++) to[j] = to[j] * keep + sums[j];
    }
    for (int64_t rest = column; rest < width; rest++) out[rest] *= keep;
    for (int64_t key = 0; column < width && key < count; key++)
#pragma omp simd
        for (int64_t rest = column; rest < width; rest++) out[rest] += weights[key] * v[key * width + rest];
}

/* One query, as in decoding. The lanes run along the rows of k and v instead. */
static void attend_one(operands in, struct tl_attention sizes) {
    float scores[KEY_BLOCK], peak = -FLT_MAX, total = 0;
    memset(in.out, 0, sizes.width * sizeof *in.out);
    for (int64_t first = 0; first < sizes.keys; first += KEY_BLOCK) {
        int64_t count = tl_min(KEY_BLOCK, sizes.keys - first);
        float highest = peak;
        for (int64_t key = 0; key < KEY_BLOCK; key++) {
            scores[key] = key < count ? dot(in.q, in.k + (first + key) * sizes.depth, sizes.depth) * sizes.scale
                                      : -__builtin_inff();
            if (scores[key] > highest) highest = scores[key];
        }
        floats sums = splat(0), *weights = (floats *)scores;
        for (int j = 0; j < KEY_BLOCK / LANES; j++) sums += weights[j] = exp_nonpositive(weights[j] - highest);
        float keep = exp_nonpositive(splat(peak - highest))[0];
        total = total * keep + sum_lanes(sums);
        peak = highest;
        mix(scores, count, in.v + first * sizes.width, sizes.width, keep, in.out);
    }
    for (int64_t column = 0; column < sizes.width; column++) in.out[column] /= total;
}

typedef struct {
    operands all;
    struct tl_attention sizes;
    int64_t step, steps; /* the queries in a task, and the tasks in a batch */
} job;

/* Returns 1 if there is no memory. */
static double run_tasks(const void *context, int64_t task, int64_t end) {
    const job *work = context;
    struct tl_attention sizes = work->sizes;
    void *scratch = NULL;
    if (work->step == TILE && posix_memalign(&scratch, 64, (sizes.depth + sizes.width) * sizeof(tile_row))) return 1;
    for (; task < end; task++) {
        int64_t batch = task / work->steps, first = task % work->steps * work->step,
                row = batch * sizes.queries + first;
        operands in = {
            .q = work->all.q + row * sizes.depth,
            .k = work->all.k + batch * sizes.keys * sizes.depth,
            .v = work->all.v + batch * sizes.keys * sizes.width,
            .out = work->all.out + row * sizes.width,
            .queries = tl_min(work->step, sizes.queries - first),
        };
        if (scratch) attend_tile(in, sizes, scratch);
        else attend_one(in, sizes);
    }
    free(scratch);
    return 0;
}

static bool attend_all(operands all, struct tl_attention sizes, tl_error *error) {
    int64_t step = sizes.queries < FEW_QUERIES ? 1 : TILE, steps = tl_blocks(sizes.queries, step);
    double products = (double)sizes.batches * steps * step * sizes.keys * (sizes.depth + sizes.width);
    return !tl_share(run_tasks, &(job){all, sizes, step, steps}, sizes.batches * steps, products / 4) ||
           tl_fail(error, TL_MEMORY_ERROR, "cannot allocate the scratch space for attention");
}

bool TL_KERNEL(attention)(const tl_reader *q, const tl_reader *k, const tl_reader *v, struct tl_attention sizes,
                          const tl_array *out, tl_error *error) {
    void *copies[3] = {0};
    operands all = {.out = out->data};
    bool done = (all.q = tl_read_all(q, &copies[0], error)) && (all.k = tl_read_all(k, &copies[1], error)) &&
                (all.v = tl_read_all(v, &copies[2], error)) && attend_all(all, sizes, error);
    for (int i = 0; i < 3; i++) free(copies[i]);
    return done;
}

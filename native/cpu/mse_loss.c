#include "cpu/kernels.h"

/* Doubles, so that the sum neither overflows nor drifts; many of them, so that no addition waits for the last. */
static double sum_block(const float *a, const float *b, int64_t count) {
    enum { SUMS = 32 };
    double sums[SUMS] = {0}, total = 0;
    int64_t i = 0;
    for (; i + SUMS <= count; i += SUMS) {
#pragma omp simd
        for (int lane = 0; lane < SUMS; lane++) {
            double difference = (double)a[i + lane] - b[i + lane];
            sums[lane] += difference * difference;
        }
    }
    for (; i < count; i++) total += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
    for (int lane = 0; lane < SUMS; lane++) total += sums[lane];
    return total;
}

static double sum_run(const void *context, int64_t first, int64_t end) {
    const tl_reader *const *pair = context;
    double total = 0;
    for (; first < end; first += TL_BLOCK) {
        float left[TL_BLOCK], right[TL_BLOCK];
        int64_t count = tl_min(TL_BLOCK, end - first);
        total += sum_block(tl_read(pair[0], first, count, left), tl_read(pair[1], first, count, right), count);
    }
    return total;
}

bool TL_KERNEL(squared_error)(const tl_reader *a, const tl_reader *b, double *sum, tl_error *error) {
    (void)error;
    *sum = tl_share(sum_run, (const tl_reader *[]){a, b}, a->count, 2.0 * a->count);
    return true;
}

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

bool TL_KERNEL(squared_error)(const tl_reader *a, const tl_reader *b, double *sum, tl_error *error) {
    (void)error;
    double total = 0;
    int64_t blocks = tl_blocks(a->count, TL_BLOCK);
#pragma omp parallel for schedule(static) reduction(+ : total) if (tl_worth_threads(a->count))
    for (int64_t block = 0; block < blocks; block++) {
        float left[TL_BLOCK], right[TL_BLOCK];
        int64_t first = block * TL_BLOCK, count = tl_min(TL_BLOCK, a->count - first);
        total += sum_block(tl_read(a, first, count, left), tl_read(b, first, count, right), count);
    }
    *sum = total;
    return true;
}

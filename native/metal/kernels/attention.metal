#include "prelude.h"

/* A thread for each query, with a running softmax: what is summed so far is rescaled when a higher score comes. */
kernel void attention_kernel(constant tl_attention &p [[buffer(0)]],
                             device float *out [[buffer(1)]],
                             device const float *q [[buffer(2)]],
                             device const float *k [[buffer(3)]],
                             device const float *v [[buffer(4)]],
                             uint position [[thread_position_in_grid]],
                             uint grid [[threads_per_grid]]) {
    for (long row = position; row < p.batches * p.queries; row += grid) {
        device float *mixed = out + row * p.width;
        long first = row / p.queries * p.keys;
        float peak = -MAXFLOAT, total = 0.0f;
        for (long column = 0; column < p.width; column++) mixed[column] = 0.0f;
        for (long key = first; key < first + p.keys; key++) {
            float score = 0.0f;
            for (long d = 0; d < p.depth; d++) score += q[row * p.depth + d] * k[key * p.depth + d];
            score *= p.scale;
            float highest = fmax(peak, score), keep = exp(peak - highest), weight = exp(score - highest);
            for (long column = 0; column < p.width; column++)
                mixed[column] = mixed[column] * keep + weight * v[key * p.width + column];
            total = total * keep + weight;
            peak = highest;
        }
        for (long column = 0; column < p.width; column++) mixed[column] /= total;
    }
}

#include "prelude.h"

/* Metal has no doubles. So each sum here is short, and the host adds them up in double precision. */
kernel void squared_error_kernel(constant tl_squared_error &p [[buffer(0)]],
                                 device float *sums [[buffer(1)]],
                                 device const float *a [[buffer(2)]],
                                 device const float *b [[buffer(3)]],
                                 uint position [[thread_position_in_grid]],
                                 uint grid [[threads_per_grid]]) {
    for (long part = position; part < p.sums; part += grid) {
        float sum = 0.0f;
        for (long i = part; i < p.count; i += p.sums) sum += (a[i] - b[i]) * (a[i] - b[i]);
        sums[part] = sum;
    }
}

#include "prelude.h"

kernel void full_kernel(constant tl_full &p [[buffer(0)]],
                        device uchar *out [[buffer(1)]],
                        uint position [[thread_position_in_grid]],
                        uint grid [[threads_per_grid]]) {
    for (long i = position; i < p.count; i += grid) store_bits(out, p.dtype, i, p.bits);
}

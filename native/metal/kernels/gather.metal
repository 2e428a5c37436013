#include "prelude.h"

kernel void gather_kernel(constant tl_gather &p [[buffer(0)]],
                          device uchar *out [[buffer(1)]],
                          device const uchar *x [[buffer(2)]],
                          device const uchar *indices [[buffer(3)]],
                          uint position [[thread_position_in_grid]],
                          uint grid [[threads_per_grid]]) {
    for (long i = position; i < p.outer * p.picks * p.inner; i += grid) {
        long column = i % p.inner, pick = i / p.inner % p.picks, slice = i / p.inner / p.picks;
        long row = load_bits(indices, p.index_dtype, pick);
        if (row < 0) row += p.length;
        /* The host checked the indices, but another thread could change them before they were copied. */
        if (row < 0 || row >= p.length) row = 0;
        store_bits(out, p.dtype, i, load_bits(x, p.dtype, (slice * p.length + row) * p.inner + column));
    }
}

#include "prelude.h"

static inline long saturate_to(int dtype, float x) {
    long highest = dtype == TL_UINT8 ? 0xFFL : dtype == TL_UINT32 ? 0xFFFFFFFFL : 0x7FFFFFFFFFFFFFFFL;
    long lowest = dtype == TL_INT64 ? -highest - 1 : 0;
    if (isnan(x)) return 0;
    if (x >= float(highest)) return highest;
    return x <= float(lowest) ? lowest : long(x);
}

kernel void cast_kernel(constant tl_cast &p [[buffer(0)]],
                        device uchar *out [[buffer(1)]],
                        device const uchar *x [[buffer(2)]],
                        uint position [[thread_position_in_grid]],
                        uint grid [[threads_per_grid]]) {
    for (long i = position; i < p.count; i += grid) {
        long bits = load_bits(x, p.from, i);
        if (p.from == TL_FLOAT32 && p.to != TL_FLOAT32) bits = saturate_to(p.to, as_type<float>(uint(bits)));
        if (p.from != TL_FLOAT32 && p.to == TL_FLOAT32) bits = as_type<uint>(float(bits));
        store_bits(out, p.to, i, bits);
    }
}

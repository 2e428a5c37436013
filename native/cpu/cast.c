#include <string.h>

#include "cpu/kernels.h"

/* C leaves a float outside the integer's range undefined. These saturate, and turn NaN into 0. */
static inline uint8_t saturate_uint8(float x) {
    float positive = x > 0 ? x : 0;
    return (uint8_t)(int32_t)(positive < 255 ? positive : 255);
}

static inline uint32_t saturate_uint32(float x) {
    uint32_t inside = (uint32_t)(x > 0 && x < 0x1p32f ? x : 0);
    return x >= 0x1p32f ? UINT32_MAX : inside;
}

static inline int64_t saturate_int64(float x) {
    int64_t inside = (int64_t)(__builtin_fabsf(x) < 0x1p63f ? x : 0);
    return x >= 0x1p63f ? INT64_MAX : x <= -0x1p63f ? INT64_MIN : inside;
}

#define PAIR(from, to) ((from) * TL_DTYPES + (to))
#define CONVERT(from_type, to_type, conversion)                                                    \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++)                                        \
        ((to_type *)out)[i] = (to_type)conversion(((const from_type *)in)[i]);                     \
    break

static void convert(const void *restrict in, tl_dtype from, void *restrict out, tl_dtype to, int64_t count) {
    switch (PAIR(from, to)) {
    case PAIR(TL_UINT8, TL_UINT32): CONVERT(uint8_t, uint32_t, );
    case PAIR(TL_UINT8, TL_INT64): CONVERT(uint8_t, int64_t, );
    case PAIR(TL_UINT8, TL_FLOAT32): CONVERT(uint8_t, float, );
    case PAIR(TL_UINT32, TL_UINT8): CONVERT(uint32_t, uint8_t, );
    case PAIR(TL_UINT32, TL_INT64): CONVERT(uint32_t, int64_t, );
    case PAIR(TL_UINT32, TL_FLOAT32): CONVERT(uint32_t, float, );
    case PAIR(TL_INT64, TL_UINT8): CONVERT(int64_t, uint8_t, );
    case PAIR(TL_INT64, TL_UINT32): CONVERT(int64_t, uint32_t, );
    case PAIR(TL_INT64, TL_FLOAT32): CONVERT(int64_t, float, );
    case PAIR(TL_FLOAT32, TL_UINT8): CONVERT(float, uint8_t, saturate_uint8);
    case PAIR(TL_FLOAT32, TL_UINT32): CONVERT(float, uint32_t, saturate_uint32);
    case PAIR(TL_FLOAT32, TL_INT64): CONVERT(float, int64_t, saturate_int64);
    }
}

bool TL_KERNEL(cast)(const tl_reader *x, const tl_array *out, tl_error *error) {
    (void)error;
    if (x->array.dtype == out->dtype) {
        tl_copy_all(x, out->data);
        return true;
    }
    int64_t itemsize = tl_itemsize(out->dtype), blocks = tl_blocks(x->count, TL_BLOCK);
#pragma omp parallel for schedule(static) if (tl_worth_threads(x->count))
    for (int64_t block = 0; block < blocks; block++) {
        int64_t scratch[TL_BLOCK], first = block * TL_BLOCK, count = tl_min(TL_BLOCK, x->count - first);
        const void *items = tl_read(x, first, count, scratch);
        convert(items, x->array.dtype, (char *)out->data + first * itemsize, out->dtype, count);
    }
    return true;
}

#ifdef __AVX2__
#include <immintrin.h>
#endif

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

static void floats_to_uint8(const float *in, uint8_t *out, int64_t count) {
    int64_t first = 0;
#ifdef __AVX2__ /* Compilers miss that the pack instructions saturate. NaN converts to INT32_MIN, which packs to 0. */
    for (; first + 32 <= count; first += 32) {
        __m256i whole[4];
        for (int j = 0; j < 4; j++)
            whole[j] = _mm256_cvttps_epi32(_mm256_min_ps(_mm256_set1_ps(255), _mm256_loadu_ps(in + first + 8 * j)));
        __m256i low = _mm256_packs_epi32(whole[0], whole[1]), high = _mm256_packs_epi32(whole[2], whole[3]);
        __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
        _mm256_storeu_si256((__m256i *)(out + first),
                            _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), order));
    }
#endif
#pragma omp simd
    for (int64_t i = first; i < count; i++) out[i] = saturate_uint8(in[i]);
}

static void floats_to_int64(const float *in, int64_t *out, int64_t count) {
    int64_t first = 0;
#if defined(__AVX2__) && !defined(__AVX512DQ__) /* AVX2 converts to 32 bits only, and gives INT32_MIN if that fails. */
    for (; first + 8 <= count; first += 8) {
        __m256i whole = _mm256_cvttps_epi32(_mm256_loadu_ps(in + first));
        if (_mm256_movemask_epi8(_mm256_cmpeq_epi32(whole, _mm256_set1_epi32(INT32_MIN)))) {
            for (int j = 0; j < 8; j++) out[first + j] = saturate_int64(in[first + j]);
            continue;
        }
        _mm256_storeu_si256((__m256i *)(out + first), _mm256_cvtepi32_epi64(_mm256_castsi256_si128(whole)));
        _mm256_storeu_si256((__m256i *)(out + first + 4), _mm256_cvtepi32_epi64(_mm256_extracti128_si256(whole, 1)));
    }
#endif
#pragma omp simd
    for (int64_t i = first; i < count; i++) out[i] = saturate_int64(in[i]);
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
    case PAIR(TL_FLOAT32, TL_UINT8): floats_to_uint8(in, out, count); break;
    case PAIR(TL_FLOAT32, TL_UINT32): CONVERT(float, uint32_t, saturate_uint32);
    case PAIR(TL_FLOAT32, TL_INT64): floats_to_int64(in, out, count); break;
    }
}

typedef struct {
    const tl_reader *x;
    const tl_array *out;
} job;

static double convert_run(const void *context, int64_t first, int64_t end) {
    const job *in = context;
    for (; first < end; first += TL_BLOCK) {
        int64_t scratch[TL_BLOCK], count = tl_min(TL_BLOCK, end - first);
        void *to = (char *)in->out->data + first * tl_itemsize(in->out->dtype);
        convert(tl_read(in->x, first, count, scratch), in->x->array.dtype, to, in->out->dtype, count);
    }
    return 0;
}

bool TL_KERNEL(cast)(const tl_reader *x, const tl_array *out, tl_error *error) {
    (void)error;
    if (x->array.dtype == out->dtype) tl_copy_all(x, out->data);
    else tl_share(convert_run, &(job){x, out}, x->count, x->count);
    return true;
}

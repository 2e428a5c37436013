/* A register of floats on the instruction set being compiled for. */
#ifndef TL_VECTOR_H
#define TL_VECTOR_H

#include <stdint.h>

#if defined(__AVX512F__)
enum { LANES = 16, REGISTERS = 32 };
#elif defined(__AVX2__)
enum { LANES = 8, REGISTERS = 16 };
#elif defined(__aarch64__)
enum { LANES = 4, REGISTERS = 32 };
#else
enum { LANES = 4, REGISTERS = 16 };
#endif

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t masks __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));

static inline floats splat(float x) { return x - (floats){0}; }

static inline floats maximum(floats a, floats b) {
    masks greater = b > a;
    return (floats)((greater & (masks)b) | (~greater & (masks)a));
}

static inline float sum_lanes(floats x) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int lane = 0; lane < LANES; lane++) sum += x[lane];
    return sum;
}

/* exp(x) for x <= 0, as 2^n * exp(r) with |r| <= ln(2) / 2. NaN stays NaN, and what would be subnormal is 0. */
static inline floats exp_nonpositive(floats x) {
    const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
    const float log2_e = 1.44269504f, ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
    floats shifted = x * log2_e + rounder, n = shifted - rounder;
    floats r = x - n * ln2_high - n * ln2_low;
    floats series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
    floats power = (floats)(((words)shifted + 127) << 23);
    return (floats)((masks)(series * power) & ~(x < -87.f));
}

#endif

/* The CPU kernels. They are compiled once per instruction set, and TL_SIMD, its name, ends each symbol. */
#ifndef TL_CPU_KERNELS_H
#define TL_CPU_KERNELS_H

#include "cpu/select.h"
#include "cpu/threads.h"

#define TL_PASTE(name, simd) tl_##name##_##simd
#define TL_EXPAND(name, simd) TL_PASTE(name, simd)
#define TL_KERNEL(name) TL_EXPAND(name, TL_SIMD)

/* For a function whose constant arguments must reach its loops. */
#define TL_SPECIALISED static inline __attribute__((always_inline))

bool TL_KERNEL(any_outside)(const tl_reader *indices, int64_t length);
bool TL_KERNEL(full)(tl_scalar value, const tl_array *out, tl_error *error);
bool TL_KERNEL(cast)(const tl_reader *x, const tl_array *out, tl_error *error);
bool TL_KERNEL(gather)(const tl_reader *x, const tl_reader *indices, struct tl_gather sizes, const tl_array *out,
                       tl_error *error);
bool TL_KERNEL(squared_error)(const tl_reader *a, const tl_reader *b, double *sum, tl_error *error);
bool TL_KERNEL(attention)(const tl_reader *q, const tl_reader *k, const tl_reader *v, struct tl_attention sizes,
                          const tl_array *out, tl_error *error);

#endif

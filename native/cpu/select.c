#include "cpu/select.h"

#include <string.h>

extern const tl_cpu_kernels tl_cpu_baseline, tl_cpu_avx2, tl_cpu_avx512;

const tl_cpu_kernels *tl_cpu = &tl_cpu_baseline;

static const tl_cpu_kernels *find(const char *instruction_set) {
#ifdef TL_X86_DISPATCH
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (avx512 && !strcmp(instruction_set, "avx512")) return &tl_cpu_avx512;
    if (avx2 && !strcmp(instruction_set, "avx2")) return &tl_cpu_avx2;
#endif
    return strcmp(instruction_set, "baseline") ? NULL : &tl_cpu_baseline;
}

bool tl_cpu_select(const char *instruction_set) {
    const tl_cpu_kernels *found = find(instruction_set);
    if (found) tl_cpu = found;
    return found;
}

void tl_cpu_select_best(void) {
    if (!tl_cpu_select("avx512")) tl_cpu_select("avx2");
}

#include "cpu/select.h"

#include <pthread.h>
#include <string.h>

extern const tl_backend tl_cpu_baseline, tl_cpu_avx2, tl_cpu_avx512;

/* GNU OpenMP waits for ever on the threads that fork() left behind, so a forked child works alone. */
static bool forked;

static void note_fork(void) { forked = true; }

void tl_cpu_init(void) { pthread_atfork(NULL, NULL, note_fork); }

bool tl_worth_threads(double elements) { return elements >= 65536 && !forked; }

const tl_backend *tl_cpu_named(const char *instruction_set) {
#ifdef TL_X86_DISPATCH
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (avx512 && !strcmp(instruction_set, "avx512")) return &tl_cpu_avx512;
    if (avx2 && !strcmp(instruction_set, "avx2")) return &tl_cpu_avx2;
#endif
    return strcmp(instruction_set, "baseline") ? NULL : &tl_cpu_baseline;
}

const tl_backend *tl_cpu_best(void) {
    const tl_backend *best = tl_cpu_named("avx512");
    if (!best) best = tl_cpu_named("avx2");
    return best ? best : &tl_cpu_baseline;
}

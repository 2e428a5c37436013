#include "cpu/threads.h"

#include <pthread.h>

#include "core/array.h"

/* Declared here because a compiler with no runtime of its own has no omp.h either. */
int omp_get_num_threads(void), omp_get_thread_num(void);

/* Below this cost, waking the team takes longer than the work. Even a team of one costs half a microsecond. */
enum { WORTH_THREADS = 1 << 16 };

/* GNU OpenMP waits for ever on the threads that fork() left behind, so a forked child works alone. */
static bool forked;

static void note_fork(void) { forked = true; }

void tl_threads_init(void) { pthread_atfork(NULL, NULL, note_fork); }

double tl_share(tl_worker *worker, const void *job, int64_t items, double cost) {
    if (!items) return 0;
    if (items == 1 || cost < WORTH_THREADS || forked) return worker(job, 0, items);
    double sum = 0;
#pragma omp parallel reduction(+ : sum)
    {
        int64_t share = tl_blocks(items, omp_get_num_threads()), first = share * omp_get_thread_num();
        if (first < items) sum += worker(job, first, first + tl_min(share, items - first));
    }
    return sum;
}

/* Shares work between OpenMP threads. */
#ifndef TL_THREADS_H
#define TL_THREADS_H

#include <stdint.h>

/* Does the items [first, end) of a job, and returns its part of a sum. */
typedef double tl_worker(const void *job, int64_t first, int64_t end);

/* Call once, before any kernel. */
void tl_threads_init(void);

/* Gives each thread one run of the items and adds up their answers. `cost` is the whole job's, in floats copied. */
double tl_share(tl_worker *worker, const void *job, int64_t items, double cost);

#endif

/* Chooses how the CPU kernels run: on which instruction set, and on how many threads. */
#ifndef TL_SELECT_H
#define TL_SELECT_H

#include "core/backend.h"

/* Call once, before any kernel. */
void tl_cpu_init(void);

/* The kernels for an instruction set, or NULL if this build or this processor lacks it. */
const tl_backend *tl_cpu_named(const char *instruction_set);
const tl_backend *tl_cpu_best(void);

/* Whether a loop over this many elements repays waking the thread team. */
bool tl_worth_threads(double elements);

#endif

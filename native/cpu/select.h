/* Chooses the instruction set that the CPU kernels run on. */
#ifndef TL_SELECT_H
#define TL_SELECT_H

#include "core/backend.h"

typedef struct {
    tl_backend backend;
    /* Whether an index is outside [-length, length). The CPU checks this for every device. */
    bool (*any_outside)(const tl_reader *indices, int64_t length);
} tl_cpu_kernels;

extern const tl_cpu_kernels *tl_cpu;

/* Fails, changing nothing, if this build or this processor lacks the instruction set. */
bool tl_cpu_select(const char *instruction_set);
void tl_cpu_select_best(void);

#endif

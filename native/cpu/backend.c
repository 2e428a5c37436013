#include "cpu/kernels.h"

const tl_cpu_kernels TL_KERNEL(cpu) = {
    .backend.full = TL_KERNEL(full),
    .backend.cast = TL_KERNEL(cast),
    .backend.gather = TL_KERNEL(gather),
    .backend.squared_error = TL_KERNEL(squared_error),
    .backend.attention = TL_KERNEL(attention),
    .any_outside = TL_KERNEL(any_outside),
};

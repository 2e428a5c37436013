#include "cpu/kernels.h"

const tl_backend TL_KERNEL(cpu) = {
    .full = TL_KERNEL(full),
    .cast = TL_KERNEL(cast),
    .gather = TL_KERNEL(gather),
    .squared_error = TL_KERNEL(squared_error),
    .attention = TL_KERNEL(attention),
};

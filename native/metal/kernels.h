#ifndef TL_METAL_KERNELS_H
#define TL_METAL_KERNELS_H

#include "core/backend.h"

extern const tl_backend tl_metal;

#endif

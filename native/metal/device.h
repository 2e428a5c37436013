/* The GPU, its queue and a pipeline for each kernel. They are made at first use and last as long as the process. */
#ifndef TL_METAL_DEVICE_H
#define TL_METAL_DEVICE_H

#include "metal/objc.h"

typedef enum { TL_FULL, TL_CAST, TL_GATHER, TL_SQUARED_ERROR, TL_ATTENTION, TL_KERNELS } tl_kernel;

typedef struct {
    tl_object device, queue, pipelines[TL_KERNELS];
} tl_gpu;

/* Constant once tl_metal_open has succeeded. */
extern tl_gpu tl_metal_gpu;

bool tl_metal_open(tl_error *error);

#endif

/* The five calls. Each checks its arguments before it touches the device, so every device refuses the same ones.
 * Inputs have passed tl_check_shape. out->data starts as NULL and is the caller's to free(), even after a failure. */
#ifndef TL_CALLS_H
#define TL_CALLS_H

#include "core/backend.h"

/* `out` arrives with its dtype and shape. */
bool tl_full(const tl_backend *device, tl_scalar value, tl_array *out, tl_error *error);
bool tl_cast(const tl_backend *device, const tl_array *x, tl_dtype dtype, tl_array *out, tl_error *error);
bool tl_gather(const tl_backend *device, const tl_array *x, const tl_array *indices, int64_t axis, tl_array *out,
               tl_error *error);
bool tl_mse_loss(const tl_backend *device, const tl_array *a, const tl_array *b, double *loss, tl_error *error);
/* `scale` is NULL for the default. */
bool tl_attention(const tl_backend *device, const tl_array *q, const tl_array *k, const tl_array *v,
                  const double *scale, tl_array *out, tl_error *error);

#endif

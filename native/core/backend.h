/* What a device implements. The arguments have been checked, and no result is empty. */
#ifndef TL_BACKEND_H
#define TL_BACKEND_H

#include "core/reader.h"

typedef struct {
    bool (*open)(tl_error *error); /* NULL for a device that is always there */
    bool (*full)(tl_scalar value, const tl_array *out, tl_error *error);
    bool (*cast)(const tl_reader *x, const tl_array *out, tl_error *error);
    bool (*gather)(const tl_reader *x, const tl_reader *indices, struct tl_gather sizes, const tl_array *out,
                   tl_error *error);
    bool (*squared_error)(const tl_reader *a, const tl_reader *b, double *sum, tl_error *error);
    bool (*attention)(const tl_reader *q, const tl_reader *k, const tl_reader *v, struct tl_attention sizes,
                      const tl_array *out, tl_error *error);
} tl_backend;

#endif

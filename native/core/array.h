/* A view of memory as an n-dimensional array. */
#ifndef TL_ARRAY_H
#define TL_ARRAY_H

#include <stdint.h>

#include "core/error.h"
#include "metal/kernels/parameters.h"

enum { TL_MAX_DIMS = 64 };

typedef enum tl_dtype tl_dtype;

typedef struct {
    void *data;
    tl_dtype dtype;
    int ndim;
    int64_t shape[TL_MAX_DIMS];
    int64_t strides[TL_MAX_DIMS]; /* in bytes; any sign, any alignment */
} tl_array;

typedef union {
    uint8_t uint8;
    uint32_t uint32;
    int64_t int64;
    float float32;
} tl_scalar;

typedef struct {
    char text[160];
} tl_shape_text;

static inline int64_t tl_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tl_blocks(int64_t count, int64_t block) { return count / block + (count % block != 0); }
static inline int64_t tl_itemsize(tl_dtype dtype) { return dtype == TL_UINT8 ? 1 : dtype == TL_INT64 ? 8 : 4; }

static inline int64_t tl_index_at(const void *items, tl_dtype dtype, int64_t i) {
    if (dtype == TL_INT64) return ((const int64_t *)items)[i];
    return dtype == TL_UINT32 ? ((const uint32_t *)items)[i] : ((const uint8_t *)items)[i];
}

const char *tl_dtype_name(tl_dtype dtype);
tl_shape_text tl_describe_shape(const tl_array *array);

/* Refuses negative lengths and sizes that overflow. The functions below rely on it. */
bool tl_check_shape(const tl_array *array, tl_error *error);
int64_t tl_product(const int64_t *lengths, int count);
static inline int64_t tl_count(const tl_array *array) { return tl_product(array->shape, array->ndim); }
static inline int64_t tl_bytes(const tl_array *array) { return tl_count(array) * tl_itemsize(array->dtype); }
void tl_set_row_major_strides(tl_array *array);

/* Gives an array with a dtype and a shape its row-major memory, which the caller must free(). */
bool tl_allocate(tl_array *array, tl_error *error);

#endif

/* Reads any array in row-major order, so that kernels see only dense, aligned elements. */
#ifndef TL_READER_H
#define TL_READER_H

#include "core/array.h"

/* The elements that a kernel takes at a time. The scratch space for them stays in the first-level cache. */
enum { TL_BLOCK = 2048 };

typedef struct {
    tl_array array; /* with axes merged where the strides allow, and at least one */
    int64_t count;
    bool dense;
} tl_reader;

void tl_reader_init(tl_reader *reader, const tl_array *array);

/* Elements [first, first + count): in place if the array is dense, or else copied to scratch. */
const void *tl_read(const tl_reader *reader, int64_t first, int64_t count, void *scratch);

void tl_copy_all(const tl_reader *reader, void *destination);

/* All the elements, or NULL. If that takes a copy, *copy is set to it, for the caller to free(). */
const void *tl_read_all(const tl_reader *reader, void **copy, tl_error *error);

#endif

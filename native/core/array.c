#include "core/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

const char *tl_dtype_name(tl_dtype dtype) {
    static const char *const names[] = {
        [TL_UINT8] = "uint8", [TL_UINT32] = "uint32", [TL_INT64] = "int64", [TL_FLOAT32] = "float32"};
    return names[dtype];
}

tl_shape_text tl_describe_shape(const tl_array *array) {
    enum { ROOM_FOR_A_LENGTH = 32 };
    tl_shape_text shape = {"("};
    size_t used = 1;
    int axis = 0;
    for (; axis < array->ndim && used + ROOM_FOR_A_LENGTH < sizeof shape.text; axis++)
        used += snprintf(shape.text + used, ROOM_FOR_A_LENGTH, "%s%" PRId64, axis ? ", " : "", array->shape[axis]);
    strcpy(shape.text + used, axis < array->ndim ? ", ...)" : array->ndim == 1 ? ",)" : ")");
    return shape;
}

bool tl_check_shape(const tl_array *array, tl_error *error) {
    intptr_t bytes = tl_itemsize(array->dtype);
    for (int axis = 0; axis < array->ndim; axis++) {
        int64_t length = array->shape[axis];
        if (length < 0)
            return tl_fail(error, TL_VALUE_ERROR, "shape %s has a negative length", tl_describe_shape(array).text);
        /* A zero does not excuse the other lengths: the strides are still their products. */
        if (length && __builtin_mul_overflow(bytes, length, &bytes))
            return tl_fail(error, TL_VALUE_ERROR, "the size of a %s tensor of shape %s overflows",
                           tl_dtype_name(array->dtype), tl_describe_shape(array).text);
    }
    return true;
}

int64_t tl_product(const int64_t *lengths, int count) {
    int64_t product = 1;
    for (int axis = 0; axis < count; axis++) product *= lengths[axis];
    return product;
}

void tl_set_row_major_strides(tl_array *array) {
    int64_t stride = tl_itemsize(array->dtype);
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        array->strides[axis] = stride;
        if (array->shape[axis]) stride *= array->shape[axis];
    }
}

/* Page faults cost more than most kernels do. */
static void ask_for_huge_pages(void *data, size_t bytes) {
#ifdef MADV_HUGEPAGE
    enum { PAGE = 4096, WORTHWHILE = 4 << 20 };
    size_t skipped = -(uintptr_t)data % PAGE;
    if (bytes >= WORTHWHILE) madvise((char *)data + skipped, bytes - skipped, MADV_HUGEPAGE);
#else
    (void)data, (void)bytes;
#endif
}

bool tl_allocate(tl_array *array, tl_error *error) {
    if (!tl_check_shape(array, error)) return false;
    size_t bytes = tl_bytes(array);
    array->data = malloc(bytes ? bytes : 1);
    if (!array->data)
        return tl_fail(error, TL_MEMORY_ERROR, "cannot allocate %zu bytes for a %s tensor of shape %s", bytes,
                       tl_dtype_name(array->dtype), tl_describe_shape(array).text);
    ask_for_huge_pages(array->data, bytes);
    tl_set_row_major_strides(array);
    return true;
}

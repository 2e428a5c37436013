#include "core/reader.h"

#include <string.h>

#include "cpu/threads.h"

void tl_reader_init(tl_reader *reader, const tl_array *array) {
    tl_array *merged = &reader->array;
    int64_t itemsize = tl_itemsize(array->dtype);
    int last = 0;
    merged->shape[0] = 1;
    merged->strides[0] = itemsize;
    for (int axis = 0; axis < array->ndim; axis++) {
        int64_t length = array->shape[axis], stride = array->strides[axis], span;
        if (length == 1) continue;
        bool continues = !__builtin_mul_overflow(length, stride, &span) && span == merged->strides[last];
        if (merged->shape[last] != 1 && !continues) merged->shape[++last] = 1;
        merged->shape[last] *= length;
        merged->strides[last] = stride;
    }
    merged->data = array->data;
    merged->dtype = array->dtype;
    merged->ndim = last + 1;
    reader->count = tl_count(array);
    reader->dense = last == 0 && merged->strides[0] == itemsize && (uintptr_t)array->data % itemsize == 0;
}

static inline void copy_items(char *to, const char *from, int64_t count, int64_t stride, size_t itemsize) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) memcpy(to + i * itemsize, from + i * stride, itemsize);
}

static void copy_run(char *to, const char *from, int64_t count, int64_t stride, int64_t itemsize) {
    if (stride == itemsize) memcpy(to, from, count * itemsize);
    else if (itemsize == 1) copy_items(to, from, count, stride, 1);
    else if (itemsize == 4) copy_items(to, from, count, stride, 4);
    else copy_items(to, from, count, stride, 8);
}

static void copy_range(const tl_array *array, int64_t first, int64_t count, char *to) {
    int64_t itemsize = tl_itemsize(array->dtype), position[TL_MAX_DIMS], offset = 0;
    int last = array->ndim - 1;
    for (int axis = last; axis >= 0; axis--) {
        position[axis] = first % array->shape[axis];
        first /= array->shape[axis];
        offset += position[axis] * array->strides[axis];
    }
    while (count) {
        int64_t run = tl_min(count, array->shape[last] - position[last]);
        copy_run(to, (const char *)array->data + offset, run, array->strides[last], itemsize);
        to += run * itemsize;
        count -= run;
        for (int axis = last; count && axis >= 0; axis--) {
            if (axis != last && position[axis] + 1 < array->shape[axis]) {
                position[axis]++;
                offset += array->strides[axis];
                break;
            }
            offset -= position[axis] * array->strides[axis];
            position[axis] = 0;
        }
    }
}

const void *tl_read(const tl_reader *reader, int64_t first, int64_t count, void *scratch) {
    if (reader->dense) return (const char *)reader->array.data + first * tl_itemsize(reader->array.dtype);
    copy_range(&reader->array, first, count, scratch);
    return scratch;
}

typedef struct {
    const tl_array *from;
    char *to;
} copy_job;

static double copy_share(const void *context, int64_t first, int64_t end) {
    const copy_job *in = context;
    copy_range(in->from, first, end - first, in->to + first * tl_itemsize(in->from->dtype));
    return 0;
}

void tl_copy_all(const tl_reader *reader, void *destination) {
    tl_share(copy_share, &(copy_job){&reader->array, destination}, reader->count, reader->count);
}

const void *tl_read_all(const tl_reader *reader, void **copy, tl_error *error) {
    if (reader->dense && reader->count) return reader->array.data;
    tl_array dense = reader->array;
    if (!tl_allocate(&dense, error)) return NULL;
    tl_copy_all(reader, dense.data);
    return *copy = dense.data;
}

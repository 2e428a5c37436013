#include "core/calls.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/indices.h"

static bool open_device(const tl_backend *device, tl_error *error) { return !device->open || device->open(error); }

static bool prepare(const tl_backend *device, tl_array *out, tl_error *error) {
    return tl_check_shape(out, error) && open_device(device, error) && tl_allocate(out, error);
}

static void append_axes(tl_array *array, const int64_t *lengths, int count) {
    memcpy(array->shape + array->ndim, lengths, count * sizeof *lengths);
    array->ndim += count;
}

static bool same_leading_axes(const tl_array *a, const tl_array *b, int count) {
    return a->ndim == b->ndim && !memcmp(a->shape, b->shape, count * sizeof *a->shape);
}

static bool require_float32(const tl_array *array, const char *name, tl_error *error) {
    return array->dtype == TL_FLOAT32 ||
           tl_fail(error, TL_TYPE_ERROR, "%s must be float32, not %s", name, tl_dtype_name(array->dtype));
}

bool tl_full(const tl_backend *device, tl_scalar value, tl_array *out, tl_error *error) {
    return prepare(device, out, error) && (!tl_count(out) || device->full(value, out, error));
}

bool tl_cast(const tl_backend *device, const tl_array *x, tl_dtype dtype, tl_array *out, tl_error *error) {
    tl_reader source;
    tl_reader_init(&source, x);
    out->dtype = dtype;
    out->ndim = 0;
    append_axes(out, x->shape, x->ndim);
    return prepare(device, out, error) && (!source.count || device->cast(&source, out, error));
}

bool tl_gather(const tl_backend *device, const tl_array *x, const tl_array *indices, int64_t axis, tl_array *out,
               tl_error *error) {
    if (indices->dtype == TL_FLOAT32)
        return tl_fail(error, TL_TYPE_ERROR, "indices must be uint8, uint32 or int64, not float32");
    if (axis < -x->ndim || axis >= x->ndim)
        return tl_fail(error, TL_VALUE_ERROR, "axis %" PRId64 " is out of range for shape %s", axis,
                       tl_describe_shape(x).text);
    if (x->ndim - 1 + indices->ndim > TL_MAX_DIMS)
        return tl_fail(error, TL_VALUE_ERROR, "the result would have more than %d dimensions", TL_MAX_DIMS);
    int before = (int)(axis < 0 ? axis + x->ndim : axis), after = x->ndim - before - 1;
    out->dtype = x->dtype;
    out->ndim = 0;
    append_axes(out, x->shape, before);
    append_axes(out, indices->shape, indices->ndim);
    append_axes(out, x->shape + before + 1, after);

    tl_reader source, positions;
    tl_reader_init(&source, x);
    tl_reader_init(&positions, indices);
    struct tl_gather sizes = {
        .outer = tl_product(x->shape, before),
        .length = x->shape[before],
        .inner = tl_product(x->shape + before + 1, after),
        .picks = positions.count,
        .dtype = x->dtype,
        .index_dtype = indices->dtype,
    };
    return tl_check_shape(out, error) && tl_check_indices(&positions, sizes.length, before, error) &&
           prepare(device, out, error) && (!tl_count(out) || device->gather(&source, &positions, sizes, out, error));
}

bool tl_mse_loss(const tl_backend *device, const tl_array *a, const tl_array *b, double *loss, tl_error *error) {
    if (!require_float32(a, "a", error) || !require_float32(b, "b", error)) return false;
    if (!same_leading_axes(a, b, a->ndim))
        return tl_fail(error, TL_VALUE_ERROR, "a and b must have one shape, not %s and %s", tl_describe_shape(a).text,
                       tl_describe_shape(b).text);
    tl_reader left, right;
    tl_reader_init(&left, a);
    tl_reader_init(&right, b);
    double sum = 0;
    if (!open_device(device, error) || (left.count && !device->squared_error(&left, &right, &sum, error))) return false;
    *loss = left.count ? sum / (double)left.count : NAN;
    return true;
}

static const char *attention_shape_problem(const tl_array *q, const tl_array *k, const tl_array *v) {
    int rows = q->ndim - 2, columns = q->ndim - 1;
    if (q->ndim < 2 || k->ndim < 2 || v->ndim < 2) return "q, k and v need at least two dimensions";
    if (!same_leading_axes(q, k, rows) || !same_leading_axes(q, v, rows))
        return "q, k and v must have the same batch dimensions";
    if (q->shape[columns] != k->shape[columns]) return "q and k must have the same last dimension";
    if (k->shape[rows] != v->shape[rows]) return "k and v must have the same number of rows";
    if (!k->shape[rows] || !k->shape[columns]) return "k needs at least one row and one column";
    return NULL;
}

bool tl_attention(const tl_backend *device, const tl_array *q, const tl_array *k, const tl_array *v,
                  const double *scale, tl_array *out, tl_error *error) {
    if (!require_float32(q, "q", error) || !require_float32(k, "k", error) || !require_float32(v, "v", error))
        return false;
    const char *problem = attention_shape_problem(q, k, v);
    if (problem)
        return tl_fail(error, TL_VALUE_ERROR, "%s; their shapes are q %s, k %s, v %s", problem,
                       tl_describe_shape(q).text, tl_describe_shape(k).text, tl_describe_shape(v).text);
    if (scale && !(fabs(*scale) <= FLT_MAX))
        return tl_fail(error, TL_VALUE_ERROR, "scale must be a finite float32, not %g", *scale);
    int rows = q->ndim - 2, columns = q->ndim - 1;
    out->dtype = TL_FLOAT32;
    out->ndim = 0;
    append_axes(out, q->shape, columns);
    append_axes(out, v->shape + columns, 1);

    tl_reader queries, keys, values;
    tl_reader_init(&queries, q);
    tl_reader_init(&keys, k);
    tl_reader_init(&values, v);
    struct tl_attention sizes = {
        .batches = tl_product(q->shape, rows),
        .queries = q->shape[rows],
        .keys = k->shape[rows],
        .depth = q->shape[columns],
        .width = v->shape[columns],
        .scale = (float)(scale ? *scale : 1 / sqrt((double)q->shape[columns])),
    };
    return prepare(device, out, error) &&
           (!tl_count(out) || device->attention(&queries, &keys, &values, sizes, out, error));
}

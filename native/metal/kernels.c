/* The five calls as launches of the kernels in kernels/. */
#include "metal/kernels.h"

#include <stdlib.h>

#include "metal/dispatch.h"

_Static_assert(sizeof(long) == 8, "the kernels' parameters need a long of 64 bits, as in Metal");

static bool full(tl_scalar value, const tl_array *out, tl_error *error) {
    struct tl_full p = {.count = tl_count(out), .bits = value.int64, .dtype = out->dtype};
    return tl_metal_run((tl_launch){TL_FULL, &p, sizeof p, {NULL}, out, p.count}, error);
}

static bool cast(const tl_reader *x, const tl_array *out, tl_error *error) {
    struct tl_cast p = {.count = x->count, .from = x->array.dtype, .to = out->dtype};
    return tl_metal_run((tl_launch){TL_CAST, &p, sizeof p, {x}, out, p.count}, error);
}

static bool gather(const tl_reader *x, const tl_reader *indices, struct tl_gather p, const tl_array *out,
                   tl_error *error) {
    return tl_metal_run((tl_launch){TL_GATHER, &p, sizeof p, {x, indices}, out, tl_count(out)}, error);
}

static bool squared_error(const tl_reader *a, const tl_reader *b, double *sum, tl_error *error) {
    enum { TERMS_IN_A_SUM = 64 };
    struct tl_squared_error p = {.count = a->count, .sums = tl_blocks(a->count, TERMS_IN_A_SUM)};
    tl_array sums = {.dtype = TL_FLOAT32, .ndim = 1, .shape = {p.sums}};
    bool done = tl_allocate(&sums, error) &&
                tl_metal_run((tl_launch){TL_SQUARED_ERROR, &p, sizeof p, {a, b}, &sums, p.sums}, error);
    *sum = 0;
    for (long i = 0; done && i < p.sums; i++) *sum += ((const float *)sums.data)[i];
    free(sums.data);
    return done;
}

static bool attention(const tl_reader *q, const tl_reader *k, const tl_reader *v, struct tl_attention p,
                      const tl_array *out, tl_error *error) {
    return tl_metal_run((tl_launch){TL_ATTENTION, &p, sizeof p, {q, k, v}, out, p.batches * p.queries}, error);
}

const tl_backend tl_metal = {
    .open = tl_metal_open,
    .full = full,
    .cast = cast,
    .gather = gather,
    .squared_error = squared_error,
    .attention = attention,
};

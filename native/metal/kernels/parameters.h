/* What the host tells a kernel. This is both C and Metal, which lay these structs out alike. */
#ifndef TL_PARAMETERS_H
#define TL_PARAMETERS_H

enum tl_dtype { TL_UINT8, TL_UINT32, TL_INT64, TL_FLOAT32, TL_DTYPES };

struct tl_full {
    long count;
    long bits; /* the value, in the low bytes */
    int dtype;
};

struct tl_cast {
    long count;
    int from, to;
};

/* x is [outer, length, inner], and the result is [outer, picks, inner]. */
struct tl_gather {
    long outer, length, inner, picks;
    int dtype, index_dtype;
};

struct tl_squared_error {
    long count;
    long sums;
};

/* q is [batches, queries, depth], k is [batches, keys, depth], and v is [batches, keys, width]. */
struct tl_attention {
    long batches, queries, keys, depth, width;
    float scale;
};

#endif

#ifndef TL_ERROR_H
#define TL_ERROR_H

#include <stdbool.h>

typedef enum { TL_TYPE_ERROR, TL_VALUE_ERROR, TL_INDEX_ERROR, TL_MEMORY_ERROR, TL_DEVICE_ERROR } tl_error_kind;

typedef struct {
    tl_error_kind kind;
    char message[1024];
} tl_error;

/* Fills in the error and returns false, as every function that fails does. */
bool tl_fail(tl_error *error, tl_error_kind kind, const char *format, ...) __attribute__((format(printf, 3, 4)));

#endif

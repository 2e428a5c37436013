#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

bool tl_fail(tl_error *error, tl_error_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->kind = kind;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

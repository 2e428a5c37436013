/* Python arguments as the core's types. A function that returns false or 0 has set an exception. */
#ifndef TL_ARGUMENTS_H
#define TL_ARGUMENTS_H

#include <Python.h>

#include "core/array.h"

typedef struct {
    Py_buffer buffer;
    tl_array array;
} tl_input;

/* Converters for the "O&" of PyArg_Parse. After a successful parse, the caller releases each input's buffer. */
int tl_to_input(PyObject *object, void *input);
int tl_to_dtype(PyObject *object, void *dtype);
int tl_to_shape(PyObject *object, void *array);
int tl_to_axis(PyObject *object, void *axis);

bool tl_to_scalar(PyObject *object, tl_dtype dtype, tl_scalar *scalar);

#endif

/* tensorlet.Tensor: owns a result and lends it out through the buffer protocol. */
#ifndef TL_TENSOR_H
#define TL_TENSOR_H

#include <Python.h>

#include "core/array.h"

extern PyType_Spec tl_tensor_spec;

/* Takes over the array's memory, even if it fails. */
PyObject *tl_tensor_adopt(PyObject *type, const tl_array *array);

#endif

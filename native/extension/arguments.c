#include "extension/arguments.h"

#include <string.h>

#define SUPPORTED "uint8, uint32, int64 and float32"

static bool dtype_of_format(const char *format, Py_ssize_t itemsize, tl_dtype *dtype) {
    const char *native_order = itemsize == 1 ? "@^=<>!" : __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? "@^=<" : "@^=>!";
    if (*format && strchr(native_order, *format)) format++;
    if (strlen(format) != 1) return false;
    if (*format == 'B' && itemsize == 1) *dtype = TL_UINT8;
    else if (strchr("IL", *format) && itemsize == 4) *dtype = TL_UINT32;
    else if (strchr("lqn", *format) && itemsize == 8) *dtype = TL_INT64;
    else if (*format == 'f' && itemsize == 4) *dtype = TL_FLOAT32;
    else return false;
    return true;
}

static bool check_rank(Py_ssize_t ndim) {
    if (ndim > TL_MAX_DIMS) PyErr_Format(PyExc_ValueError, "a tensor has at most %d dimensions", TL_MAX_DIMS);
    return ndim <= TL_MAX_DIMS;
}

static bool describe(const Py_buffer *buffer, tl_array *array) {
    const char *format = buffer->format ? buffer->format : "B";
    if (!dtype_of_format(format, buffer->itemsize, &array->dtype)) {
        PyErr_Format(PyExc_TypeError, "unsupported dtype (buffer format '%s', item size %zd); tensorlet has " SUPPORTED,
                     format, buffer->itemsize);
        return false;
    }
    if (!check_rank(buffer->ndim)) return false;
    array->data = buffer->buf;
    array->ndim = buffer->ndim;
    for (int axis = 0; axis < array->ndim; axis++) array->shape[axis] = buffer->shape[axis];
    tl_error error;
    if (!tl_check_shape(array, &error)) {
        PyErr_SetString(PyExc_ValueError, error.message);
        return false;
    }
    tl_set_row_major_strides(array); /* ctypes gives none */
    for (int axis = 0; buffer->strides && axis < array->ndim; axis++) array->strides[axis] = buffer->strides[axis];
    return true;
}

/* numpy refuses to export dates with a ValueError. Here that is an unsupported dtype. */
static void blame_dtype(PyObject *object) {
    if (!PyErr_ExceptionMatches(PyExc_ValueError)) return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (!PyObject_HasAttrString(object, "dtype")) {
        PyErr_Restore(type, value, traceback);
        return;
    }
    PyErr_Format(PyExc_TypeError, "unsupported dtype (%S); tensorlet has " SUPPORTED, value ? value : Py_None);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
}

int tl_to_input(PyObject *object, void *address) {
    tl_input *input = address;
    if (object) { /* NULL asks for clean-up, after a later argument failed */
        if (PyObject_GetBuffer(object, &input->buffer, PyBUF_RECORDS_RO) < 0) {
            blame_dtype(object);
            return 0;
        }
        if (describe(&input->buffer, &input->array)) return Py_CLEANUP_SUPPORTED;
    }
    PyBuffer_Release(&input->buffer);
    return 0;
}

int tl_to_dtype(PyObject *object, void *address) {
    /* numpy.float32 and numpy.dtype("float32") stand for "float32". */
    PyObject *name = PyType_Check(object) ? PyType_GetName((PyTypeObject *)object) : PyObject_Str(object);
    if (!name) return 0;
    tl_dtype dtype = 0;
    while (dtype < TL_DTYPES && PyUnicode_CompareWithASCIIString(name, tl_dtype_name(dtype))) dtype++;
    if (dtype < TL_DTYPES) *(tl_dtype *)address = dtype;
    else PyErr_Format(PyExc_TypeError, "unsupported dtype %R; tensorlet has " SUPPORTED, name);
    Py_DECREF(name);
    return dtype < TL_DTYPES;
}

static bool to_int64(PyObject *object, const char *name, int64_t *number) {
    int overflow;
    *number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow) PyErr_Format(PyExc_ValueError, "%s overflows 64 bits", name);
    return !PyErr_Occurred();
}

int tl_to_axis(PyObject *object, void *axis) { return to_int64(object, "the axis", axis); }

int tl_to_shape(PyObject *object, void *address) {
    tl_array *array = address;
    Py_ssize_t ndim = PyTuple_Size(object);
    if (ndim < 0 || !check_rank(ndim)) return 0;
    array->ndim = (int)ndim;
    for (int axis = 0; axis < array->ndim; axis++)
        if (!to_int64(PyTuple_GetItem(object, axis), "a length in the shape", &array->shape[axis])) return 0;
    return 1;
}

bool tl_to_scalar(PyObject *object, tl_dtype dtype, tl_scalar *scalar) {
    scalar->int64 = 0;
    if (dtype == TL_FLOAT32) {
        scalar->float32 = (float)PyFloat_AsDouble(object);
        return !PyErr_Occurred();
    }
    if (!PyNumber_Check(object)) { /* int() would parse a string */
        PyErr_Format(PyExc_TypeError, "the value must be a number, not %R", object);
        return false;
    }
    PyObject *whole = PyNumber_Long(object);
    if (!whole) return false;
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(whole, &overflow);
    Py_DECREF(whole);
    if (overflow || (dtype != TL_INT64 && (value < 0 || value > (dtype == TL_UINT8 ? UINT8_MAX : UINT32_MAX)))) {
        PyErr_Format(PyExc_OverflowError, "the value %R does not fit %s", object, tl_dtype_name(dtype));
        return false;
    }
    if (dtype == TL_UINT8) scalar->uint8 = (uint8_t)value;
    else if (dtype == TL_UINT32) scalar->uint32 = (uint32_t)value;
    else scalar->int64 = value;
    return true;
}

#include "extension/tensor.h"

#include <stdlib.h>

typedef struct {
    PyObject_VAR_HEAD
    void *data;
    Py_ssize_t bytes;
    tl_dtype dtype;
    int ndim;
    Py_ssize_t layout[]; /* the shape, then the strides */
} tensor;

PyObject *tl_tensor_adopt(PyObject *type, const tl_array *array) {
    tensor *self = (tensor *)PyType_GenericAlloc((PyTypeObject *)type, 2 * array->ndim);
    if (!self) {
        free(array->data);
        return NULL;
    }
    self->data = array->data;
    self->bytes = tl_bytes(array);
    self->dtype = array->dtype;
    self->ndim = array->ndim;
    for (int axis = 0; axis < array->ndim; axis++) {
        self->layout[axis] = array->shape[axis];
        self->layout[array->ndim + axis] = array->strides[axis];
    }
    return (PyObject *)self;
}

static void dealloc(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    free(((tensor *)object)->data);
    PyObject_Free(object);
    Py_DECREF(type);
}

static int get_buffer(PyObject *object, Py_buffer *view, int flags) {
    static char *const formats[] = {[TL_UINT8] = "B", [TL_UINT32] = "I", [TL_INT64] = "l", [TL_FLOAT32] = "f"};
    tensor *self = (tensor *)object;
    if (PyBuffer_FillInfo(view, object, self->data, self->bytes, 0, flags) < 0) return -1;
    if (!(flags & PyBUF_ND)) return 0; /* plain bytes */
    view->itemsize = tl_itemsize(self->dtype);
    view->format = flags & PyBUF_FORMAT ? formats[self->dtype] : NULL;
    view->ndim = self->ndim;
    view->shape = self->ndim ? self->layout : NULL;
    view->strides = self->ndim && (flags & PyBUF_STRIDES) == PyBUF_STRIDES ? self->layout + self->ndim : NULL;
    if ((flags & PyBUF_F_CONTIGUOUS) != PyBUF_F_CONTIGUOUS || PyBuffer_IsContiguous(view, 'F')) return 0;
    PyBuffer_Release(view);
    PyErr_SetString(PyExc_BufferError, "a Tensor is row-major");
    return -1;
}

static PyObject *get_shape(PyObject *object, void *Py_UNUSED(closure)) {
    tensor *self = (tensor *)object;
    PyObject *shape = PyTuple_New(self->ndim);
    for (int axis = 0; shape && axis < self->ndim; axis++) {
        PyObject *length = PyLong_FromSsize_t(self->layout[axis]);
        if (!length || PyTuple_SetItem(shape, axis, length) < 0) Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *get_dtype(PyObject *object, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(tl_dtype_name(((tensor *)object)->dtype));
}

static PyObject *repr(PyObject *object) {
    PyObject *shape = get_shape(object, NULL);
    if (!shape) return NULL;
    PyObject *text = PyUnicode_FromFormat("<Tensor %s %R>", tl_dtype_name(((tensor *)object)->dtype), shape);
    Py_DECREF(shape);
    return text;
}

static PyGetSetDef attributes[] = {
    {"shape", get_shape, NULL, "The length of each dimension.", NULL},
    {"dtype", get_dtype, NULL, "The name of the element type.", NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A row-major result. numpy.asarray and memoryview share its memory."},
    {Py_tp_dealloc, dealloc},
    {Py_tp_repr, repr},
    {Py_tp_getset, attributes},
    {Py_bf_getbuffer, get_buffer},
    {0},
};

PyType_Spec tl_tensor_spec = {
    .name = "tensorlet.Tensor",
    .basicsize = sizeof(tensor),
    .itemsize = sizeof(Py_ssize_t),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};

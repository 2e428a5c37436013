/* tensorlet._core: parses the arguments, releases the GIL, calls the core, and turns its errors into exceptions. */
#include "extension/arguments.h"

#include <stdlib.h>
#include <string.h>

#include "core/calls.h"
#include "cpu/select.h"
#include "cpu/threads.h"
#include "extension/tensor.h"
#include "metal/kernels.h"

static PyObject *tensor_type, *device_error;

#define WITHOUT_GIL(statement) Py_BEGIN_ALLOW_THREADS statement; Py_END_ALLOW_THREADS

static int to_device(PyObject *name, void *address) {
    const tl_backend **device = address;
    if (PyUnicode_Check(name) && !PyUnicode_CompareWithASCIIString(name, "cpu")) *device = &tl_cpu->backend;
    else if (PyUnicode_Check(name) && !PyUnicode_CompareWithASCIIString(name, "metal")) *device = &tl_metal;
    else PyErr_Format(PyExc_ValueError, "unknown device %R; tensorlet has 'cpu' and 'metal'", name);
    return !PyErr_Occurred();
}

static PyObject *raise_error(const tl_error *error) {
    PyObject *types[] = {
        [TL_TYPE_ERROR] = PyExc_TypeError,     [TL_VALUE_ERROR] = PyExc_ValueError, [TL_INDEX_ERROR] = PyExc_IndexError,
        [TL_MEMORY_ERROR] = PyExc_MemoryError, [TL_DEVICE_ERROR] = device_error,
    };
    return PyErr_Format(types[error->kind], "%s", error->message); /* which forgives UTF-8 cut short */
}

static PyObject *result(bool done, const tl_array *out, const tl_error *error) {
    if (done) return tl_tensor_adopt(tensor_type, out);
    free(out->data);
    return raise_error(error);
}

static PyObject *full(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tl_backend *device;
    PyObject *number;
    tl_scalar value;
    tl_array out = {0};
    tl_error error;
    bool done;
    if (!PyArg_ParseTuple(arguments, "O&OO&O&", tl_to_shape, &out, &number, tl_to_dtype, &out.dtype, to_device,
                          &device))
        return NULL;
    if (!tl_to_scalar(number, out.dtype, &value)) return NULL;
    WITHOUT_GIL(done = tl_full(device, value, &out, &error))
    return result(done, &out, &error);
}

static PyObject *cast(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tl_backend *device;
    tl_input x;
    tl_dtype dtype;
    tl_array out = {0};
    tl_error error;
    bool done;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", tl_to_input, &x, tl_to_dtype, &dtype, to_device, &device)) return NULL;
    WITHOUT_GIL(done = tl_cast(device, &x.array, dtype, &out, &error))
    PyBuffer_Release(&x.buffer);
    return result(done, &out, &error);
}

static PyObject *gather(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tl_backend *device;
    tl_input x, indices;
    int64_t axis;
    tl_array out = {0};
    tl_error error;
    bool done;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", tl_to_input, &x, tl_to_input, &indices, tl_to_axis, &axis, to_device,
                          &device))
        return NULL;
    WITHOUT_GIL(done = tl_gather(device, &x.array, &indices.array, axis, &out, &error))
    PyBuffer_Release(&x.buffer);
    PyBuffer_Release(&indices.buffer);
    return result(done, &out, &error);
}

static PyObject *mse_loss(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tl_backend *device;
    tl_input a, b;
    double loss;
    tl_error error;
    bool done;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", tl_to_input, &a, tl_to_input, &b, to_device, &device)) return NULL;
    WITHOUT_GIL(done = tl_mse_loss(device, &a.array, &b.array, &loss, &error))
    PyBuffer_Release(&a.buffer);
    PyBuffer_Release(&b.buffer);
    return done ? PyFloat_FromDouble(loss) : raise_error(&error);
}

static PyObject *attention(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tl_backend *device;
    tl_input q, k, v;
    double scale;
    tl_array out = {0};
    tl_error error;
    bool done;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&|d", tl_to_input, &q, tl_to_input, &k, tl_to_input, &v, to_device,
                          &device, &scale))
        return NULL;
    const double *given_scale = PyTuple_Size(arguments) == 5 ? &scale : NULL;
    WITHOUT_GIL(done = tl_attention(device, &q.array, &k.array, &v.array, given_scale, &out, &error))
    PyBuffer_Release(&q.buffer);
    PyBuffer_Release(&k.buffer);
    PyBuffer_Release(&v.buffer);
    return result(done, &out, &error);
}

static PyObject *use_instruction_set(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name)) return NULL;
    return PyBool_FromLong(tl_cpu_select(name));
}

static PyMethodDef functions[] = {
    {"full", full, METH_VARARGS, NULL},
    {"cast", cast, METH_VARARGS, NULL},
    {"gather", gather, METH_VARARGS, NULL},
    {"mse_loss", mse_loss, METH_VARARGS, NULL},
    {"attention", attention, METH_VARARGS, NULL},
    {"use_instruction_set", use_instruction_set, METH_VARARGS, "For tests: switch the CPU kernels, if possible."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tensorlet._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void) {
    tl_threads_init();
    tl_cpu_select_best();
    tensor_type = PyType_FromSpec(&tl_tensor_spec);
    if (!tensor_type) return NULL;
    device_error = PyErr_NewExceptionWithDoc("tensorlet.DeviceError", "The Metal device is missing, or it failed.",
                                             PyExc_RuntimeError, NULL);
    PyObject *module = device_error ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddObjectRef(module, "Tensor", tensor_type) < 0 ||
                   PyModule_AddObjectRef(module, "DeviceError", device_error) < 0))
        Py_CLEAR(module);
    return module;
}

#include "metal/device.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *const kernel_names[TL_KERNELS] = {
    [TL_FULL] = "full_kernel",
    [TL_CAST] = "cast_kernel",
    [TL_GATHER] = "gather_kernel",
    [TL_SQUARED_ERROR] = "squared_error_kernel",
    [TL_ATTENTION] = "attention_kernel",
};

tl_gpu tl_metal_gpu;

static tl_object path_beside_extension(const char *name) {
    Dl_info self;
    char path[4096];
    const char *slash = dladdr(&tl_metal_gpu, &self) ? strrchr(self.dli_fname, '/') : NULL;
    int folder_length = slash ? (int)(slash + 1 - self.dli_fname) : 0;
    snprintf(path, sizeof path, "%.*s%s", folder_length, slash ? self.dli_fname : "", name);
    return tl_objc_string(path);
}

static tl_object load_compiled(tl_object device) {
    tl_object cause = NULL, path = path_beside_extension("tensorlet.metallib");
    if (!path || access(TL_SEND(const char *, path, "UTF8String"), R_OK)) return NULL;
    tl_object url = TL_SEND_WITH(tl_object, tl_objc.find_class("NSURL"), "fileURLWithPath:", (tl_object), path);
    return TL_SEND_WITH(tl_object, device, "newLibraryWithURL:error:", (tl_object, tl_object *), url, &cause);
}

static tl_object compile_source(tl_object device, tl_error *error) {
    enum { UTF8 = 4, METAL_2_3 = (2 << 16) + 3 };
    tl_object cause = NULL;
    tl_object source = TL_SEND_WITH(tl_object, tl_objc.find_class("NSString"),
                                    "stringWithContentsOfFile:encoding:error:", (tl_object, unsigned long, tl_object *),
                                    path_beside_extension("tensorlet.metal"), UTF8, &cause);
    if (!source) {
        tl_objc_fail(error, "cannot read tensorlet.metal", cause);
        return NULL;
    }
    /* Fast math, the default, assumes that nothing is NaN or infinite. */
    tl_object options = TL_SEND(tl_object, tl_objc.find_class("MTLCompileOptions"), "new");
    TL_SEND_WITH(void, options, "setFastMathEnabled:", (bool), false);
    /* The first version with 64-bit integers in buffers. The default depends on the SDK that built Python. */
    TL_SEND_WITH(void, options, "setLanguageVersion:", (unsigned long), METAL_2_3);
    tl_object library = TL_SEND_WITH(tl_object, device, "newLibraryWithSource:options:error:",
                                     (tl_object, tl_object, tl_object *), source, options, &cause);
    tl_objc_release(options);
    if (!library) tl_objc_fail(error, "cannot compile the Metal kernels", cause);
    return library;
}

static bool make_pipeline(tl_gpu *gpu, tl_object library, tl_kernel kernel, tl_error *error) {
    tl_object cause = NULL, name = tl_objc_string(kernel_names[kernel]);
    tl_object function = TL_SEND_WITH(tl_object, library, "newFunctionWithName:", (tl_object), name);
    if (!function) return tl_fail(error, TL_DEVICE_ERROR, "the Metal library lacks %s", kernel_names[kernel]);
    gpu->pipelines[kernel] = TL_SEND_WITH(tl_object, gpu->device, "newComputePipelineStateWithFunction:error:",
                                          (tl_object, tl_object *), function, &cause);
    tl_objc_release(function);
    return gpu->pipelines[kernel] || tl_objc_fail(error, "cannot make a Metal pipeline", cause);
}

static bool start(tl_gpu *gpu, tl_error *error) {
    if (!gpu->device && !(gpu->device = tl_objc.default_device()))
        return tl_fail(error, TL_DEVICE_ERROR, "no Metal device: the system reports no GPU; use device=\"cpu\"");
    if (!gpu->queue && !(gpu->queue = TL_SEND(tl_object, gpu->device, "newCommandQueue")))
        return tl_fail(error, TL_DEVICE_ERROR, "cannot make a Metal command queue");
    /* A .metallib from a newer macOS may not load, and then the source serves too. */
    tl_object library = load_compiled(gpu->device);
    if (!library) library = compile_source(gpu->device, error);
    bool ready = library;
    for (tl_kernel kernel = 0; ready && kernel < TL_KERNELS; kernel++)
        ready = gpu->pipelines[kernel] || make_pipeline(gpu, library, kernel, error);
    tl_objc_release(library);
    return ready;
}

bool tl_metal_open(tl_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static _Atomic pid_t owner;
    static bool ready;
    if (owner && owner != getpid())
        return tl_fail(error, TL_DEVICE_ERROR, "Metal does not survive fork(); start the process with \"spawn\"");
    pthread_mutex_lock(&lock);
    if (!ready && tl_objc_load(error)) {
        owner = getpid();
        void *pool = tl_objc.push_pool();
        ready = start(&tl_metal_gpu, error);
        tl_objc.pop_pool(pool);
    }
    bool opened = ready;
    pthread_mutex_unlock(&lock);
    return opened;
}

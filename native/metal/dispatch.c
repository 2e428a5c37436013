#include "metal/dispatch.h"

#include <string.h>

enum { STORAGE_MODE_SHARED = 0, STATUS_COMPLETED = 4, GROUP_THREADS = 256, MAX_GROUPS = 4096 };

typedef unsigned long ns_uinteger;

typedef struct {
    ns_uinteger width, height, depth;
} mtl_size;

static tl_object new_buffer(ns_uinteger bytes, tl_error *error) {
    tl_object device = tl_metal_gpu.device, buffer = NULL;
    ns_uinteger limit = TL_SEND(ns_uinteger, device, "maxBufferLength");
    if (bytes <= limit)
        buffer = TL_SEND_WITH(tl_object, device, "newBufferWithLength:options:", (ns_uinteger, ns_uinteger), bytes,
                              STORAGE_MODE_SHARED);
    if (!buffer)
        tl_fail(error, TL_MEMORY_ERROR, "cannot allocate a Metal buffer of %lu bytes (the device's limit is %lu)",
                bytes, limit);
    return buffer;
}

/* The result's buffer, then the inputs'. */
static bool make_buffers(const tl_launch *launch, tl_object *buffers, tl_error *error) {
    if (!(buffers[0] = new_buffer(tl_bytes(launch->out), error))) return false;
    for (int i = 0; i < TL_MAX_INPUTS && launch->inputs[i]; i++) {
        if (!(buffers[1 + i] = new_buffer(tl_bytes(&launch->inputs[i]->array), error))) return false;
        tl_copy_all(launch->inputs[i], TL_SEND(void *, buffers[1 + i], "contents"));
    }
    return true;
}

static void encode(const tl_launch *launch, const tl_object *buffers, tl_object encoder) {
    tl_object pipeline = tl_metal_gpu.pipelines[launch->kernel];
    TL_SEND_WITH(void, encoder, "setComputePipelineState:", (tl_object), pipeline);
    TL_SEND_WITH(void, encoder, "setBytes:length:atIndex:", (const void *, ns_uinteger, ns_uinteger),
                 launch->parameters, launch->parameter_bytes, 0);
    for (int i = 0; i <= TL_MAX_INPUTS && buffers[i]; i++)
        TL_SEND_WITH(void, encoder, "setBuffer:offset:atIndex:", (tl_object, ns_uinteger, ns_uinteger), buffers[i], 0,
                     1 + i);
    mtl_size group = {tl_min(GROUP_THREADS, TL_SEND(ns_uinteger, pipeline, "maxTotalThreadsPerThreadgroup")), 1, 1};
    mtl_size groups = {tl_min(MAX_GROUPS, tl_blocks(launch->threads, group.width)), 1, 1};
    TL_SEND_WITH(void, encoder, "dispatchThreadgroups:threadsPerThreadgroup:", (mtl_size, mtl_size), groups, group);
    TL_SEND(void, encoder, "endEncoding");
}

static bool execute(const tl_launch *launch, const tl_object *buffers, tl_error *error) {
    tl_object commands = TL_SEND(tl_object, tl_metal_gpu.queue, "commandBuffer");
    tl_object encoder = TL_SEND(tl_object, commands, "computeCommandEncoder");
    if (!encoder) return tl_fail(error, TL_DEVICE_ERROR, "cannot make a Metal command buffer");
    encode(launch, buffers, encoder);
    TL_SEND(void, commands, "commit");
    TL_SEND(void, commands, "waitUntilCompleted");
    return TL_SEND(ns_uinteger, commands, "status") == STATUS_COMPLETED ||
           tl_objc_fail(error, "the Metal kernel failed", TL_SEND(tl_object, commands, "error"));
}

bool tl_metal_run(tl_launch launch, tl_error *error) {
    tl_object buffers[1 + TL_MAX_INPUTS] = {0};
    void *pool = tl_objc.push_pool();
    bool done = make_buffers(&launch, buffers, error) && execute(&launch, buffers, error);
    if (done) memcpy(launch.out->data, TL_SEND(void *, buffers[0], "contents"), tl_bytes(launch.out));
    for (int i = 0; i <= TL_MAX_INPUTS; i++) tl_objc_release(buffers[i]);
    tl_objc.pop_pool(pool);
    return done;
}

#include "metal/objc.h"

#include <dlfcn.h>
#include <stddef.h>

#define FRAMEWORK(name) "/System/Library/Frameworks/" name ".framework/" name

/* Without CoreGraphics loaded, a command-line process gets no default device. */
#if defined(TL_METAL_STAND_IN)
static const char *const libraries[] = {TL_METAL_STAND_IN, NULL};
#elif defined(__APPLE__)
static const char *const libraries[] = {
    "/usr/lib/libobjc.A.dylib", FRAMEWORK("Foundation"), FRAMEWORK("CoreGraphics"), FRAMEWORK("Metal"), NULL};
#else
static const char *const libraries[] = {NULL};
#endif

tl_objc_runtime tl_objc;

bool tl_objc_load(tl_error *error) {
    if (!libraries[0])
        return tl_fail(error, TL_DEVICE_ERROR, "no Metal device: Metal exists only on macOS; use device=\"cpu\"");
    struct {
        const char *name;
        void **address;
    } symbols[] = {
        {"objc_getClass", (void **)&tl_objc.find_class},
        {"sel_registerName", (void **)&tl_objc.selector},
        {"objc_msgSend", (void **)&tl_objc.send},
        {"objc_autoreleasePoolPush", (void **)&tl_objc.push_pool},
        {"objc_autoreleasePoolPop", (void **)&tl_objc.pop_pool},
        {"MTLCreateSystemDefaultDevice", (void **)&tl_objc.default_device},
    };
    size_t count = sizeof symbols / sizeof *symbols;
    for (const char *const *path = libraries; *path; path++) {
        void *library = dlopen(*path, RTLD_LAZY | RTLD_LOCAL);
        if (!library) return tl_fail(error, TL_DEVICE_ERROR, "no Metal device: %s", dlerror());
        for (size_t i = 0; i < count; i++)
            if (!*symbols[i].address) *symbols[i].address = dlsym(library, symbols[i].name);
    }
    for (size_t i = 0; i < count; i++)
        if (!*symbols[i].address)
            return tl_fail(error, TL_DEVICE_ERROR, "no Metal device: this system lacks %s", symbols[i].name);
    return true;
}

tl_object tl_objc_string(const char *text) {
    return TL_SEND_WITH(tl_object, tl_objc.find_class("NSString"), "stringWithUTF8String:", (const char *), text);
}

void tl_objc_release(tl_object object) { TL_SEND(void, object, "release"); }

bool tl_objc_fail(tl_error *error, const char *what, tl_object cause) {
    const char *reason = TL_SEND(const char *, TL_SEND(tl_object, cause, "localizedDescription"), "UTF8String");
    return tl_fail(error, TL_DEVICE_ERROR, "%s: %s", what, reason ? reason : "Metal gave no reason");
}

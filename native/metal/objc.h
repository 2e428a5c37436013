/* Objective-C from plain C. Everything is found with dlopen, so the build needs no Apple SDK. */
#ifndef TL_OBJC_H
#define TL_OBJC_H

#include "core/error.h"

typedef void *tl_object;

typedef struct {
    tl_object (*find_class)(const char *name);
    void *(*selector)(const char *name);
    void (*send)(void);
    void *(*push_pool)(void);
    void (*pop_pool)(void *pool);
    tl_object (*default_device)(void);
} tl_objc_runtime;

extern tl_objc_runtime tl_objc;

/* objc_msgSend has to be called through the method's exact type. `types` is its parameter list, in brackets. */
#define TL_UNBRACKET(...) __VA_ARGS__
#define TL_SEND(result, receiver, name) ((result(*)(tl_object, void *))tl_objc.send)(receiver, tl_objc.selector(name))
#define TL_SEND_WITH(result, receiver, name, types, ...) \
    ((result(*)(tl_object, void *, TL_UNBRACKET types))tl_objc.send)(receiver, tl_objc.selector(name), __VA_ARGS__)

bool tl_objc_load(tl_error *error);
tl_object tl_objc_string(const char *text);
void tl_objc_release(tl_object object);

/* A device error: what failed, then the NSError's own words. */
bool tl_objc_fail(tl_error *error, const char *what, tl_object cause);

#endif

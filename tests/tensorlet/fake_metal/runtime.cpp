// Stands in for libobjc and Metal, so that tensorlet's real host runs its real kernels on the CPU.
// It aborts on a misuse that it can see. FAKE_METAL_FAIL names a selector (or "device") that is to fail.
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "kernels.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "fake Metal: not %s\n", #condition), abort()))

enum { MAX_BUFFER = 1 << 28, MAX_GROUP = 96, COMPLETED = 4, FAILED = 5 };

struct Size {
    unsigned long width, height, depth;
};

static std::atomic<long> live_objects, dispatches, compilations;

struct Object {
    std::string kind, text;
    std::vector<char> bytes;
    const Kernel *kernel = nullptr;
    std::vector<void *> bound;
    Object *encoder = nullptr;
    unsigned long grid = 0, status = 0;
    bool fast_math = true, ended = false, committed = false;

    Object(std::string kind, std::string text = "") : kind(kind), text(text) { live_objects++; }
    ~Object() { live_objects--; }
};

static thread_local std::vector<Object *> *pool;

static Object *autoreleased(std::string kind, std::string text = "") {
    REQUIRE(pool);
    pool->push_back(new Object(kind, text));
    return pool->back();
}

static bool told_to_fail(const std::string &name) {
    const char *failing = getenv("FAKE_METAL_FAIL");
    return failing && name == failing;
}

static Object *refuse(Object **error, const char *reason) {
    *error = autoreleased("error", reason);
    return nullptr;
}

static Object *with_kernel(const char *kind, const Kernel *kernel) {
    Object *object = new Object(kind);
    object->kernel = kernel;
    return object;
}

static void run(const Object &encoder) {
    REQUIRE(encoder.ended && encoder.bound.size() == encoder.kernel->buffers);
    REQUIRE(encoder.bytes.size() == encoder.kernel->parameter_bytes);
    dispatches++;
    // Backwards, since a GPU promises no order.
    for (unsigned position = encoder.grid; position--;)
        encoder.kernel->run(encoder.bound.data(), position, encoder.grid);
}

#define ON(receiver, selector) if (self->kind == receiver && name == selector)
#define NEXT(type) va_arg(arguments, type)

static void *answer(Object *self, const std::string &name, va_list arguments) {
    bool fail = told_to_fail(name);
    if (name == "release") return delete self, nullptr;
    ON("NSString", "stringWithUTF8String:") return autoreleased("string", NEXT(const char *));
    ON("NSString", "stringWithContentsOfFile:encoding:error:") {
        std::ifstream file(NEXT(Object *)->text);
        REQUIRE(NEXT(unsigned long) == 4);
        if (fail || !file) return refuse(NEXT(Object **), "no such file");
        return autoreleased("string", std::string(std::istreambuf_iterator<char>(file), {}));
    }
    ON("NSURL", "fileURLWithPath:") return autoreleased("url", NEXT(Object *)->text);
    ON("string", "UTF8String") return self->text.data();
    ON("error", "localizedDescription") return autoreleased("string", self->text);
    ON("MTLCompileOptions", "new") return new Object("options");
    ON("options", "setFastMathEnabled:") return self->fast_math = NEXT(int), nullptr;
    ON("options", "setLanguageVersion:") return REQUIRE(NEXT(unsigned long) >= 0x20003), nullptr;

    ON("device", "newCommandQueue") return fail ? nullptr : new Object("queue");
    ON("device", "maxBufferLength") return (void *)MAX_BUFFER;
    ON("device", "newLibraryWithURL:error:") {
        REQUIRE(NEXT(Object *)->kind == "url");
        return fail ? refuse(NEXT(Object **), "made for a later system") : new Object("library");
    }
    ON("device", "newLibraryWithSource:options:error:") {
        const std::string &source = NEXT(Object *)->text;
        REQUIRE(source.find("kernel void") != source.npos && source.find("#include \"") == source.npos);
        REQUIRE(!NEXT(Object *)->fast_math);
        compilations++;
        return fail ? refuse(NEXT(Object **), "the compiler's complaint") : new Object("library");
    }
    ON("library", "newFunctionWithName:") {
        const Kernel *kernel = find_kernel(NEXT(Object *)->text.c_str());
        return fail || !kernel ? nullptr : with_kernel("function", kernel);
    }
    ON("device", "newComputePipelineStateWithFunction:error:") {
        const Kernel *kernel = NEXT(Object *)->kernel;
        return fail ? refuse(NEXT(Object **), "too many registers") : with_kernel("pipeline", kernel);
    }
    ON("pipeline", "maxTotalThreadsPerThreadgroup") return (void *)MAX_GROUP;
    ON("device", "newBufferWithLength:options:") {
        unsigned long length = NEXT(unsigned long);
        REQUIRE(length > 0 && length <= MAX_BUFFER && NEXT(unsigned long) == 0);
        if (fail) return nullptr;
        Object *buffer = new Object("buffer");
        buffer->bytes.assign(length, '\xff');
        return buffer;
    }
    ON("buffer", "contents") return self->bytes.data();

    ON("queue", "commandBuffer") return fail ? nullptr : autoreleased("commands");
    ON("commands", "computeCommandEncoder") return self->encoder = autoreleased("encoder");
    ON("encoder", "setComputePipelineState:") return self->kernel = NEXT(Object *)->kernel, nullptr;
    ON("encoder", "setBytes:length:atIndex:") {
        const char *bytes = NEXT(const char *);
        self->bytes.assign(bytes, bytes + NEXT(unsigned long));
        REQUIRE(NEXT(unsigned long) == self->bound.size());
        return self->bound.push_back(self->bytes.data()), nullptr;
    }
    ON("encoder", "setBuffer:offset:atIndex:") {
        Object *buffer = NEXT(Object *);
        char *start = buffer->bytes.data() + NEXT(unsigned long);
        REQUIRE(NEXT(unsigned long) == self->bound.size());
        return self->bound.push_back(start), nullptr;
    }
    ON("encoder", "dispatchThreadgroups:threadsPerThreadgroup:") {
        Size groups = NEXT(Size), group = NEXT(Size);
        REQUIRE(groups.width && group.width && group.width <= MAX_GROUP);
        REQUIRE(groups.height * groups.depth * group.height * group.depth == 1);
        return self->grid = groups.width * group.width, nullptr;
    }
    ON("encoder", "endEncoding") return self->ended = true, nullptr;
    ON("commands", "commit") return self->committed = true, nullptr;
    ON("commands", "waitUntilCompleted") {
        REQUIRE(self->committed);
        if (!fail) run(*self->encoder);
        return self->status = fail ? FAILED : COMPLETED, nullptr;
    }
    ON("commands", "status") return (void *)self->status;
    ON("commands", "error") return autoreleased("error", "GPU timeout");
    fprintf(stderr, "fake Metal: a %s does not answer %s\n", self->kind.c_str(), name.c_str());
    abort();
}

extern "C" {
// On Linux a variadic function receives its arguments as a fixed one does.
void *objc_msgSend(Object *self, const char *selector, ...) {
    va_list arguments;
    va_start(arguments, selector);
    void *result = self ? answer(self, selector, arguments) : nullptr;
    va_end(arguments);
    return result;
}

Object *objc_getClass(const char *name) {
    static Object classes[] = {{"NSString"}, {"NSURL"}, {"MTLCompileOptions"}};
    for (Object &one : classes)
        if (one.kind == name) return &one;
    return nullptr;
}

const char *sel_registerName(const char *name) { return name; }

void *objc_autoreleasePoolPush() {
    REQUIRE(!pool);
    return pool = new std::vector<Object *>;
}

void objc_autoreleasePoolPop(void *pushed) {
    REQUIRE(pushed == pool);
    for (Object *object : *pool) delete object;
    delete pool;
    pool = nullptr;
}

Object *MTLCreateSystemDefaultDevice() { return told_to_fail("device") ? nullptr : new Object("device"); }

long fake_live_objects() { return live_objects; }
long fake_dispatches() { return dispatches; }
long fake_compilations() { return compilations; }
}

// The tensorlet.metal that the package ships, compiled as C++.
#include "kernels.h"

#include <utility>

#include "tensorlet.metal"

template <typename Parameters, typename... Rest, size_t... index>
static void call(void (*function)(const Parameters &, Rest...), void *const *buffers, uint position, uint grid,
                 std::index_sequence<index...>) {
    struct Pointer {
        void *address;
        operator uchar *() const { return static_cast<uchar *>(address); }
        operator float *() const { return static_cast<float *>(address); }
    };
    function(*static_cast<const Parameters *>(buffers[0]), Pointer{buffers[1 + index]}..., position, grid);
}

template <auto function, typename Parameters, typename... Rest>
static Kernel describe(const char *name, void (*)(const Parameters &, Rest...)) {
    constexpr size_t arrays = sizeof...(Rest) - 2;
    return {name, sizeof(Parameters), 1 + arrays, [](void *const *buffers, uint position, uint grid) {
                call(function, buffers, position, grid, std::make_index_sequence<arrays>());
            }};
}

#define KERNEL(name) describe<name>(#name, name)

const Kernel *find_kernel(const char *name) {
    static const Kernel kernels[] = {KERNEL(full_kernel), KERNEL(cast_kernel), KERNEL(gather_kernel),
                                     KERNEL(squared_error_kernel), KERNEL(attention_kernel)};
    for (const Kernel &one : kernels)
        if (!std::strcmp(one.name, name)) return &one;
    return nullptr;
}

#include "core/indices.h"

#include <inttypes.h>

#include "cpu/select.h"

bool tl_check_indices(const tl_reader *indices, int64_t length, int axis, tl_error *error) {
    if (!tl_cpu->any_outside(indices, length)) return true;
    for (int64_t i = 0; i < indices->count; i++) {
        tl_scalar scratch;
        int64_t index = tl_index_at(tl_read(indices, i, 1, &scratch), indices->array.dtype, 0);
        if (index < -length || index >= length)
            return tl_fail(error, TL_INDEX_ERROR, "index %" PRId64 " is out of range for axis %d of length %" PRId64,
                           index, axis, length);
    }
    return true;
}

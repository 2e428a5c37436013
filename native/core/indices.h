#ifndef TL_INDICES_H
#define TL_INDICES_H

#include "core/reader.h"

/* Refuses any index outside [-length, length). */
bool tl_check_indices(const tl_reader *indices, int64_t length, int axis, tl_error *error);

#endif

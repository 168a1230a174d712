#pragma once

#include "bench/io/images.h"

namespace bench::io {

/// For rows that were read with the label first: whether the last "pixel" is far more like one. A label tells
/// pictures apart, and a corner's pixel hardly does.
bool label_looks_last(const Images& images);

}  // namespace bench::io

#pragma once

#include "bench/data/data.h"

namespace bench {

/// Class folders, of which a picture is decoded and cropped to `side` each time that it is used.
Data load_class_folders(const std::string& path, const Spec& spec, int64_t side);

}  // namespace bench

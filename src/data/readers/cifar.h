// CIFAR's binary version.
#pragma once

#include <string_view>

#include "bench/data/images.h"

namespace bench::io {

/// Adds a file's records, each a label byte and three planes of 32 x 32. The file has been checked by its
/// hash.
void add_cifar_records(Images& images, std::string_view file);

/// The content of a file in a tar archive, or nothing if it is not there whole.
std::string_view tar_member(std::string_view archive, std::string_view name);

}  // namespace bench::io

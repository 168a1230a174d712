#pragma once

#include <cstddef>
#include <string_view>

namespace bench::exported {

/// Reads all of a torch.export archive as a run does, computes nothing, and counts its operators. Throws
/// Error.
size_t check_archive(std::string_view bytes);

}  // namespace bench::exported

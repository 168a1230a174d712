#pragma once

#include "data/readers/safetensors.h"

namespace bench {

/// As another program would, without bench's mark.
inline void write_tensors(const io::Path& path, const io::StoredTensors& tensors) {
  std::string bytes;
  io::write_safetensors([&](std::string_view piece) { bytes += piece; }, {tensors},
                        [&](const std::string& name) { bytes += tensors.at(name).bytes; });
  io::replace_file(path, bytes);
}

}  // namespace bench

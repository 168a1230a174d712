#pragma once

#include <cstdint>
#include <string>

namespace bench::report {

/// How a profile's tree of layers is shown.
struct LayerView {
  int64_t depth = 100;
  std::string sort = "model";  // or time, forward, backward, flops: among siblings, largest first
};

}  // namespace bench::report

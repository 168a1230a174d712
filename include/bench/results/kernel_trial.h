#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bench {

struct LaunchTime {
  std::string name;
  int64_t bytes = 0;  // counted: each input read once, and each output written once
  double busy_s = 0;
};

/// What warm-up found of one of bench's GPU kernels, on inputs of one shape.
struct KernelTrial {
  std::string name;
  std::string inputs;
  bool used = false;
  bool faulty = false;                // it did not compile or run, or its results were wrong
  std::optional<std::string> reason;  // for leaving it out
  std::optional<double> error;
  std::optional<double> tolerance;
  std::optional<double> kernel_s;  // these two are forward and backward
  std::optional<double> library_s;
  std::vector<LaunchTime> launches;
  int64_t halvings = 0;  // of the batch in `inputs`, to fit memory. The figures are for what was left
};

}  // namespace bench

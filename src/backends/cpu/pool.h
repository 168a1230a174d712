#pragma once

#include <ATen/Parallel.h>

#include "backends/cpu/kernels/kernels.h"

namespace bench {

/// LibTorch's threads, for the kernels to run on.
inline kernels::Pool torch_pool() {
  return {at::get_num_threads(), [](int64_t parts, const std::function<void(int64_t)>& task) {
            at::parallel_for(0, parts, 1, [&](int64_t begin, int64_t end) {
              for (int64_t part = begin; part < end; ++part) task(part);
            });
          }};
}

}  // namespace bench

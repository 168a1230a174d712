// Runs the GPU's kernels on the host. A block's threads are fibres that take turns, each until it has to
// wait, so a missing barrier gives a wrong result in one order or another. Shared memory starts as NaN, and
// is exactly as large as was asked for, so that ASan sees an overrun of it too.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>

namespace bench::shim {

enum class Order { forwards, backwards, shuffled };

struct Grid {
  std::array<int64_t, 2> blocks, threads;
  int64_t shared_bytes = 0;
};

/// Calls `thread` for each of the grid's. Throws for a grid that a GPU would refuse, and where threads wait
/// for one another for ever.
void run(const Grid& grid, Order order, const std::function<void()>& thread);

/// One of gpu::kernel_names(), on the bytes of its parameter.
void run_kernel(const std::string& name, const std::string& arguments, const Grid& grid, Order order);

}  // namespace bench::shim

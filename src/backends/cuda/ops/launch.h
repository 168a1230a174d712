// What the autograd functions around the GPU's kernels share.
#pragma once

#include "backends/cuda/kernels/gpu_arguments.h"
#include "ops/autograd.h"
#include "ops/device/kernel_runner.h"
#include "ops/weight_casts.h"

namespace bench::ops {

inline constexpr auto kChannelsLast = torch::MemoryFormat::ChannelsLast;

template <class Op>
Implementation on_gpu(const Op& op, std::string name, typename Op::Run run,
                      typename Op::Fits fits = nullptr) {
  Implementation one =
      implement(op, {std::move(name)}, [](const Target& target) { return target.gpu_kernels; }, run, fits);
  one.on_trial = true;
  return one;
}

inline Implementation under_autocast(Implementation one) {
  one.runs_on = [](const Target& target) { return target.gpu_kernels && target.autocast.has_value(); };
  return one;
}

inline Implementation only_in_bf16(Implementation one) {
  one.runs_on = [](const Target& target) {
    return target.gpu_kernels && target.autocast == torch::kBFloat16;
  };
  return one;
}

/// What autocast would have this tensor's products in.
inline torch::ScalarType compute_type(const Tensor& x) {
  return autocast_type(x.device().type()).value_or(x.scalar_type());
}

/// It has values, in a type that the kernels have.
inline bool is_real(const Tensor& x) {
  const torch::ScalarType type = x.scalar_type();
  return x.numel() > 0 && (type == torch::kFloat || type == torch::kBFloat16 || type == torch::kHalf);
}

inline Tensor float_buffer(const Tensor& beside, torch::IntArrayRef shape) {
  return beside.new_empty(shape, torch::kFloat);
}

/// One launch. The pointers in its arguments are taken through it, so that it knows the tensors.
class Launch {
 public:
  struct Address {
    void* value;
    template <class T>
    operator T*() const {  // NOLINT(google-explicit-constructor)
      return static_cast<T*>(value);
    }
  };

  /// `name` is one of the kernels' templates, for `type` and any further argument.
  Launch(const Tensor& beside, const char* name, torch::ScalarType type = torch::kFloat,
         int64_t argument = 0);

  /// Null for one that is undefined. The kernel reads or writes all of it, `passes` times.
  Address operator()(const Tensor& tensor, double passes = 1);

  template <class Arguments>
  void run(Extent grid, Extent block, int64_t shared_floats, const Arguments& arguments) {
    launch_.grid = grid;
    launch_.block = block;
    launch_.shared_bytes = 4 * shared_floats;
    launch_.arguments.assign(reinterpret_cast<const char*>(&arguments), sizeof(arguments));
    runner_.launch(launch_);
  }
  /// With a thread for each of `count`.
  template <class Arguments>
  void run_each(int64_t count, const Arguments& arguments) {
    constexpr int64_t kThreads = 256;
    run({parts_of(count, kThreads), 1}, {kThreads, 1}, 0, arguments);
  }

 private:
  KernelRunner& runner_;
  KernelLaunch launch_;
};

inline KernelRunner::Limits limits_of(const Tensor& x) { return kernel_runner(x.device().type())->limits(); }

/// Room for the sums of each slice of a kernel that works as gpu::Columns.
inline Tensor column_partials(const Tensor& beside, int64_t slices, int64_t parts, int64_t columns) {
  return float_buffer(beside, {slices, parts, parts_of(columns, gpu::kPack), gpu::kPack});
}

/// The grid of a kernel that works as gpu::Columns, on a tensor whose rows have that many columns.
struct ColumnGrid {
  /// A processor holds `resident` blocks, as the kernel's launch bounds say. With `warps`, each row of a
  /// block is one.
  ColumnGrid(const Tensor& x, int64_t columns, int64_t resident = 3, bool warps = false);

  Tensor partials(const Tensor& beside, int64_t parts) const {
    return column_partials(beside, grid[1], parts, shape.columns);
  }
  template <class Arguments>
  void run(Launch& launch, const Arguments& arguments) const {
    launch.run(grid, block, block[0] * block[1] * gpu::kPack, arguments);
  }

  gpu::Matrix shape;
  Extent grid, block;
};

/// The block of a kernel that calls gpu::total_partials.
inline constexpr Extent kTotalsBlock = {16, 32};
inline gpu::Partials partials_of(Launch& launch, const Tensor& partials) {
  return {launch(partials), static_cast<int>(partials.size(0)), partials.size(1)};
}
template <class Arguments>
void run_totals(Launch& launch, int64_t columns, const Arguments& arguments) {
  launch.run({parts_of(columns, kTotalsBlock[0]), 1}, kTotalsBlock, kTotalsBlock[0] * kTotalsBlock[1],
             arguments);
}

/// The sum of the rows.
Tensor sum_partials(const Tensor& partials);

gpu::Images images_of(const Tensor& x);

}  // namespace bench::ops

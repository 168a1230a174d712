#include "launch.h"

#include <fmt/format.h>

namespace bench::ops {

Launch::Launch(const Tensor& beside, const char* name, torch::ScalarType type, int64_t argument)
    : runner_(*kernel_runner(beside.device().type())) {
  const char* type_name = type == torch::kBFloat16 ? "Bf16" : type == torch::kHalf ? "Half" : "float";
  launch_.name = fmt::format("{}<{}{}>", name, type_name, argument > 0 ? fmt::format(",{}", argument) : "");
}

Launch::Address Launch::operator()(const Tensor& tensor, double passes) {
  if (!tensor.defined()) return {nullptr};
  TORCH_CHECK(tensor.is_non_overlapping_and_dense() && !tensor.is_cpu(), launch_.name,
              " was given a tensor with gaps, or on the host");
  launch_.tensors.push_back(tensor);
  launch_.bytes += std::llround(passes * static_cast<double>(tensor.nbytes()));
  return {tensor.data_ptr()};
}

ColumnGrid::ColumnGrid(const Tensor& x, int64_t columns, int64_t resident, bool warps)
    : shape{x.numel() / columns, columns} {
  constexpr int64_t kThreads = 256;
  constexpr int64_t kLeastRows = 4;  // for a thread, since each slice costs a row of partials
  if (std::max(shape.rows, shape.columns) > INT32_MAX)
    throw Unsuited("it takes fewer than 2^31 rows and columns");
  const int64_t packs = parts_of(columns, gpu::kPack);
  const int64_t across = parts_of(packs, gpu::kWarp);
  const int64_t width = warps ? gpu::kWarp : parts_of(packs, across);
  block = {width, kThreads / width};
  const int64_t blocks = std::min<int64_t>(resident * limits_of(x).processors, gpu::kMostSummingBlocks);
  grid = {across, std::clamp<int64_t>(blocks / across, 1, parts_of(shape.rows, kLeastRows * block[1]))};
}

Tensor sum_partials(const Tensor& partials) {
  Tensor totals = float_buffer(partials, {partials.size(1)});
  Launch launch(partials, "sum_partials");
  run_totals(launch, totals.numel(), gpu::SumPartials{partials_of(launch, partials), launch(totals)});
  return totals;
}

/// The stride of a dimension of one is arbitrary, so it is set to what divides nothing.
gpu::Images images_of(const Tensor& x) {
  const auto size = [&](int64_t dimension) { return static_cast<int>(x.size(dimension)); };
  const auto stride = [&](int64_t dimension) {
    return size(dimension) == 1 ? 1 : static_cast<int>(x.stride(dimension));
  };
  return {x.size(0), size(1), size(2), size(3), x.numel() / x.size(0), stride(1), stride(2), stride(3)};
}

}  // namespace bench::ops

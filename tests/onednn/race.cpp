// Races the CPU's kernels against oneDNN, as ATen's mkldnn operators reach it: a forward and a backward pass
// of one layer. In bf16, oneDNN is given its inputs in bf16 and keeps them so.
#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <torch/autograd.h>

#include <algorithm>
#include <chrono>

#include "backends/backends.h"
#include "backends/cpu/kernels/kernels.h"
#include "bench/ops/ops.h"
#include "ops/torch_settings.h"

namespace bench::ops {
namespace {

using Pass = std::function<void()>;

struct Contest {
  std::string name;
  double multiply_adds;
  Pass ours, theirs;
};

Tensor drawn_for_race(torch::IntArrayRef shape) {
  const auto layout = shape.size() == 4 ? torch::MemoryFormat::ChannelsLast : torch::MemoryFormat::Contiguous;
  return torch::randn(shape).contiguous(layout);
}

template <class Op, class... More>
Pass own_pass(torch::ScalarType type, const Op& op, const Tensor& x, const Tensor& weight, const Tensor& dy,
              const More&... more) {
  const auto autocast = type == torch::kFloat ? std::nullopt : std::optional(type);
  return [=, &op, tuned = Selection({.autocast = autocast}),
          inputs = Tensors{x.clone().requires_grad_(), weight.clone().requires_grad_()}] {
    const Autocast precision(torch::kCPU, autocast);
    torch::autograd::grad({tuned(op, inputs[0], inputs[1], {}, more...)}, inputs, {dy});
  };
}

/// oneDNN's tensors stay in its own layout from pass to pass.
Contest linear_layer(torch::ScalarType type, int64_t rows, int64_t in, int64_t out) {
  const Tensor x = drawn_for_race({rows, in});
  const Tensor weight = drawn_for_race({out, in});
  const Tensor dy = drawn_for_race({rows, out});
  return {fmt::format("linear {} x {} to {}", rows, in, out), static_cast<double>(rows * in * out),
          own_pass(type, linear, x, weight, dy),
          [weight, x = x.to_mkldnn(type), cast = weight.to_mkldnn(type), dy = dy.to_mkldnn(type)] {
            at::mkldnn_linear(x, cast);
            at::mkldnn_linear_backward(x, dy, weight, {true, true, false});
          }};
}

Contest convolution(torch::ScalarType type, int64_t batch, int64_t side, int64_t in, int64_t out,
                    int64_t size, int64_t stride, int64_t groups) {
  const int64_t padding = size / 2;
  const int64_t made = (side - 1) / stride + 1;
  const Tensor x = drawn_for_race({batch, in, side, side});
  const Tensor weight = drawn_for_race({out, in / groups, size, size});
  const Tensor dy = drawn_for_race({batch, out, made, made});
  return {fmt::format("conv {0}x{0}/{1}, {2} x {3}x{3} x {4} to {5}, {6} groups", size, stride, batch, side,
                      in, out, groups),
          static_cast<double>(batch * made * made * weight.numel()),
          own_pass(type, conv2d, x, weight, dy, stride, padding),
          [=, x = x.to(type), weight = weight.to(type), dy = dy.to(type)] {
            at::mkldnn_convolution(x, weight, {}, {padding, padding}, {stride, stride}, {1, 1}, groups);
            at::convolution_backward(dy, x, weight, {}, {stride, stride}, {padding, padding}, {1, 1},
                                     /*transposed=*/false, {0, 0}, groups, {true, true, false});
          }};
}

double seconds_of(const Pass& pass) {
  using Clock = std::chrono::steady_clock;
  pass();
  const Clock::time_point began = Clock::now();
  double seconds = 0;
  int passes = 0;
  while (seconds < 0.04) {
    pass();
    ++passes;
    seconds = std::chrono::duration<double>(Clock::now() - began).count();
  }
  return seconds / passes;
}

void race(const Contest& contest, const char* precision) {
  constexpr size_t kRounds = 5;
  std::vector<double> ratios;
  std::vector<double> rates;
  for (size_t round = 0; round < kRounds; ++round) {
    const double ours = seconds_of(contest.ours);
    ratios.push_back(seconds_of(contest.theirs) / ours);
    rates.push_back(6 * contest.multiply_adds / ours / 1e9);
  }
  std::ranges::sort(ratios);
  std::ranges::sort(rates);
  fmt::print("{} {:52} {:5.0f} GFLOP/s, {:.2f} ({:.2f} to {:.2f}) times oneDNN\n", precision, contest.name,
             rates[kRounds / 2], ratios[kRounds / 2], ratios.front(), ratios.back());
}

void race_all(torch::ScalarType type, const char* precision) {
  for (const auto [rows, in, out] : std::vector<std::array<int64_t, 3>>{{768, 128, 512},
                                                                        {1024, 384, 1536},
                                                                        {512, 768, 3072},
                                                                        {512, 576, 1536},
                                                                        {2048, 2048, 2048},
                                                                        {37, 650, 2600}})
    race(linear_layer(type, rows, in, out), precision);
  for (const auto [batch, side, in, out, size, stride, groups] :
       std::vector<std::array<int64_t, 7>>{{16, 56, 64, 256, 1, 1, 1},
                                           {16, 14, 1024, 256, 1, 1, 1},
                                           {32, 16, 16, 48, 1, 1, 1},
                                           {16, 56, 64, 64, 3, 1, 1},
                                           {16, 14, 256, 256, 3, 1, 1},
                                           {16, 7, 512, 512, 3, 1, 1},
                                           {1, 14, 256, 256, 3, 1, 1},
                                           {4, 2, 512, 512, 3, 1, 1},
                                           {16, 28, 256, 256, 3, 2, 1},
                                           {8, 224, 3, 64, 7, 2, 1},
                                           {32, 64, 3, 32, 3, 2, 1},
                                           {16, 56, 144, 144, 3, 1, 144},
                                           {32, 8, 120, 120, 5, 2, 120},
                                           {32, 4, 208, 208, 3, 1, 26},
                                           {16, 28, 256, 256, 3, 1, 32},
                                           {32, 32, 32, 32, 3, 1, 32},
                                           {16, 14, 384, 384, 7, 1, 384},
                                           {16, 28, 128, 128, 3, 1, 8}})
    race(convolution(type, batch, side, in, out, size, stride, groups), precision);
}

}  // namespace
}  // namespace bench::ops

int main() {                                                     // NOLINT(bugprone-exception-escape)
  bench::Machine machine{.allocator = bench::host_allocator()};  // so that neither side waits for fresh pages
  bench::keep_tensors_in_arena(machine);
  fmt::print("{} on {} threads\n", bench::kernels::simd_target(), at::get_num_threads());
  bench::ops::race_all(torch::kFloat, "fp32");
  if (bench::kernels::bf16_unit() != bench::kernels::Bf16Unit::none)
    bench::ops::race_all(torch::kBFloat16, "bf16");
}

// Each of the GPU's kernels, through its op, against float64 on the CPU. They run on the shim, and on a GPU
// when $BENCH_TEST_DEVICE names one.
#include <gtest/gtest.h>

#include <random>

#include "backends/cuda/ops/fp8_casts.h"
#include "bench/ops/ops.h"
#include "ops/update.h"
#include "support/simulator.h"

namespace bench::ops {
namespace {

class GpuKernels : public testing::TestWithParam<torch::ScalarType> {
 protected:
  static constexpr int kShapes = 6;

  GpuKernels() { torch::manual_seed(0); }

  /// From 1 to `most`, and half the time a multiple of 8, since only then are loads 16 bytes wide.
  int64_t size(int64_t most) {
    const int64_t any = between(1, most);
    return coin() ? any : std::max<int64_t>(any / 8 * 8, std::min<int64_t>(most, 8));
  }
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }
  bool coin() { return between(0, 1) == 1; }
  /// The first shape has a batch of one.
  int64_t batch(int shape, int64_t most) { return shape == 0 ? 1 : size(most); }

  static Tensor floats(torch::IntArrayRef shape, double scale = 1) {
    return (scale * torch::randn(shape)).requires_grad_();
  }
  static Tensor typed(torch::IntArrayRef shape) {
    return floats(shape).detach().to(GetParam()).requires_grad_();
  }
  static Tensor laid_out(const Tensor& images, bool channels_last) {
    const auto layout = channels_last ? torch::MemoryFormat::ChannelsLast : torch::MemoryFormat::Contiguous;
    return images.detach().contiguous(layout).requires_grad_(images.requires_grad());
  }

  template <class Output, class... Inputs>
  void expect_right(const Op<Output(Inputs...)>& op, const std::type_identity_t<Inputs>&... inputs) {
    const auto autocast = GetParam() != torch::kFloat ? std::optional(GetParam()) : std::nullopt;
    const Target target{
        .device = device(), .autocast = autocast, .gpu_kernels = true, .fp8 = in_fp8, .accumulates = coin()};
    const auto one = std::ranges::find_if(implementations(), [&](const Implementation& candidate) {
      return candidate.op == &op && candidate.runs_on(target);
    });
    ASSERT_NE(one, implementations().end());
    const auto run = reinterpret_cast<typename Op<Output(Inputs...)>::Run>(one->run);
    const Check result = check(*one, target, bind_op(op, run, {inputs...}));
    EXPECT_TRUE(result.holds()) << result.where << " is off by " << result.error << ", not "
                                << result.tolerance << ", on " << (... + (label_of(inputs) + " "));
  }

  torch::Device device() const { return device_->handle(); }

  LinearParts layer(int64_t in, int64_t out, bool biased, int64_t rank = 0, bool fp8 = false) {
    LinearParts parts{floats({out, in}, 1 / std::sqrt(in)), biased ? floats({out}) : Tensor(), {}, {}, fp8};
    if (rank == 0) return parts;
    return {parts.weight.detach().to(torch::kBFloat16), biased ? parts.bias.detach() : Tensor(),
            floats({rank, in}, 0.2), floats({out, rank}, 0.2), fp8};
  }

  bool in_fp8 = false;

 private:
  std::unique_ptr<Device> device_ = open_accelerator(OwnKernels::yes);
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

class GpuKernelsIn16Bits : public GpuKernels {};
class GpuKernelsInBf16 : public GpuKernels {};
class GpuKernelsInFp8 : public GpuKernels {};

TEST_P(GpuKernels, Products) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t in = size(24);
    const int64_t out = size(600);
    const Tensor x = floats({batch(shape, 150), in});
    const Tensor weight = floats({out, in}, 0.4);
    expect_right(linear_gelu, x, {weight, floats({out})}, shape % 2 == 0);
    const int64_t rank = size(16);
    const LinearParts adapted = {weight.detach().to(coin() ? torch::kBFloat16 : torch::kFloat),
                                 floats({out}).detach(), floats({rank, in}, 0.2), floats({out, rank}, 0.2)};
    expect_right(lora_linear, x, adapted);
    expect_right(linear_gelu, x, adapted, shape % 2 == 0);
    if (GetParam() == torch::kFloat) continue;
    expect_right(linear, x, weight, coin() ? floats({out}) : Tensor());
    expect_right(linear_relu, x, weight, floats({out}));
  }
}

TEST_P(GpuKernelsIn16Bits, PaddedProducts) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t in = 128 + size(40);
    const LinearParts own = layer(in, size(150), /*biased=*/true);
    const Tensor x = floats({batch(shape, 4), size(9), in});
    expect_right(linear, x, own.weight, own.bias);
    expect_right(linear_relu, x, own.weight, own.bias);
    expect_right(linear_gelu, x, own, coin());
    expect_right(output_layer, x, own.weight);
  }
}

TEST_P(GpuKernels, GateAndUp) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t in = size(shape % 2 == 0 ? 24 : 200);
    const int64_t out = size(300);
    const bool biased = coin();
    const int64_t rank = shape % 3 == 2 ? size(8) : 0;
    expect_right(linear_swiglu, floats({batch(shape, 40), in}), layer(in, out, biased, rank),
                 layer(in, out, biased, rank));
  }
}

TEST_P(GpuKernels, Heads) {
  for (int shape = 0; shape < 2 * kShapes; ++shape) {
    const int kind = shape % 3;
    const int64_t head = kind == 2 ? (shape == 11 ? 256 : 16 << shape / 3) : (8 << kind) * between(1, 6);
    const int64_t in = size(24);
    const int64_t keys = head * between(1, 3);
    const int64_t tokens = size(30);
    const bool biased = coin();
    const int64_t rank = shape % 4 == 3 ? size(8) : 0;
    const auto one = [&](int64_t out) { return layer(in, out, biased, rank); };
    const Layers layers =
        kind == 0 ? Layers{one(3 * keys)} : Layers{one(keys * between(1, 3)), one(keys), one(keys)};
    expect_right(linear_heads, floats({batch(shape, 4), tokens, in}), layers, head,
                 kind == 2 ? Tensors{floats({head}), floats({head})} : Tensors(), 1e-2,
                 kind > 0 ? torch::randn({2, tokens, head}).unbind() : Tensors());
  }
}

TEST_P(GpuKernels, Embedding) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t words = shape == 1 ? 70000 : 1 + size(300);
    // A few tokens are common, so that their rows span many chunks. Some differ only beyond 16 bits.
    Tensor tokens = (torch::rand({batch(shape, 9), size(200)}).pow(5) * words).to(torch::kLong);
    if (shape == 1) tokens = tokens % 100 + 65536 * torch::randint(2, tokens.sizes());
    const Tensor table = floats({words, shape == 1 ? 3 : size(100)});
    const bool narrow = GetParam() == torch::kBFloat16 && coin();
    expect_right(embedding, tokens, narrow ? table.detach().to(GetParam()).requires_grad_() : table,
                 between(-1, 1));
  }
}

TEST_P(GpuKernelsInBf16, Lstm) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t in = size(40);
    const int64_t units = size(70);
    const int64_t samples = batch(shape, 9);
    const LinearParts input = layer(in, 4 * units, /*biased=*/true);
    const LinearParts hidden = layer(units, 4 * units, /*biased=*/true);
    expect_right(lstm_layer, floats({between(1, 6), samples, in}), torch::randn({2, samples, units}).unbind(),
                 {input.weight, hidden.weight, input.bias, hidden.bias});
  }
}

TEST_P(GpuKernels, Fp8CastsAreLibTorchsBitForBit) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const std::vector<int64_t> sizes = {batch(shape, 300), 16 * between(1, 20)};
    // Over the whole range, with its subnormal numbers.
    const Tensor x =
        (torch::randn(sizes) * torch::pow(2, torch::randint(-30, 4, sizes).to(torch::kFloat))).to(GetParam());
    const torch::ScalarType type =
        GetParam() == torch::kBFloat16 && shape % 2 == 0 ? kFp8Gradients : kFp8Values;
    const Fp8 expected = to_fp8(x, type);
    const auto [plain, transposed] = cast_to_fp8(x.to(device()), type, /*plain=*/true, /*transposed=*/true);
    const auto bits = [](const Fp8& one) { return one.values.cpu().view(torch::kByte); };
    EXPECT_TRUE(bits(plain).equal(bits(expected))) << label_of(x);
    EXPECT_TRUE(bits(transposed).equal(at::constant_pad_nd(bits(expected).t(), {0, -sizes[0] & 15})))
        << label_of(x);
    EXPECT_EQ(plain.inverse_scale.item<float>(), expected.inverse_scale.item<float>());
  }
}

TEST_P(GpuKernelsInFp8, Products) {
  in_fp8 = true;
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t in = 16 * between(2, 10);
    const int64_t out = 16 * between(2, 10);
    const int64_t tokens = between(20, 60);
    const int64_t rank = shape % 3 == 2 ? 8 : 0;
    const auto one = [&](bool biased) { return layer(in, out, biased, rank, /*fp8=*/true); };
    const bool biased = coin();
    const Tensor x = floats({batch(shape, 3), tokens, in});
    expect_right(fp8_linear, x, one(biased));
    expect_right(linear_gelu, x, one(true), true);
    expect_right(linear_swiglu, x, one(biased), one(biased));
    expect_right(linear_heads, x, {one(biased), one(biased), one(biased)}, 16, {}, 0,
                 torch::randn({2, tokens, 16}).unbind());
  }
}

TEST_P(GpuKernels, CrossEntropy) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t rows = batch(shape, shape == 1 ? 3 : 20);
    const int64_t classes = shape == 1 ? 50257 : 1 + size(3000);
    const Tensor targets = torch::randint(classes, {rows});
    targets[0] = classes - 1;
    if (rows > 2) targets[1] = -100;
    expect_right(linear_cross_entropy, floats({rows, 8}), floats({classes, 8}), targets);
    // Far from zero, where a plain exponential would overflow.
    expect_right(cross_entropy, (typed({rows, classes}) + (coin() ? 100 : 0)).detach().requires_grad_(),
                 targets);
    const torch::NoGradGuard testing;
    expect_right(linear_cross_entropy, floats({rows, 8}), floats({classes, 8}), targets);
  }
}

TEST_P(GpuKernels, AddNorm) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t width = shape == 1 ? 4096 : 2 + size(800);
    const int64_t rows = batch(shape, shape == 1 ? 7 : 50);
    for (const bool biased : {true, false}) {
      expect_right(add_norm, (floats({rows, width}) + 3).detach().requires_grad_(),
                   shape != 2 ? typed({rows, width}) : Tensor(),
                   biased && shape > 2 ? floats({width}) : Tensor(), floats({width}),
                   biased ? floats({width}) : Tensor(), 1e-3);
    }
  }
}

TEST_P(GpuKernels, SwigluAndRope) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const std::vector<int64_t> sizes = {batch(shape, 3), size(20), between(1, 5), 2 * size(40)};
    expect_right(swiglu, typed(sizes), typed(sizes));
    expect_right(rope, typed(sizes).transpose(1, 2), torch::randn({sizes[1], sizes[3]}),
                 torch::randn({sizes[1], sizes[3]}));
  }
}

TEST_P(GpuKernels, BatchNorm) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t channels = size(shape % 2 == 0 ? 40 : 600);
    const std::vector<int64_t> sizes = {batch(shape, 6), channels, between(2, 9), between(2, 9)};
    const auto new_state = [&] {
      return Tensors{floats({channels}), floats({channels}), torch::randn({channels}),
                     torch::rand({channels}) + 0.5, torch::zeros({}, torch::kLong)};
    };
    const Tensors state = new_state();
    const Tensor x = laid_out(typed(sizes) + 5, true);
    const Tensor shortcut = coin() ? laid_out(typed(sizes), true) : Tensor();
    expect_right(batch_norm, x, state, shortcut, {true, 0.3, 1e-3, /*relu=*/shape != 1});
    const auto expect_blocks_right = [&](bool training) {
      const NormOptions options{training, 0.3, 1e-3, /*relu=*/true};
      expect_right(residual_norm, x, state, laid_out(typed(sizes), true),
                   shape % 3 == 0 ? Tensors() : new_state(), options);
      expect_right(norm_relu_pool, x, state, options);
    };
    expect_blocks_right(/*training=*/true);
    const torch::NoGradGuard testing;
    expect_blocks_right(/*training=*/false);
    expect_right(batch_norm, x, state, shortcut, {false, 0.3, 1e-3, /*relu=*/coin()});
  }
}

TEST_P(GpuKernels, ConvolutionAndPool) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t in = between(1, 4);
    const int64_t out = between(1, 17);
    const Tensor x = laid_out(floats({batch(shape, 5), in, between(9, 14), between(9, 14)}), coin());
    const Tensor weight = laid_out(floats({out, in, between(1, 5), between(1, 5)}, 0.3), coin());
    expect_right(conv_relu_pool, x, weight, floats({out}), between(1, 2), between(0, 2));
  }
}

TEST_P(GpuKernels, MaxPool) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const Tensor x = typed({batch(shape, 5), size(40), shape == 1 ? 1 : between(2, 12), between(1, 12)});
    // After a ReLU many values are equal, and the gradient must go to the one that LibTorch picks.
    expect_right(max_pool_3x3, laid_out(shape % 2 == 0 ? (x - 1).relu() : x - 1, true));
  }
}

TEST_P(GpuKernels, Pictures) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t count = batch(shape, 9);
    const bool coloured = shape != 1;
    const Tensor pixels =
        laid_out(torch::randint(256, {7, coloured ? 3 : 1, size(40), size(40)}, torch::kByte), coin());
    const auto colours = coloured ? std::optional(Colours{{0.1, 0.5, 0.7}, {0.2, 0.3, 0.4}}) : std::nullopt;
    expect_right(gather_pictures, pixels, torch::randint(7, {count}), torch::randint(1L << 40, {count}),
                 {between(0, 4), colours}, shape % 2 == 0);
  }
}

TEST_P(GpuKernels, Mlp) {
  int shape = 0;
  // The deep ones have no room for all their weights at once.
  for (const auto& [widest, layers] : {std::pair(16, 2), {13, 4}, {32, 3}, {64, 5}, {50, 12}, {128, 4}}) {
    std::vector<int64_t> widths = {size(widest), widest};
    while (std::ssize(widths) <= layers)
      widths.push_back(std::ssize(widths) < layers ? between(widest - 3, widest) : size(widest));
    Tensors weights;
    for (int i = 0; i < layers; ++i)
      weights.push_back(floats({widths[i + 1], widths[i]}, 1.3 / std::sqrt(widths[i])));
    const int64_t rows = shape == 0 ? 1 : widest <= 32 ? between(520, 700) : between(40, 150);
    const auto activation = static_cast<Activation>((shape++ + 2) % 4);
    const Tensor x = floats({rows, widths[0]});
    expect_right(mlp, x, weights, activation);
    expect_right(mlp_regression, coin() ? x : x.detach(), weights, activation,
                 torch::randn({rows, widths.back()}));
  }
}

TEST_P(GpuKernels, HashGrid) {
  for (int shape = 0; shape < kShapes; ++shape) {
    const int64_t levels = between(1, 8);
    const int64_t entries = 1L << between(6, 12);
    expect_right(hash_grid, 0.9 * torch::rand({batch(shape, 300), 2}), floats({levels * entries, 2}),
                 hash_grid_constants(levels, entries));
  }
}

TEST_P(GpuKernels, Update) {
  const auto copy_type = GetParam() != torch::kFloat ? std::optional(GetParam()) : std::nullopt;
  for (int shape = 0; shape < kShapes; ++shape) {
    Tensors weights(shape == 1 ? 130 : between(2, 9));  // more than one launch takes
    for (Tensor& weight : weights) weight = torch::empty({size(shape == 1 ? 50 : 20000)});
    weights[1] = torch::empty({3, size(30), 3, 3});  // a convolution's, whose gradient is in 16 bits
    const bool adam = shape % 2 == 0;
    const UpdateOptions options{{{1, 0.2}, {weights.size() - 1, 0.1}},
                                adam,
                                shape == 5 ? 0 : 0.9,
                                0.99,
                                1e-3,
                                shape < 4 ? std::optional(shape < 2 ? 1 : 1e4) : std::nullopt};
    auto inputs = update_example(weights, options, copy_type, /*scaled=*/coin());
    Tensor& gradient = std::get<1>(inputs)[1];
    gradient = gradient.to(GetParam());
    std::apply([&](const auto&... given) { expect_right(update, given...); }, inputs);
  }
}

// The simulated GPU is so small that the other tests' sums have only a few slices.
TEST_P(GpuKernels, ColumnSumsOverManySlicesRepeat) {
  for (const int64_t slices : {2, 7, 30, 101}) {
    const Tensor x = typed({8 * slices + 3, size(300)}).detach();
    const Tensor rows = x.to(device());
    const auto sums = [&] {
      ColumnGrid columns(rows, x.size(1));
      columns.grid[1] = slices;
      const Tensor totals = float_buffer(rows, {x.size(1)});
      Launch launch(rows, "sum_columns", GetParam());
      columns.run(launch,
                  gpu::SumColumns{
                      columns.shape, launch(rows), {launch(columns.partials(rows, 1)), {launch(totals)}}});
      return totals.cpu();
    };
    const Tensor first = sums();
    EXPECT_TRUE(first.to(torch::kDouble).allclose(x.to(torch::kDouble).sum(0), 1e-5, 1e-4)) << slices;
    for (int order = 0; order < 2; ++order) EXPECT_TRUE(sums().equal(first)) << slices;
  }
}

std::string type_name(const testing::TestParamInfo<torch::ScalarType>& test) {
  return c10::toString(test.param);
}

INSTANTIATE_TEST_SUITE_P(Accelerator, GpuKernels,
                         testing::Values(torch::kFloat, torch::kBFloat16, torch::kHalf), type_name);
INSTANTIATE_TEST_SUITE_P(Accelerator, GpuKernelsIn16Bits, testing::Values(torch::kBFloat16, torch::kHalf),
                         type_name);
INSTANTIATE_TEST_SUITE_P(Accelerator, GpuKernelsInBf16, testing::Values(torch::kBFloat16), type_name);
// gpu-check runs these only on a GPU that has fp8.
INSTANTIATE_TEST_SUITE_P(Fp8, GpuKernelsInFp8, testing::Values(torch::kBFloat16), type_name);

}  // namespace
}  // namespace bench::ops

// Each op's reference and examples, except the transformers'.
#include "bench/ops/ops.h"

#include <ATen/autocast_mode.h>
#include <torch/nn/functional.h>

#include "examples.h"
#include "torch_settings.h"

namespace bench::ops {
namespace {

/// 1 where the channels do not go together, which LibTorch then reports.
int64_t groups_of(const Tensor& x, const Tensor& weight) {
  return x.dim() >= 3 && weight.size(1) > 0 && x.size(-3) % weight.size(1) == 0
             ? std::max<int64_t>(1, x.size(-3) / weight.size(1))
             : 1;
}

Tensor plain_conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
                    const int64_t& padding) {
  return torch::conv2d(x, weight, bias, {stride, stride}, {padding, padding}, {1, 1}, groups_of(x, weight));
}

Examples<Tensor, Tensor, Tensor, int64_t, int64_t> convolutions() {
  return {{drawn({2, 16, 7, 5}), drawn({32, 16, 3, 3}), {}, 1, 1},
          {drawn({2, 16, 27, 26}), drawn({16, 16, 3, 3}), {}, 2, 1},
          {drawn({3, 5, 9, 8}), drawn({7, 5, 3, 3}), {}, 2, 1},
          {drawn({3, 2, 9, 8}), drawn({6, 2, 5, 5}), drawn({6}), 1, 2},
          {drawn({2, 16, 8, 9}), drawn({16, 16, 3, 3}), drawn({16}), 1, 1},
          {drawn({3, 21, 7, 6}), drawn({21, 1, 5, 5}), drawn({21}), 2, 2},
          {drawn({2, 3, 9, 8}), torch::randn({5, 3, 4, 4}).requires_grad_(), drawn({5}), 4, 0},
          {drawn({2, 24, 5, 6}), drawn({24, 4, 3, 3}), {}, 1, 1}};
}

Tensor plain_batch_norm(const Tensor& x, const Tensors& state, const Tensor& shortcut,
                        const NormOptions& options) {
  if (options.training) state[4].add_(1);
  Tensor y = torch::nn::functional::detail::batch_norm(x, state[2], state[3], state[0], state[1],
                                                       options.training, options.momentum, options.epsilon);
  if (shortcut.defined()) y.add_(shortcut);
  if (!options.relu) return y;
  if (options.rectifier == Rectifier::relu) return y.relu_();
  if (options.rectifier == Rectifier::relu6) return torch::relu6(y);
  return options.rectifier == Rectifier::silu ? torch::silu(y) : torch::hardswish(y);
}

Tensors norm_state(int64_t channels) {
  return {drawn({channels}), drawn({channels}), torch::randn({channels}), torch::ones({channels}),
          torch::zeros({}, torch::kLong)};
}

Examples<Tensor, Tensors, Tensor, NormOptions> norms() {
  const Tensors state = norm_state(16);
  Examples<Tensor, Tensors, Tensor, NormOptions> all = {
      {drawn_product({3, 16, 2, 5}), state, {}, {true, 0.1, 1e-5, false}},
      {drawn_product({2, 16, 3, 3}), state, drawn_product({2, 16, 3, 3}), {true, 0.3, 1e-3, true}},
      {drawn({2, 16, 4, 3}), state, {}, {true, 0.1, 1e-5, true}},
      {drawn({3, 24, 3, 5}), norm_state(24), drawn({3, 24, 3, 5}), {true, 0.1, 1e-5, false}}};
  for (const Rectifier kind : {Rectifier::relu6, Rectifier::silu, Rectifier::hardswish}) {
    Tensors steep = norm_state(7);
    steep[0].detach().mul_(10);  // to reach each piece of the function
    all.push_back({drawn({3, 7, 5, 3}), steep, {}, {true, 0.1, 1e-5, true, kind}});
  }
  return all;
}

Examples<Tensor, Tensor, int64_t, int64_t, Tensors, Tensor, NormOptions> normalised_convolutions() {
  const Tensors state = norm_state(32);
  return {{drawn({2, 16, 7, 5}),
           drawn({32, 16, 3, 3}),
           1,
           1,
           state,
           drawn({2, 32, 7, 5}),
           {true, 0.3, 1e-3, true}},
          {drawn({3, 5, 9, 8}), drawn({32, 5, 3, 3}), 2, 1, state, {}, {true, 0.1, 1e-5, false}},
          {drawn({3, 32, 5, 4}), drawn({32, 1, 3, 3}), 1, 1, state, {}, {true, 0.1, 1e-5, true}},
          {drawn({3, 7, 9, 8}), drawn({32, 7, 1, 1}), 1, 0, state, {}, {true, 0.1, 1e-5, false}}};
}

Tensor plain_mlp(const Tensor& x, const Tensors& weights, const Activation& activation) {
  Tensor y = torch::linear(x, weights[0]);
  for (size_t i = 1; i < weights.size(); ++i) y = torch::linear(activate(y, activation), weights[i]);
  return y;
}

/// The chain rule, carried forward through each activation f: a slope s becomes f' s, and the Laplacian l
/// becomes f' l + f'' |s|^2.
Tensor plain_mlp_laplacian(const Tensor& x, const Tensors& weights, const Activation& activation) {
  const bool is_tanh = activation == Activation::tanh;
  Tensor z = torch::linear(x, weights[0]);
  for (size_t i = 1; i < weights.size(); ++i) {
    const Tensors rows = z.unflatten(0, {-1, 4}).unbind(1);
    const Tensor y = is_tanh ? rows[0].tanh() : rows[0].sigmoid();
    const Tensor first = is_tanh ? 1 - y * y : y - y * y;
    const Tensor second = first * (is_tanh ? -2 * y : 1 - 2 * y);
    const Tensor laplacian = first * rows[3] + second * (rows[1].square() + rows[2].square());
    z = torch::linear(torch::stack({y, first * rows[1], first * rows[2], laplacian}, 1).flatten(0, 1),
                      weights[i]);
  }
  return z;
}

template <class... Targets>
Examples<Tensor, Tensors, Activation, Targets...> mlps() {
  Examples<Tensor, Tensors, Activation, Targets...> examples;
  for (const Activation kind : {Activation::linear, Activation::relu, Activation::sigmoid, Activation::tanh})
    examples.push_back({drawn({101, 5}),
                        {drawn({20, 5}), drawn({20, 20}), drawn({3, 20})},
                        kind,
                        Targets(torch::randn({101, 3}))...});
  examples.push_back({drawn({101, 5}),
                      {drawn({100, 5}), drawn({7, 100}), drawn({3, 7})},
                      Activation::linear,
                      Targets(torch::randn({101, 3}))...});
  examples.push_back({drawn({37, 9}),
                      {drawn({16, 9}), drawn({3, 16})},
                      Activation::relu,
                      Targets(torch::randn({37, 3}))...});
  return examples;
}

Tensor plain_hash_grid(const Tensor& points, const Tensor& table, const Tensors& constants) {
  const auto& [cells, row_factors, offsets, sides] =
      std::tie(constants[0], constants[1], constants[2], constants[3]);
  const int64_t levels = cells.size(0);
  const Tensor position = points.unsqueeze(1) * cells;  // batch x levels x 2
  const Tensor corner = position.floor();
  const Tensor corners = corner.to(torch::kLong).unsqueeze(3) + sides;  // ... x (x, y) x (low, high)
  const Tensor weights = 1 - (sides - (position - corner).unsqueeze(3)).abs();
  const Tensor entries =
      (corners.select(2, 0).unsqueeze(2) ^ (corners.select(2, 1) * row_factors).unsqueeze(3)) &
      (table.size(0) / levels - 1);
  const Tensor features = table.index_select(0, (entries + offsets).flatten()).view({-1, levels, 4, 2});
  const Tensor areas = weights.select(2, 0).unsqueeze(2) * weights.select(2, 1).unsqueeze(3);
  return (features * areas.view({-1, levels, 4, 1})).sum(2).flatten(1);
}

/// Under autocast cuDNN computes in fp16 whatever was asked for, and oneDNN's LSTM cannot emulate a
/// precision. Then the layer runs as plain products.
Tensors plain_lstm(const Tensor& x, const Tensors& state, const Tensors& weights, const double& dropout,
                   const bool& training) {
  const bool autocast = at::autocast::is_autocast_enabled(x.device().type());
  const WithoutOneDnn one_dnn(autocast);
  const WithoutCuDnn cu_dnn(autocast && at::autocast::get_autocast_dtype(x.device().type()) != torch::kHalf);
  const auto [y, hidden, cell] =
      torch::lstm(x, state, weights, /*has_biases=*/true, std::ssize(weights) / 4, dropout, training,
                  /*bidirectional=*/false, /*batch_first=*/false);
  return {y, hidden.detach(), cell.detach()};
}

Examples<Tensor, Tensors, Tensors, double, bool> recurrences() {
  Tensors weights;
  for (const int64_t in : {7, 5})
    weights.insert(weights.end(), {drawn({20, in}), drawn({20, 5}), drawn({20}), drawn({20})});
  return {{drawn({4, 3, 7}), torch::randn({2, 2, 3, 5}).unbind(), weights, 0, true}};
}

}  // namespace

const decltype(conv2d) conv2d = {plain_conv2d, convolutions};
const decltype(conv_relu_pool) conv_relu_pool = {
    [](const auto&... inputs) { return torch::max_pool2d(plain_conv2d(inputs...).relu_(), 2); },
    convolutions};
// Python's. The C++ module's own function adds the bias in a second pass if x has over two dimensions.
const decltype(batch_norm) batch_norm = {plain_batch_norm, norms};
const decltype(residual_norm) residual_norm = {
    [](const Tensor& x, const Tensors& state, const Tensor& shortcut, const Tensors& shortcut_state,
       const NormOptions& options) {
      const NormOptions alone = {options.training, options.momentum, options.epsilon, /*relu=*/false};
      const Tensor y = plain_batch_norm(
          x, state, shortcut_state.empty() ? shortcut : plain_batch_norm(shortcut, shortcut_state, {}, alone),
          options);
      return Tensors{y, y};
    },
    [] {
      Examples<Tensor, Tensors, Tensor, Tensors, NormOptions> examples;
      for (const Tensors& other : {Tensors(), norm_state(16)})
        examples.push_back({drawn_product({3, 16, 3, 5}),
                            norm_state(16),
                            drawn_product({3, 16, 3, 5}),
                            other,
                            {true, 0.3, 1e-3, true}});
      return examples;
    }};
const decltype(norm_relu_pool) norm_relu_pool = {
    [](const Tensor& x, const Tensors& state, const NormOptions& options) {
      return max_pool_3x3.reference(plain_batch_norm(x, state, {}, options));
    },
    [] {
      return Examples<Tensor, Tensors, NormOptions>{
          {drawn_product({2, 16, 7, 6}), norm_state(16), {true, 0.3, 1e-3, true}}};
    }};
const decltype(conv_batch_norm) conv_batch_norm = {
    [](const Tensor& x, const Tensor& weight, const int64_t& stride, const int64_t& padding,
       const auto&... norm) {
      return plain_batch_norm(plain_conv2d(x, weight, {}, stride, padding), norm...);
    },
    normalised_convolutions};
const decltype(mlp) mlp = {plain_mlp, mlps<>};
const decltype(mlp_laplacian) mlp_laplacian = {
    plain_mlp_laplacian, [] {
      Examples<Tensor, Tensors, Activation> examples;
      for (const Activation kind : {Activation::sigmoid, Activation::tanh})
        examples.push_back({drawn({4 * 29, 3}), {drawn({20, 3}), drawn({20, 20}), drawn({2, 20})}, kind});
      return examples;
    }};
// Any other rate has masks that an implementation need not share.
const decltype(drop_out) drop_out = {
    [](const Tensor& x, const double& rate) { return torch::dropout(x, rate, /*train=*/true); },
    [] { return Examples<Tensor, double>{{drawn({3, 37}), 0}}; }};
const decltype(mlp_regression) mlp_regression = {
    [](const Tensor& x, const Tensors& weights, const Activation& activation, const Tensor& targets) {
      const Tensor y = plain_mlp(x, weights, activation);
      return Tensors{y.detach(), torch::mse_loss(y.to(targets.dtype()), targets)};
    },
    mlps<Tensor>};
const decltype(hash_grid) hash_grid = {
    plain_hash_grid, [] {
      return Examples<Tensor, Tensor, Tensors>{
          {torch::rand({37, 2}), drawn({3 * 1024, 2}), hash_grid_constants(3, 1024)}};
    }};
const decltype(sinusoids) sinusoids = {
    [](const Tensor& points, const Tensor& frequencies) {
      const Tensor angles = (points.unsqueeze(2) * frequencies).flatten(1);
      return torch::cat({angles.sin(), angles.cos(), points.new_ones({points.size(0), 2})}, 1);
    },
    [] { return Examples<Tensor, Tensor>{{torch::randn({301, 3}), torch::tensor({1.0F, 2.0F, 4.0F})}}; }};
const decltype(lstm) lstm = {plain_lstm, recurrences};
const decltype(lstm_layer) lstm_layer = {
    [](const Tensor& x, const Tensors& state, const Tensors& weights) {
      // Without dropout, training changes no value, and cuDNN has a backward pass only then.
      const Tensors all = plain_lstm(x, {state[0].unsqueeze(0), state[1].unsqueeze(0)}, weights, 0,
                                     torch::GradMode::is_enabled());
      return Tensors{all[0], all[1][0], all[2][0]};
    },
    [] {
      return Examples<Tensor, Tensors, Tensors>{{drawn({4, 3, 7}),
                                                 torch::randn({2, 3, 5}).unbind(),
                                                 {drawn({20, 7}), drawn({20, 5}), drawn({20}), drawn({20})}}};
    }};
const decltype(cross_entropy) cross_entropy = {
    [](const Tensor& logits, const Tensor& targets) {
      return torch::cross_entropy_loss(logits, targets, {}, at::Reduction::Sum);
    },
    [] { return Examples<Tensor, Tensor>{{drawn_product({9, 37}), torch::randint(37, {9})}}; }};
const decltype(linear_cross_entropy) linear_cross_entropy = {
    [](const Tensor& x, const Tensor& weight, const Tensor& targets) {
      return cross_entropy.reference(linear.reference(x, weight, {}), targets);
    },
    [] {
      return Examples<Tensor, Tensor, Tensor>{
          {drawn({9, 12}), drawn({1301, 12}), torch::randint(1301, {9})},
          {drawn({9, 12}), drawn_frozen({128, 12}), torch::randint(128, {9})}};
    }};

Tensor activate(const Tensor& x, Activation activation) {
  if (activation == Activation::relu) return x.relu_();
  if (activation == Activation::sigmoid) return x.sigmoid_();
  return activation == Activation::tanh ? x.tanh_() : x;
}

Tensors hash_grid_constants(int64_t levels, int64_t entries) {
  constexpr int64_t kPrime = 2654435761;
  const Tensor level = torch::arange(levels).view({levels, 1});
  const Tensor cells = (16 * torch::pow(1.5, level.to(torch::kDouble))).floor().to(torch::kLong);
  // Rows a power of two apart make the same exclusive-or a plain index where the whole grid fits.
  const Tensor pitch = torch::pow(2, (cells + 1).log2().ceil()).to(torch::kLong);
  return {cells, torch::where(pitch * (cells + 1) <= entries, pitch, kPrime), (level * entries).unsqueeze(2),
          torch::arange(2)};
}

}  // namespace bench::ops

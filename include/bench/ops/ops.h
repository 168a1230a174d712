// The ops that networks are written with.
#pragma once

#include "bench/ops/activation.h"
#include "bench/ops/op.h"

namespace bench::ops {

struct NormOptions {
  bool training;
  double momentum, epsilon;
  bool relu;

  std::string label() const { return std::string(training ? "training" : "testing") + (relu ? " relu" : ""); }
};

struct Colours {
  std::array<double, 3> mean, deviation;
};

/// What is done to a batch of pictures once they are scaled to 0..1.
struct Augmentation {
  int64_t padding = 0;  // if any: pads with black, crops to the size that it had, and flips half
  std::optional<Colours> colours;

  /// As a Transform. It may change its input.
  Tensor operator()(const Tensor& pictures, const Tensor& draws) const;
  std::string label() const {
    return std::string(padding > 0 ? "shifted" : "still") + (colours ? " normalised" : "");
  }
};

/// Pictures as bytes; which of them to take, or all; their draws; and whether to give them channels-last.
extern const Op<Tensor, Tensor, Tensor, Tensor, Augmentation, bool> gather_pictures;
/// A row for each, channel after channel.
extern const Op<Tensor, Tensor> flatten_pictures;

/// ResNet's: the maximum of each 3 x 3, at a stride of 2, with a padding of 1.
extern const Op<Tensor, Tensor> max_pool_3x3;

/// x, weight, bias, stride, padding.
extern const Op<Tensor, Tensor, Tensor, Tensor, int64_t, int64_t> conv2d;
/// The same, then ReLU and the maximum of each 2 x 2.
extern const Op<Tensor, Tensor, Tensor, Tensor, int64_t, int64_t> conv_relu_pool;
/// x, weight, bias.
extern const Op<Tensor, Tensor, Tensor, Tensor> linear, linear_relu;
/// x; the weight, bias, running mean, running variance and count of batches; a shortcut to add, if defined.
extern const Op<Tensor, Tensor, Tensors, Tensor, NormOptions> batch_norm;
/// conv2d without a bias, and then batch_norm.
extern const Op<Tensor, Tensor, Tensor, int64_t, int64_t, Tensors, Tensor, NormOptions> conv_batch_norm;
/// x, and the weights of a bias-free MLP, which has the activation after every layer but the last.
extern const Op<Tensor, Tensor, Tensors, Activation> mlp;
/// The same and targets. Gives the outputs, which get no gradient, and their mean squared error.
extern const Op<Tensors, Tensor, Tensors, Activation, Tensor> mlp_regression;
/// Points in the unit square, a table with two features in each entry, and hash_grid_constants().
extern const Op<Tensor, Tensor, Tensor, Tensors> hash_grid;
/// Time-major x; the hidden and cell states; each layer's two weights and two biases; dropout; training.
/// Gives the outputs and the last states. No state gets a gradient.
extern const Op<Tensors, Tensor, Tensors, Tensors, double, bool> lstm;
/// Logits and targets. Summed over the rows whose target is not -100.
extern const Op<Tensor, Tensor, Tensor> cross_entropy;
/// x, a weight and targets: the same, of logits that nothing else needs.
extern const Op<Tensor, Tensor, Tensor, Tensor> linear_cross_entropy;

/// Queries, keys and values, each batch x heads x tokens x size; whether it is causal; dropout. Several heads
/// of queries may share one of keys and values.
extern const Op<Tensor, Tensor, Tensor, Tensor, bool, double> attention;
/// x, weight, bias, epsilon. Over the last dimension.
extern const Op<Tensor, Tensor, Tensor, Tensor, double> layer_norm;
/// x, weight, epsilon.
extern const Op<Tensor, Tensor, Tensor, double> rms_norm;
/// x, a branch to add to it if defined, weight, bias, epsilon. Gives the sum and its layer_norm, or without a
/// bias its rms_norm. That is for products alone, so under autocast it may be in their type.
extern const Op<Tensors, Tensor, Tensor, Tensor, Tensor, double> add_norm;
/// x, and whether by the approximation with tanh.
extern const Op<Tensor, Tensor, bool> gelu;
/// x, weight, bias, and the same.
extern const Op<Tensor, Tensor, Tensor, Tensor, bool> linear_gelu;
/// SiLU of the first, times the second.
extern const Op<Tensor, Tensor, Tensor> swiglu;
/// x and two weights: the same, of x times each.
extern const Op<Tensor, Tensor, Tensor, Tensor> linear_swiglu;
/// Rotary positions. x as for attention, and the cosines and sines of tokens x size angles. Each value in a
/// head's first half turns with its partner in the second.
extern const Op<Tensor, Tensor, Tensor, Tensor> rope;

/// The names of implementations that do less arithmetic than is counted.
inline constexpr const char* kWinograd = "winograd";
inline constexpr const char* kBlockedAttention = "blocked-attention";

/// In place.
Tensor activate(const Tensor& x, Activation activation);
/// Each level's cells along a side, row factor (see kernels::HashGrid) and first entry; and {0, 1}.
Tensors hash_grid_constants(int64_t levels, int64_t entries);

}  // namespace bench::ops

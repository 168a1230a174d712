// The ops that networks are written with.
#pragma once

#include "bench/ops/activation.h"
#include "bench/ops/op.h"

namespace bench::ops {

struct NormOptions {
  bool training;
  double momentum, epsilon;
  bool relu;
  Rectifier rectifier = Rectifier::relu;  // which kind, if it has one

  std::string label() const {
    constexpr std::array kNames = {" relu", " relu6", " silu", " hardswish"};
    return std::string(training ? "training" : "testing") +
           (relu ? kNames.at(static_cast<size_t>(rectifier)) : "");
  }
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

/// LoRA's alpha over its rank.
inline constexpr double kLoraScale = 2;

/// A linear layer's tensors. Its weight may be stored in 16 bits. LoRA adds kLoraScale B A to that.
struct LinearParts {
  Tensor weight;
  Tensor bias, lora_a, lora_b;  // may be undefined
  bool fp8 = false;             // the weight's products are computed in it

  /// Those that are defined, whose count says which they are.
  Tensors list() const;
  static LinearParts of(torch::TensorList list);

  LinearParts copied(const std::function<Tensor(const Tensor&)>& copy) const {
    return {copy(weight), copy(bias), copy(lora_a), copy(lora_b), fp8};
  }
  std::string label() const { return label_of(list()) + (fp8 ? " fp8" : ""); }
};
/// They take the same input. In fp8 they count as one layer, with one scale for their weights.
using Layers = std::vector<LinearParts>;

/// `pixels` are bytes. It takes the `rows`, or without them all, and gives them channels-last if asked.
extern const Op<Tensor(Tensor pixels, Tensor rows, Tensor draws, Augmentation augmentation,
                       bool channels_last)>
    gather_pictures;
/// A row for each, channel after channel.
extern const Op<Tensor(Tensor pictures)> flatten_pictures;

/// ResNet's: the maximum of each 3 x 3, at a stride of 2, with a padding of 1.
extern const Op<Tensor(Tensor x)> max_pool_3x3;

/// A weight with fewer channels than x makes it a grouped convolution. The second goes on with ReLU and the
/// maximum of each 2 x 2.
extern const Op<Tensor(Tensor x, Tensor weight, Tensor bias, int64_t stride, int64_t padding)> conv2d,
    conv_relu_pool;
extern const Op<Tensor(Tensor x, Tensor weight, Tensor bias)> linear, linear_relu;
/// As torch.matmul, of matrices or batches of them. A `bias` is added to each row.
extern const Op<Tensor(Tensor a, Tensor b, Tensor bias)> matmul;
/// In training. An implementation may draw other masks than the reference, as may one of attention.
extern const Op<Tensor(Tensor x, double rate)> drop_out;
/// The same as linear, but that its rows may lie apart in memory.
extern const Op<Tensor(Tensor x, Tensor weight)> output_layer;
/// For a layer with LoRA, and for one in fp8, with or without.
extern const Op<Tensor(Tensor x, LinearParts layer)> lora_linear, fp8_linear;
/// Rows of the table, in float32 at least. The row `padding`, unless that is -1, gets no gradient.
extern const Op<Tensor(Tensor tokens, Tensor table, int64_t padding)> embedding;
/// `state` is the weight, bias, running mean, running variance and count of batches. A `shortcut` is added if
/// defined.
extern const Op<Tensor(Tensor x, Tensors state, Tensor shortcut, NormOptions options)> batch_norm;
/// The end of a residual block: batch_norm with its ReLU, where the shortcut has been through another if that
/// has a state. It gives the result twice, for the next block's branch and for its shortcut.
extern const Op<Tensors(Tensor x, Tensors state, Tensor shortcut, Tensors shortcut_state,
                        NormOptions options)>
    residual_norm;
/// batch_norm with its ReLU, and then max_pool_3x3.
extern const Op<Tensor(Tensor x, Tensors state, NormOptions options)> norm_relu_pool;
/// conv2d without a bias, and then batch_norm.
extern const Op<Tensor(Tensor x, Tensor weight, int64_t stride, int64_t padding, Tensors state,
                       Tensor shortcut, NormOptions options)>
    conv_batch_norm;
/// It has no biases, and the activation after every layer but the last.
extern const Op<Tensor(Tensor x, Tensors weights, Activation activation)> mlp;
/// mlp with derivatives by two coordinates, for sigmoid or tanh. A sample has four rows, in x and in the
/// result: the values, their two slopes, and their Laplacian.
extern const Op<Tensor(Tensor x, Tensors weights, Activation activation)> mlp_laplacian;
/// Gives mlp's outputs, which get no gradient, and their mean squared error.
extern const Op<Tensors(Tensor x, Tensors weights, Activation activation, Tensor targets)> mlp_regression;
/// The points are in the unit square, an entry of the table has two features, and the rest is
/// hash_grid_constants().
extern const Op<Tensor(Tensor points, Tensor table, Tensors constants)> hash_grid;
/// For each row of points, the sines of each coordinate times each frequency, their cosines, and two ones.
extern const Op<Tensor(Tensor points, Tensor frequencies)> sinusoids;
/// x is time-major, the state is the hidden and the cell's, and each layer has two weights and two biases.
/// Gives the outputs and the last states. No state gets a gradient.
extern const Op<Tensors(Tensor x, Tensors state, Tensors weights, double dropout, bool training)> lstm;
/// One of those layers, whose states have no dimension for the layers.
extern const Op<Tensors(Tensor x, Tensors state, Tensors weights)> lstm_layer;
/// Summed over the rows whose target is not -100.
extern const Op<Tensor(Tensor logits, Tensor targets)> cross_entropy;
/// The same, of logits that nothing else needs.
extern const Op<Tensor(Tensor x, Tensor weight, Tensor targets)> linear_cross_entropy;

/// Each is batch x heads x tokens x size. Several heads of queries may share one of keys and values.
extern const Op<Tensor(Tensor queries, Tensor keys, Tensor values, bool causal, double dropout)> attention;
/// The same, where `mask` is added to the scores. It is tokens x tokens, or has their four dimensions.
extern const Op<Tensor(Tensor queries, Tensor keys, Tensor values, Tensor mask, double dropout)>
    masked_attention;
/// These two are over the last dimension.
extern const Op<Tensor(Tensor x, Tensor weight, Tensor bias, double epsilon)> layer_norm;
extern const Op<Tensor(Tensor x, Tensor weight, double epsilon)> rms_norm;
/// Gives x, plus the branch and its bias if they are defined, and the layer_norm of that, or without a bias
/// its rms_norm. The norm is for products alone, so under autocast it may be in their type.
extern const Op<Tensors(Tensor x, Tensor branch, Tensor branch_bias, Tensor weight, Tensor bias,
                        double epsilon)>
    add_norm;
extern const Op<Tensor(Tensor x, bool by_tanh)> gelu;
extern const Op<Tensor(Tensor x, LinearParts layer, bool by_tanh)> linear_gelu;
/// SiLU of the gate, times the other.
extern const Op<Tensor(Tensor gate, Tensor up)> swiglu;
extern const Op<Tensor(Tensor x, LinearParts gate, LinearParts up)> linear_swiglu;
/// Rotary positions. x is as for attention, and the others tokens x size. Each value in a head's first half
/// turns with its partner in the second.
extern const Op<Tensor(Tensor x, Tensor cosines, Tensor sines)> rope;
/// Attention's queries, keys and values in heads of that size, from three layers or from one that has all.
/// The first two go through rms_norm if there are two `norms`, and through rope if there are two `turns`.
extern const Op<Tensors(Tensor x, Layers layers, int64_t size, Tensors norms, double epsilon, Tensors turns)>
    linear_heads;

/// The names of implementations that do less arithmetic than is counted.
inline constexpr const char* kWinograd = "winograd";
inline constexpr const char* kBlockedAttention = "blocked-attention";
inline constexpr const char* kForwardLaplacian = "forward-laplacian";

/// In place.
Tensor activate(const Tensor& x, Activation activation);
/// Each level's cells along a side, row factor (see kernels::HashGrid) and first entry; and {0, 1}.
Tensors hash_grid_constants(int64_t levels, int64_t entries);

}  // namespace bench::ops

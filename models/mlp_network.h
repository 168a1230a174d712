// What the MLPs share. Their shapes are the cases of Intel's tiny-dpcpp-nn benchmark.
#pragma once

#include "layers.h"

namespace bench {

inline const auto kMlpWidth = shaping(whole_parameter("width", 1, 16384, "MLPs: units in a layer"));
inline const auto kMlpDepth = shaping(whole_parameter("depth", 1, 256, "MLPs: hidden layers"));
inline const std::vector<std::string> kActivations = {"relu", "sigmoid", "tanh", "linear"};
/// Those two and --activation, which may name these. The first is its default.
std::vector<Default> mlp_shape(int64_t width, int64_t depth,
                               const std::vector<std::string>& activations = kActivations);

struct Activation : torch::nn::Module {
  explicit Activation(const std::string& name);
  Tensor forward(const Tensor& x) const { return ops::activate(x, kind); }

  ops::Activation kind;
};

/// `depth` hidden layers of `width`, so one more matrix than that, with no biases.
class Mlp : public torch::nn::Module, public ops::UsesOps {
 public:
  Mlp(int64_t in, int64_t out, const Spec& spec);

  Tensor forward(const Tensor& x) const;
  Tensor layer_by_layer(const Tensor& x) const;
  /// As ops::mlp_laplacian. Undefined without an implementation of that.
  Tensor with_laplacian(const Tensor& x) const;
  /// The outputs and their mean squared error, as one op. Without an implementation of that, the outputs
  /// alone.
  StepOutput regress(const Tensor& x, const Tensor& targets) const;
  double bytes_per_flop() const;

 private:
  /// For a fused op. Empty if a layer is adapted.
  ops::Tensors operands() const;
  void show_hidden_relus(const Tensor& x) const;

  std::vector<Layer<Linear>> matrices_;
  std::vector<Layer<Activation>> activations_;
  std::vector<const torch::nn::Module*> all_;  // in the order in which they run
};

/// A network that ends in an Mlp and is fitted by mean squared error, which is also its metric.
struct MlpNetwork : Network {
  MlpNetwork(int64_t in, int64_t out, const Spec& spec) : mlp(*this, "mlp", in, out, spec) {
    facts.bytes_per_flop = mlp->bytes_per_flop();
  }

  Tensor loss(const Tensor& outputs, const Tensor& targets) const override {
    return torch::mse_loss(outputs.to(targets.dtype()), targets);
  }
  Tensor score(const Tensor& /*outputs*/, const Tensor& targets) const override {
    return targets.new_zeros({});
  }
  double metric(double loss, double /*score*/) const override { return loss; }

  Layer<Mlp> mlp;
};

/// One whose outputs are its Mlp's, so that the loss can be fused with it.
struct Regressor : MlpNetwork {
  using MlpNetwork::MlpNetwork;
  virtual Tensor encode(const Tensor& inputs) { return inputs; }
  Tensor forward(Tensor inputs) final { return mlp(encode(inputs)); }
  std::optional<StepOutput> fused_step(const Tensor& inputs, const Tensor& targets) final;
};

/// The preset "default", and "reference", which differs in its batch size and epochs.
std::vector<Recipe> mlp_recipes(Recipe recipe, int64_t reference_batch_size, int64_t reference_epochs);

}  // namespace bench

#include "mlp_network.h"

namespace bench {
namespace {

using Kind = ops::Activation;

const std::map<std::string, std::pair<Kind, const char*>> kKinds = {{"relu", {Kind::relu, "ReLU"}},
                                                                    {"sigmoid", {Kind::sigmoid, "Sigmoid"}},
                                                                    {"tanh", {Kind::tanh, "Tanh"}},
                                                                    {"linear", {Kind::linear, "Identity"}}};

}  // namespace

Activation::Activation(const std::string& name)
    : Module(kKinds.at(name).second), kind(kKinds.at(name).first) {}

Mlp::Mlp(int64_t in, int64_t out, const Spec& spec) {
  const std::string activation = spec.parameter<std::string>("activation").value();
  // A gain that keeps the signal's size from layer to layer.
  const double gain = activation == "relu" ? std::sqrt(2.0) : activation == "sigmoid" ? 4 : 1;
  for (int64_t i = 0; i <= kMlpDepth.of(spec); ++i) {
    const bool last = i == kMlpDepth.of(spec);
    const int64_t from = i == 0 ? in : kMlpWidth.of(spec);
    const auto options = torch::nn::LinearOptions(from, last ? out : kMlpWidth.of(spec)).bias(false);
    all_.push_back(matrices_.emplace_back(*this, "fc" + std::to_string(i), options).get());
    const double bound = (last ? 1 : gain) * std::sqrt(3.0 / static_cast<double>(from));
    torch::nn::init::uniform_(matrices_.back()->weight, -bound, bound);
    if (!last) all_.push_back(activations_.emplace_back(*this, "act" + std::to_string(i), activation).get());
  }
}

ops::Tensors Mlp::operands() const {
  ops::Tensors weights;
  for (const Layer<Linear>& matrix : matrices_) {
    const auto own = matrix->plain_operands();
    if (!own) return {};
    weights.push_back(own->weight);
  }
  return weights;
}

Tensor Mlp::forward(const Tensor& x) const {
  const ops::Tensors weights = operands();
  Tensor y = weights.empty() ? Tensor() : fused(all_, *this, ops::mlp, x, weights, activations_[0]->kind);
  if (!y.defined()) return layer_by_layer(x);
  show_hidden_relus(x);
  return y;
}

/// The fused kernel, given only the first layers, ends with the very input that it gave the next activation.
/// A GPU's would need a trial for each of those shapes, and rounds as the eager engine does.
void Mlp::show_hidden_relus(const Tensor& x) const {
  if (active_watcher == nullptr || !active_watcher->wants_hidden_relus() || !compute.target().host_kernels)
    return;
  const torch::NoGradGuard no_grad;
  ops::Tensors first;
  for (const Layer<Activation>& activation : activations_) {
    first.push_back(operands()[first.size()]);
    activation(compute(ops::mlp, x, first, activation->kind));
  }
}

Tensor Mlp::layer_by_layer(const Tensor& x) const {
  Tensor y = x;
  for (size_t i = 0; i < activations_.size(); ++i) y = activations_[i](matrices_[i](y));
  return matrices_.back()(y);
}

Tensor Mlp::with_laplacian(const Tensor& x) const {
  const ops::Tensors weights = operands();
  return weights.empty() ? Tensor()
                         : fused(all_, *this, ops::mlp_laplacian, x, weights, activations_[0]->kind);
}

StepOutput Mlp::regress(const Tensor& x, const Tensor& targets) const {
  const Kind kind = activations_[0]->kind;
  const ops::Tensors weights = operands();
  const auto run = weights.empty() ? nullptr : compute.find(ops::mlp_regression, x, weights, kind, targets);
  if (run == nullptr) return {forward(x)};
  ops::Tensors results;
  watched(all_, x, [&] { return (results = run(x, weights, kind, targets))[1]; });
  show_hidden_relus(x);
  return {results[0], results[1]};
}

/// Each product reads one side of its layer and writes or reads the other. The weights stay in cache.
double Mlp::bytes_per_flop() const {
  double floats = 0;
  double flops = 0;
  for (const Tensor& weight : parameters()) {
    floats += static_cast<double>(weight.size(0) + weight.size(1));
    flops += 2 * static_cast<double>(weight.numel());
  }
  return sizeof(float) * floats / flops;
}

std::optional<StepOutput> Regressor::fused_step(const Tensor& inputs, const Tensor& targets) {
  if (!compute.offers(&ops::mlp_regression) || !torch::GradMode::is_enabled()) return std::nullopt;
  const Tensor x = encode(inputs);
  StepOutput output;
  watched({mlp.get()}, x, [&] {
    output = mlp->regress(x, targets);
    return output.loss.defined() ? output.loss : output.outputs;
  });
  if (output.loss.defined()) return output;
  announce_phase("loss");
  return StepOutput{output.outputs, loss(output.outputs, targets)};
}

std::vector<Default> mlp_shape(int64_t width, int64_t depth, const std::vector<std::string>& activations) {
  std::vector<Choice> choices = choices_of(activations);
  if (choices.back().name == "linear") choices.back().aliases = {"none", "identity"};
  return {kMlpWidth.is(width), kMlpDepth.is(depth),
          shaping(word_parameter("activation", choices, "MLPs: " + one_of(kActivations))).is(activations[0])};
}

std::vector<Recipe> mlp_recipes(Recipe recipe, int64_t reference_batch_size, int64_t reference_epochs) {
  recipe.defaults.data = "synthetic";
  recipe.defaults.optimizer = "adam";
  recipe.sgd_lr = std::min(recipe.sgd_lr, 0.02);
  recipe.weight_decay = 0;
  recipe.cpu_profile_steps = 100;
  Recipe reference = recipe;
  const auto preset = word_parameter(kPreset, {{"default"}, {"reference"}}, "MLPs: default or reference");
  recipe.parameters.push_back(preset.is("default"));
  reference.parameters.push_back(preset.is("reference"));
  reference.defaults.batch_size = reference_batch_size;
  reference.defaults.epochs = reference_epochs;
  reference.cpu_warmup = 2;
  reference.cpu_profile_steps = 8;
  return {recipe, reference};
}

}  // namespace bench

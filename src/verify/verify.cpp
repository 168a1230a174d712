#include "bench/verify/verify.h"

#include <torch/nn/utils/clip_grad.h>

#include "bench/data/data.h"
#include "bench/engine/engine.h"
#include "bench/engine/trainer.h"
#include "bench/nn/watch.h"
#include "bench/nn/weights.h"
#include "bench/ops/ops.h"

namespace bench {
namespace {

using torch::Tensor;

constexpr int kMostOverflows = 20;

struct Tolerances {
  double outputs;
  double gradients;
};

/// Several times what correct kernels give. fp16 and TF32 keep 11 bits and bf16 8, against float32's 24.
Tolerances tolerances_for(const std::string& precision) {
  if (precision == "fp32") return {1e-4, 2e-4};
  return precision == "bf16" ? Tolerances{6e-2, 2e-1} : Tolerances{1e-2, 4e-2};
}

/// The update is float32 in every precision, and what limits it is rounding the weight that it is added to.
constexpr double kUpdateTolerance = 1e-4;

Tensor exact(const Tensor& tensor) {
  return tensor.detach().cpu().to(torch::kDouble, /*non_blocking=*/false, /*copy=*/true);
}

/// Labels and words stay whole numbers.
Tensor widened(const Tensor& tensor) { return tensor.is_floating_point() ? exact(tensor) : tensor; }

/// Keeps the worst distance seen, as a fraction of the expected tensor's norm.
void observe(Check& check, const std::string& where, const Tensor& actual, const Tensor& expected) {
  check.observe(((exact(actual) - expected).norm() / expected.norm().clamp_min(1e-300)).item<double>(),
                where);
}

/// By the name of its type, so that LibTorch's modules count as well as the project's.
bool is_a(const torch::nn::Module* module, const char* type) {
  return module->name().find(type) != std::string::npos;
}

/// Rounding can put a ReLU's input on either side of zero, or change which of two pooled values is larger.
/// The outputs hardly move, but the gradient jumps, by far more than a faulty kernel need move it. So the
/// choices made on the device are recorded, and the reference follows them wherever its own call is that
/// close.
class Choices : public Watcher {
 public:
  Choices(const Network& network, const Network& reference) {
    for (const Network* one : {&network, &reference}) {
      for (const auto& item : one->named_modules("", /*include_self=*/false))
        names_[item->get()] = item.key();
    }
  }
  /// Ends the recording.
  void follow(double closeness) { closeness_ = closeness; }

  void enter(Modules modules, const Tensor& input) override {
    const auto recorded = inputs_.find(names_.at(modules.front()));
    if (!closeness_) {
      if (is_a(modules.front(), "MaxPool")) inputs_[names_.at(modules.front())] = exact(input);
    } else if (recorded != inputs_.end()) {
      const Tensor x = input.data();  // changed without autograd's knowledge
      const Tensor theirs = recorded->second;
      const double close = *closeness_ * x.square().mean().sqrt().item<double>();
      const Tensor differs =
          is_a(modules.front(), "ReLU") ? (x > 0) != (theirs > 0) : torch::ones_like(x, torch::kBool);
      x.copy_(torch::where(differs & ((x - theirs).abs() < close), theirs, x));
    }
  }
  void leave(Modules modules, const Tensor& output) override {
    if (!closeness_ && is_a(modules.back(), "ReLU")) inputs_[names_.at(modules.back())] = exact(output);
  }

 private:
  std::optional<double> closeness_;
  std::map<const torch::nn::Module*, std::string> names_;
  std::map<std::string, Tensor> inputs_;
};

void copy_state(const Network& from, Network& to) {
  const torch::NoGradGuard no_grad;
  const auto source = state_of(from);
  for (auto& item : state_of(to)) item->copy_(source[item.key()].cpu());
}

/// The recipes' first steps, written out. They start from the device's own gradient, since Adam would turn a
/// rounding error in a tiny one into a full step the other way.
Tensor first_update(const Spec& spec, const ParamGroup& group, const Tensor& weight, const Tensor& gradient) {
  const Tensor direction = spec.optimizer == "sgd" ? gradient : gradient / (gradient.abs() + 1e-8);
  return -spec.lr * group.lr_factor * (direction + *group.weight_decay * weight);
}

void verify_step(Network& network, Network& reference, const Spec& spec, const Recipe& recipe, Device& device,
                 Layout layout, const ops::Selection& compute, const Batch& host, Verification& result) {
  const Batch batch{host.inputs.to(device.handle()), host.targets.to(device.handle())};
  Choices choices(network, reference);
  if (compute.target().gpu_kernels) {
    // A GPU's kernels hide some of these choices, but they round where the eager engine does.
    Spec eager = spec;
    eager.engine = "eager";
    const Scoped<Watcher*> watching(active_watcher, &choices);
    Trainer(network, eager, device, nullptr).test({batch.inputs});
  }
  Trainer trainer(network, spec, device, &recipe, layout, compute);
  StepOutput output;
  // fp16 skips steps until its loss scale is low enough.
  for (int64_t skipped = 0; skipped == trainer.skipped_steps() && skipped < kMostOverflows; ++skipped) {
    copy_state(network, reference);
    network.begin_pass();
    const Scoped<Watcher*> watching(active_watcher, &choices);
    output = trainer.train(batch);
  }

  choices.follow(5 * result.outputs.tolerance);
  reference.train();
  reference.zero_grad();
  reference.begin_pass();
  const Tensor expected = [&] {
    const Scoped<Watcher*> watching(active_watcher, &choices);
    return reference.forward(widened(host.inputs));
  }();
  const Tensor loss = reference.loss(expected, widened(host.targets));
  loss.backward();
  if (recipe.clip) torch::nn::utils::clip_grad_norm_(reference.parameters(), *recipe.clip);

  const torch::NoGradGuard no_grad;
  if (output.outputs.defined()) observe(result.outputs, "training outputs", output.outputs, expected);
  observe(result.outputs, "loss", output.loss, loss);
  const auto buffers = network.named_buffers();
  for (const auto& item : reference.named_buffers())
    observe(result.outputs, item.key(), buffers[item.key()], exact(*item));

  std::vector<Tensor> updates;
  std::vector<Tensor> expected_updates;
  const auto parameters = network.named_parameters();
  for (const auto& item : reference.named_parameters()) {
    const Tensor& parameter = parameters[item.key()];
    observe(result.gradients, item.key(), parameter.grad(), item->grad());
    updates.push_back((exact(parameter) - *item).flatten());
    expected_updates.push_back(first_update(spec, recipe.group_of(item.key(), item->dim(), spec.optimizer),
                                            *item, exact(parameter.grad()))
                                   .flatten());
  }
  observe(result.update, spec.optimizer, torch::cat(updates), torch::cat(expected_updates));
}

}  // namespace

Spec verification_spec(const Model& model, const std::string& optimizer) {
  Spec spec;
  const auto change = [&] {
    for (const auto& [parameter, value] : model.verified) spec.parameters[parameter.key()] = value;
  };
  change();  // for the preset, whose defaults the others then replace
  const Recipe& recipe = model.recipe(spec);
  spec = with_defaults(spec, model.name, recipe);
  change();
  spec.data = "synthetic";
  spec.optimizer = optimizer;
  spec.lr = recipe.lr_for(optimizer);
  spec.limit = spec.batch_size = recipe.verify_batch_size;
  return spec;
}

Verification verify(const Model& model, const Spec& planned, Device& device) {
  const Spec spec = with_members(planned);
  configure_process(spec);
  const Tolerances tolerances = tolerances_for(spec.precision);
  Verification result{.spec = spec,
                      .outputs = {.tolerance = tolerances.outputs},
                      .gradients = {.tolerance = tolerances.gradients},
                      .update = {.tolerance = kUpdateTolerance}};
  const Data data = model.load(spec, {});
  const Batch batch = first_samples(data.train, spec.batch_size);
  torch::manual_seed(spec.seed);
  // A black background would hide faults behind zeros.
  if (data.train.inputs.scalar_type() == torch::kByte) batch.inputs.add_(torch::rand_like(batch.inputs));
  const std::shared_ptr<Network> network = model.build(spec, {}, data);
  const std::shared_ptr<Network> reference = model.build(spec, {}, data);
  network->condition_weights();
  // Weights that start near zero, as a hash grid's do, would vanish in half precision.
  for (const Tensor& parameter : network->parameters()) {
    const auto largest = parameter.abs().max().item<double>();
    if (largest > 0 && largest < 1e-3) parameter.detach().div_(largest);
    // A last layer of zeros, as ViT starts with, would pass no gradient back to be checked.
    if (largest == 0 && parameter.dim() > 1) parameter.detach().normal_(0, 0.02);
  }
  for (auto& item : state_of(*reference)) {
    if (item->is_floating_point()) item->set_data(item->detach().to(torch::kDouble));
  }

  const std::shared_ptr<Network> untrained = model.build(spec, {}, data);
  copy_state(*network, *untrained);
  const ops::Selection compute = selection_for(spec, device, /*races=*/false);
  for (const Layout layout : candidate_layouts(*network, spec, device)) {
    copy_state(*untrained, *network);
    network->zero_grad();
    copy_state(*network, *reference);
    reference->eval();
    const Tensor tested = Trainer(*network, spec, device, nullptr, layout, compute)
                              .test({batch.inputs.to(device.handle())})
                              .outputs;
    {
      const torch::NoGradGuard no_grad;
      observe(result.outputs, "test outputs", tested, reference->forward(widened(batch.inputs)));
    }
    verify_step(*network, *reference, spec, model.recipe(spec), device, layout, compute, batch, result);
  }
  if (const Tensor pixels = data.train.inputs;
      pixels.dim() == 4 && pixels.scalar_type() == torch::kByte && compute.offers(&ops::gather_pictures))
    compute.find(ops::gather_pictures, pixels.contiguous().to(device.handle()), {}, {}, {},
                 /*channels_last=*/true);
  // A run would go on without a faulty kernel, but here that is what is looked for.
  for (const KernelTrial& trial : compute.trials()) {
    if (trial.faulty)
      result.gradients = {trial.error.value_or(NAN), trial.tolerance.value_or(0),
                          trial.name + ": " + *trial.reason};
  }
  // Each implementation that took part is also held to its reference, at shapes that this network lacks.
  for (const ops::Implementation* used : compute.used()) {
    const Check alone = ops::check(*used, compute.target());
    if (!alone.holds()) result.gradients = alone;
  }
  return result;
}

}  // namespace bench

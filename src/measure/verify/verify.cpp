#include "verify.h"

#include <torch/nn/utils/clip_grad.h>

#include "backends/backends.h"
#include "bench/data/data.h"
#include "bench/ops/ops.h"
#include "bench/training/watch.h"
#include "choices.h"
#include "training/adaptations/adaptations.h"
#include "training/build.h"
#include "training/engine/engine.h"
#include "training/engine/trainer.h"
#include "training/weights.h"

namespace bench {
namespace {

using torch::Tensor;

constexpr int kMostOverflows = 20;

struct Tolerances {
  double outputs;
  double gradients;
  double rounding;  // what one layer's arithmetic does to a value
};

/// Several times what correct kernels give. fp16 and TF32 keep 11 bits, bf16 8 and fp8 4 or 3, against
/// float32's 24.
Tolerances tolerances_for(Precision precision) {
  if (precision == Precision::fp32) return {1e-4, 2e-4, 5e-7};
  if (precision == Precision::fp8) return {2e-1, 5e-1, 6e-2};
  return precision == Precision::bf16 ? Tolerances{6e-2, 2e-1, 4e-3} : Tolerances{1e-2, 4e-2, 5e-4};
}

/// The update is float32 in every precision, and what limits it is rounding the weight that it is added to.
constexpr double kUpdateTolerance = 1e-4;
/// Gradients that are stored in bf16 are rounded when they are made, summed and clipped.
constexpr double kNarrowGradientTolerance = 4e-2;

bool trains_narrow_weights(const Spec& spec) { return spec.weights != WeightType::fp32 && spec.lora == 0; }

/// Labels and words stay whole numbers.
Tensor widened(const Tensor& tensor) { return tensor.is_floating_point() ? exact(tensor) : tensor; }

/// Keeps the worst distance seen, as a fraction of the expected tensor's norm, or of `least_norm`.
void observe(Check& check, const std::string& where, const Tensor& actual, const Tensor& expected,
             double least_norm = 0) {
  const Tensor found = exact(actual);
  const Tensor masked = expected.isinf() & (found == expected);
  const auto norm_of = [&](const Tensor& values) {
    return values.masked_fill(masked, 0).norm().item<double>();
  };
  check.observe(norm_of(found - expected) / std::max({norm_of(expected), least_norm, 1e-300}), where);
}

/// No gradient counts as smaller than `least_share` of the largest.
void observe_gradients(Check& check, const Network& network, const Network& reference, double least_share) {
  double largest = 0;
  for (const Tensor& parameter : reference.parameters()) {
    if (parameter.grad().defined()) largest = std::max(largest, parameter.grad().norm().item<double>());
  }
  const auto parameters = network.named_parameters();
  for (const auto& item : reference.named_parameters()) {
    if (!item->grad().defined()) continue;
    const Tensor& own = parameters[item.key()];
    observe(check, item.key(), own.grad().defined() ? own.grad() : torch::zeros_like(own), item->grad(),
            least_share * largest);
  }
}

/// In the user's own model, a gradient or a running mean may be zero but for rounding, as the gradient of a
/// bias before BatchNorm is. So an error that is within the rounding of its neighbours counts as within
/// tolerance.
double least_share_for(const Spec& spec) {
  const Tolerances tolerances = tolerances_for(spec.precision);
  return tolerances.rounding / tolerances.gradients;
}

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

/// Leaves its gradients in the reference.
StepOutput exact_step(Network& reference, const Recipe& recipe, const Batch& host, Choices& choices) {
  reference.train();
  reference.zero_grad();
  reference.begin_pass();
  const Tensor outputs = [&] {
    const Scoped<Watcher*> watching(active_watcher, &choices);
    return reference.forward(widened(host.inputs));
  }();
  const Tensor loss = reference.loss(outputs, widened(host.targets));
  loss.backward();
  if (recipe.clip) torch::nn::utils::clip_grad_norm_(reference.parameters(), *recipe.clip);
  return {outputs.detach(), loss.detach()};
}

/// The reference's step. The user's own model may magnify rounding far more than the built-in ones do. So the
/// step is also taken from weights that are off by as much as rounding, still in float64, and the tolerances
/// rise to a few times what that changes.
StepOutput exact_step_and_tolerances(Network& reference, Network& shaken, const Recipe& recipe,
                                     const Batch& host, Choices& choices, Verification& result) {
  constexpr double kRoom = 4;
  copy_state(reference, shaken);
  for (const Tensor& weight : shaken.parameters())
    weight.detach().mul_(1 + tolerances_for(result.spec.precision).rounding * torch::randn_like(weight));
  const StepOutput moved = exact_step(shaken, recipe, host, choices);
  StepOutput expected = exact_step(reference, recipe, host, choices);
  Check outputs;
  Check gradients;
  observe(outputs, "", moved.outputs, expected.outputs);
  observe_gradients(gradients, shaken, reference, least_share_for(result.spec));
  result.outputs.tolerance = std::max(result.outputs.tolerance, kRoom * outputs.error);
  result.gradients.tolerance = std::max(result.gradients.tolerance, kRoom * gradients.error);
  return expected;
}

/// Only the user's own model has a `shaken` copy.
void verify_step(Network& network, Network& reference, Network* shaken, const Spec& spec,
                 const Recipe& recipe, Device& device, Layout layout, const ops::Selection& compute,
                 const Batch& host, Verification& result) {
  const Batch batch{host.inputs.to(device.handle()), host.targets.to(device.handle())};
  Choices choices;
  if (shaken == nullptr) {
    choices.watch_modules(network);
    choices.watch_modules(reference);
  }
  if (compute.target().gpu_kernels) {
    // A GPU's kernels hide some of these choices, but they round where the eager engine does, except that
    // they never use TF32.
    Spec eager = spec;
    eager.engine = "eager";
    if (spec.precision == Precision::tf32) eager.precision = Precision::fp32;
    configure_process(eager);
    const Scoped<Watcher*> watching(active_watcher, &choices);
    Trainer(network, eager, device, nullptr).test({batch.inputs});
    configure_process(spec);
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

  choices.follow(5 * tolerances_for(spec.precision).outputs);
  const auto [expected, loss] =
      shaken != nullptr ? exact_step_and_tolerances(reference, *shaken, recipe, host, choices, result)
                        : exact_step(reference, recipe, host, choices);

  const torch::NoGradGuard no_grad;
  if (output.outputs.defined()) observe(result.outputs, "training outputs", output.outputs, expected);
  observe(result.outputs, "loss", output.loss, loss);
  const double least_share = shaken != nullptr ? least_share_for(spec) : 0;
  const auto buffers = network.named_buffers();
  for (const auto& item : reference.named_buffers())
    observe(result.outputs, item.key(), buffers[item.key()], exact(*item),
            least_share * std::sqrt(item->numel()));

  observe_gradients(result.gradients, network, reference, least_share);

  std::vector<Tensor> weights;
  std::vector<Tensor> updates;
  std::vector<Tensor> expected_updates;
  const auto parameters = network.named_parameters();
  for (const auto& item : reference.named_parameters()) {
    const Tensor& parameter = parameters[item.key()];
    if (!parameter.grad().defined()) continue;
    weights.push_back(item->flatten());
    updates.push_back((exact(parameter) - *item).flatten());
    expected_updates.push_back(first_update(spec, recipe.group_of(item.key(), item->dim(), spec.optimizer),
                                            *item, exact(parameter.grad()))
                                   .flatten());
  }
  observe(result.update, spec.optimizer, torch::cat(updates), torch::cat(expected_updates));
  if (shaken == nullptr && !trains_narrow_weights(spec)) return;
  const double rounding = trains_narrow_weights(spec) ? 0x1p-8 : std::numeric_limits<float>::epsilon();
  const auto ratio = (torch::cat(weights).norm() / torch::cat(expected_updates).norm()).item<double>();
  result.update.tolerance = std::max(kUpdateTolerance, rounding * (1 + ratio));
}

}  // namespace

Spec verification_spec(const Model& model, const std::string& optimizer, const Paths& paths) {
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
  spec.batch_size = recipe.verify_batch_size;
  if (model.batch_sizes != nullptr) {
    spec.model = io::Path(paths.model).filename();
    const BatchSizes sizes = model.batch_sizes(spec, paths);
    spec.batch_size = std::clamp(spec.batch_size, sizes.least, sizes.most);
  }
  spec.limit = spec.batch_size;
  return spec;
}

Verification verify(const Model& model, const Spec& spec, Device& device, const Paths& paths) {
  configure_process(spec);
  const Tolerances tolerances = tolerances_for(spec.precision);
  Verification result{.spec = spec,
                      .outputs = {.tolerance = tolerances.outputs},
                      .gradients = {.tolerance = tolerances.gradients},
                      .update = {.tolerance = kUpdateTolerance}};
  if (trains_narrow_weights(spec))
    result.gradients.tolerance = std::max(tolerances.gradients, kNarrowGradientTolerance);
  const Data data = model.load(spec, paths);
  const Batch batch = first_samples(data.train, spec.batch_size);
  torch::manual_seed(spec.seed);
  // A black background would hide faults behind zeros.
  if (data.train.inputs.scalar_type() == torch::kByte) batch.inputs.add_(torch::rand_like(batch.inputs));
  const auto build = [&](torch::ScalarType type) {
    std::shared_ptr<Network> built = build_network(model, spec, paths, data);
    if (model.make_checkable != nullptr) model.make_checkable(*built);
    for (auto& item : state_of(*built)) {
      const bool stays_narrow = type == torch::kFloat && spec.weights != WeightType::fp32;
      if (item->is_floating_point() && !stays_narrow) item->set_data(item->detach().to(type));
    }
    return built;
  };
  const std::shared_ptr<Network> network = build(torch::kFloat);
  const std::shared_ptr<Network> reference = build(torch::kDouble);
  const std::shared_ptr<Network> shaken = model.batch_sizes == nullptr ? nullptr : build(torch::kDouble);
  adapt(*network, spec, device);
  // Weights that start near zero, as a hash grid's do, would vanish in half precision.
  for (const Tensor& parameter : network->parameters()) {
    if (parameter.numel() == 0) continue;
    const auto largest = parameter.abs().max().item<double>();
    if (largest > 0 && largest < 1e-3) parameter.detach().div_(largest);
    // A last layer of zeros, as ViT starts with, would pass no gradient back to be checked.
    if (largest == 0 && parameter.dim() > 1) parameter.detach().normal_(0, 0.02);
  }

  const std::shared_ptr<Network> untrained = build(torch::kFloat);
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
      // Untrained BatchNorm can leave outputs below fp16's normal numbers, where it keeps no digits at all.
      const double least =
          needs_loss_scaling(spec.precision) ? static_cast<double>(std::numeric_limits<c10::Half>::min()) : 0;
      observe(result.outputs, "test outputs", tested, reference->forward(widened(batch.inputs)),
              least * std::sqrt(tested.numel()));
    }
    verify_step(*network, *reference, shaken.get(), spec, model.recipe(spec), device, layout, compute, batch,
                result);
  }
  if (const Tensor pixels = data.train.inputs;
      pixels.dim() == 4 && pixels.scalar_type() == torch::kByte && compute.offers(&ops::gather_pictures))
    compute.find(ops::gather_pictures, pixels.contiguous().to(device.handle()),
                 torch::arange(pixels.size(0)).flip(0).to(device.handle()), {}, {},
                 /*channels_last=*/!device.runs_host_kernels());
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

#include "trainer.h"

#include "attention_watch.h"
#include "base/environment.h"
#include "bench/base/text.h"
#include "bench/training/layers.h"
#include "engine.h"
#include "gradient_exchange.h"
#include "ops/torch_settings.h"
#include "optimizer.h"
#include "training/adaptations/sharding.h"
#include "training/weights.h"

namespace bench {

namespace {

/// Made in the first step, a cast would be cut from an activation's large block, and keep all of it. A small
/// one has a pool of its own, and may never be needed.
void cast_ahead(const Network& network, torch::ScalarType type) {
  constexpr int64_t kMostSmallValues = 1 << 19;
  std::vector<ops::Tensors> groups;
  for (const torch::Tensor& weight : network.parameters()) {
    if (weight.dim() == 4) groups.push_back({weight});
  }
  for (const auto& module : network.modules(/*include_self=*/false)) {
    const auto* linear = dynamic_cast<const Linear*>(module.get());
    if (linear == nullptr || linear->fp8) continue;
    const bool joins = !groups.empty() && linear->weight.is_alias_of(groups.back()[0]);
    (joins ? groups.back() : groups.emplace_back()).push_back(linear->weight);
  }
  for (const ops::Tensors& weights : groups) {
    int64_t values = 0;
    for (const torch::Tensor& weight : weights) values += weight.numel();
    if (values > kMostSmallValues && ops::keeps_cast(weights[0])) ops::cast_weights(weights, type);
  }
}

}  // namespace

ops::Selection selection_for(const Spec& spec, const Device& device, bool races) {
  if (!spec.tuned()) return {};
  const std::string wanted = lower(variable("BENCH_GPU_KERNELS"));
  if (!wanted.empty() && wanted != "race" && wanted != "always" && wanted != "never")
    throw Error("BENCH_GPU_KERNELS is '{}'; set it to race, always or never", printable(wanted));
  const bool gpu_kernels = device.runs_gpu_kernels() && wanted != "never";
  return ops::Selection({device.handle(), autocast_for(spec.precision), device.runs_host_kernels(),
                         gpu_kernels, races && wanted != "always", spec.precision == Precision::tf32,
                         spec.precision == Precision::fp8, spec.accumulate > 1});
}

Trainer::Trainer(Network& network, const Spec& spec, const Device& device, const Recipe* recipe,
                 Layout layout, const std::optional<ops::Selection>& selection)
    : network_(network),
      device_type_(device.handle().type()),
      autocast_(autocast_for(spec.precision)),
      caches_casts_(!spec.tuned()),
      exchange_type_(scalar_type(spec.exchange)) {
  network.to(device.handle());
  network.use(selection ? *selection : selection_for(spec, device));
  if (spec.tuned()) {
    for (torch::Tensor& parameter : network.parameters()) {
      if (parameter.dim() != 4 || !network.facts.takes_channels_last) continue;
      const auto options = parameter.options().memory_format(layout == Layout::channels_last
                                                                 ? torch::MemoryFormat::ChannelsLast
                                                                 : torch::MemoryFormat::Contiguous);
      parameter.set_data(torch::empty(parameter.sizes(), options).copy_(parameter.detach()));
      optimisations_.insert(name_of(layout));
    }
  }
  if (network.sharding) {
    network.sharding->divide_the_rest();
  } else if (autocast_ && network.compute.target().gpu_kernels) {
    std::vector<torch::Tensor> cast = network.parameters();
    // There may be no room for a second copy of matrices that are frozen, or stored in 16 bits.
    std::erase_if(cast, [&](const torch::Tensor& one) {
      return one.dim() > 1 && ((spec.lora > 0 && !one.requires_grad()) || one.element_size() == 2);
    });
    casts_.emplace(cast);
    cast_ahead(network, *autocast_);
  }
  if (recipe == nullptr) return;
  without_gradient_ = trained_ = trained_parameters(network);
  // Only a fused optimizer can skip a step that overflowed without the host looking.
  const bool fused = spec.tuned() || needs_loss_scaling(spec.precision);
  const OptimizerKind kind = fused                          ? OptimizerKind::fused
                             : device.has_foreach_kernels() ? OptimizerKind::for_each
                                                            : OptimizerKind::plain;
  optimizer_ = make_optimizer(kind, network, spec, *recipe);
  if (kind != OptimizerKind::plain) optimisations_.insert(fused ? "fused-optimizer" : "foreach-optimizer");
  if (needs_loss_scaling(spec.precision)) optimisations_.insert("loss-scaling");
}

Trainer::~Trainer() {
  if (network_.sharding) network_.sharding->exchange_through(nullptr);
}

void Trainer::exchange_through(Reducer* reducer, const std::vector<torch::Tensor>& seldom_used,
                               bool replayed) {
  if (reducer == nullptr) in_step_ = nullptr;
  if (network_.sharding) return network_.sharding->exchange_through(reducer);
  std::vector<torch::Tensor> parameters = trained_;
  std::ranges::stable_partition(parameters, [&](const torch::Tensor& parameter) {
    return std::ranges::any_of(seldom_used, [&](const torch::Tensor& one) { return one.is_same(parameter); });
  });
  exchange_ = reducer != nullptr
                  ? std::make_unique<GradientExchange>(parameters, *reducer, exchange_type_, replayed)
                  : nullptr;
}

StepOutput Trainer::forward(const Batch& batch) {
  TORCH_CHECK(!casts_ || casts_->intact(), "a weight was replaced after its trainer was made");
  const Autocast autocast(device_type_, autocast_, caches_casts_);
  std::optional<AttentionWatch> watch;
  if (batch.inputs.size(0) > 0 && !std::exchange(has_run_, true)) watch.emplace(attention_);
  const auto faults = [&] { return std::ranges::count_if(network_.compute.trials(), &KernelTrial::faulty); };
  // Until no kernel that took part has failed a later trial, since a backward pass may compute a block again.
  const auto settled = [&] {
    while (true) {
      const auto known = faults();
      StepOutput output = outputs_and_loss(batch);
      const bool failed = faults() != known;
      if (!(in_step_ != nullptr && network_.compute.holds_trials() ? in_step_->any(failed) : failed))
        return output;
    }
  };
  try {
    return settled();
  } catch (const ops::NeedsSecondDerivative& error) {
    network_.compute.withdraw(nullptr, error.what());
    return settled();
  }
}

StepOutput Trainer::outputs_and_loss(const Batch& batch) {
  if (batch.inputs.size(0) == 0) {
    if (network_.sharding) network_.sharding->sit_out_forward();
    return {};
  }
  announce_phase("forward");
  if (!batch.targets.defined()) return {network_.forward(batch.inputs)};
  if (const auto output = network_.fused_step(batch.inputs, batch.targets)) return *output;
  const torch::Tensor outputs = network_.forward(batch.inputs);
  announce_phase("loss");
  return {outputs, network_.loss(outputs, batch.targets)};
}

StepOutput Trainer::train(const Batch& batch, double share, StepPart part) {
  announce_phase("optimizer");
  if (!network_.is_training()) network_.train();
  if (part.index == 0) {
    for (torch::Tensor& parameter : trained_) parameter.mutable_grad().reset();
    has_gradients_ = false;
  }
  Sharding* sharding = network_.sharding.get();
  if (sharding != nullptr && part.index == 0) sharding->begin_step();
  if (exchange_) exchange_->hold(!part.last);
  const bool exchanges = exchange_ || sharding != nullptr;
  network_.begin_part(part.index);
  StepOutput output = forward(batch);
  if (output.loss.defined()) {
    const torch::Tensor objective = optimizer_->scaled(output.loss);
    const bool is_part = exchanges || part.index > 0 || !part.last;
    const bool keeps_outputs =
        output.outputs.defined() && (part.keeps_results || network_.facts.scores_outputs);
    output = {keeps_outputs ? output.outputs.detach() : torch::Tensor(), output.loss.detach()};
    announce_phase("backward");
    objective.backward(torch::full_like(objective, is_part ? share : 1));
    has_gradients_ = true;
  }
  if (exchanges) announce_phase("communication");
  if (sharding != nullptr) sharding->end_backward(output.loss.defined(), part.last);
  if (!part.last) return output;
  if (exchange_) exchange_->finish();
  announce_phase("optimizer");
  std::erase_if(without_gradient_, [&](const torch::Tensor& parameter) {
    return parameter.grad().defined() || (sharding != nullptr && sharding->shards().has(parameter));
  });
  if (exchanges || has_gradients_) optimizer_->step(part.keeps_results);
  return output;
}

StepOutput Trainer::test(const Batch& batch) {
  if (network_.is_training()) network_.eval();
  const torch::NoGradGuard no_grad;
  network_.begin_part(0);
  if (network_.sharding) network_.sharding->begin_step();
  return forward(batch);
}

void Trainer::set_lr(double lr) { optimizer_->set_lr(lr); }

void Trainer::agree_with(Group& group) {
  optimizer_->agree(group);
  if (network_.sharding) in_step_ = &group;
}

int64_t Trainer::skipped_steps() const { return optimizer_ ? optimizer_->skipped_steps() : 0; }

void Trainer::reset_optimizer() {
  if (optimizer_) optimizer_->reset();
}

std::set<std::string> Trainer::optimisations() const {
  std::set<std::string> names = optimisations_;
  for (const ops::Implementation* used : network_.compute.used())
    names.insert(used->names.begin(), used->names.end());
  return names;
}

}  // namespace bench

#include "bench/engine/trainer.h"

#include <ATen/autocast_mode.h>

#include "bench/engine/layout.h"
#include "bench/kernels/kernels.h"
#include "bench/models/fused.h"
#include "bench/models/watch.h"
#include "gradient_exchange.h"
#include "optimizer.h"

namespace bench {
namespace {

/// torch.autocast. Its cache casts a weight once however often it is used, and would go stale if it outlived
/// the step.
class Autocast {
 public:
  Autocast(torch::DeviceType device, std::optional<torch::ScalarType> type, bool cache)
      : device_(device), enabled_(type.has_value()) {
    if (!enabled_) return;
    at::autocast::set_autocast_cache_enabled(cache);
    at::autocast::set_autocast_dtype(device, *type);
    at::autocast::set_autocast_enabled(device, true);
  }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() {
    if (!enabled_) return;
    at::autocast::set_autocast_enabled(device_, false);
    at::autocast::clear_cache();
  }

 private:
  torch::DeviceType device_;
  bool enabled_;
};

}  // namespace

Trainer::Trainer(Network& network, const Spec& spec, const Device& device, Layout layout)
    : network_(network), device_type_(device.handle().type()), caches_casts_(spec.engine != "tuned") {
  network.to(device.handle());
  if (spec.precision == "bf16") autocast_ = torch::kBFloat16;
  if (spec.precision == "fp16") autocast_ = torch::kHalf;
  const bool tuned = spec.engine == "tuned";
  if (tuned) {
    for (torch::Tensor& parameter : network.parameters()) {
      if (parameter.dim() != 4 || !network.takes_channels_last()) continue;
      const auto options = parameter.options().memory_format(layout == Layout::channels_last
                                                                 ? torch::MemoryFormat::ChannelsLast
                                                                 : torch::MemoryFormat::Contiguous);
      parameter.set_data(torch::empty(parameter.sizes(), options).copy_(parameter.detach()));
      optimisations_.insert(name_of(layout));
    }
    own_kernels_ = device.runs_host_kernels() && !autocast_ && !kernels::simd_target().empty();
  }
  if (!spec.trains()) return;
  // Only a fused optimizer can skip a step that overflowed without the host looking.
  if (tuned || autocast_ == torch::kHalf) {
    optimizer_ = make_fused_optimizer(trained_parameters(network), spec);
    optimisations_.insert("fused-optimizer");
    if (autocast_ == torch::kHalf) optimisations_.insert("loss-scaling");
  } else if (device.has_foreach_kernels()) {
    optimizer_ = make_foreach_optimizer(trained_parameters(network), spec);
    optimisations_.insert("foreach-optimizer");
  } else {
    optimizer_ = make_plain_optimizer(trained_parameters(network), spec);
  }
}

Trainer::~Trainer() = default;

void Trainer::exchange_through(Reducer* reducer) {
  exchange_ = reducer != nullptr ? std::make_unique<GradientExchange>(trained_parameters(network_), *reducer)
                                 : nullptr;
}

StepOutput Trainer::forward(const Batch& batch) {
  if (batch.inputs.size(0) == 0) return {};
  const Autocast autocast(device_type_, autocast_, caches_casts_);
  const Scoped own_kernels(fused::in_use, own_kernels_ ? &kernels_ : nullptr);
  announce_phase("forward");
  if (!batch.targets.defined()) return {network_.forward(batch.inputs)};
  if (const auto output = network_.fused_step(batch.inputs, batch.targets)) return *output;
  const torch::Tensor outputs = network_.forward(batch.inputs);
  announce_phase("loss");
  return {outputs, network_.loss(outputs, batch.targets)};
}

StepOutput Trainer::train(const Batch& batch, double share, const MarkWait& mark_wait) {
  announce_phase("optimizer");
  if (!network_.is_training()) network_.train();
  optimizer_->zero_grad();
  StepOutput output = forward(batch);
  if (output.loss.defined()) {
    const torch::Tensor objective = optimizer_->scaled(exchange_ ? output.loss * share : output.loss);
    announce_phase("backward");
    objective.backward();
    output = {output.outputs.detach(), output.loss.detach()};
  }
  if (exchange_) {
    announce_phase("communication");
    if (mark_wait) mark_wait();
    exchange_->finish();
    if (mark_wait) mark_wait();
  }
  announce_phase("optimizer");
  if (exchange_ || output.loss.defined()) optimizer_->step();
  return output;
}

StepOutput Trainer::test(const Batch& batch) {
  if (network_.is_training()) network_.eval();
  const torch::NoGradGuard no_grad;
  return forward(batch);
}

torch::Tensor Trainer::infer(const torch::Tensor& inputs) { return test({inputs}).outputs; }

void Trainer::set_lr(double lr) { optimizer_->set_lr(lr); }

std::optional<int64_t> Trainer::skipped_steps() const {
  return optimizer_ ? optimizer_->skipped_steps() : std::nullopt;
}

void Trainer::reset_optimizer() {
  if (optimizer_) optimizer_->reset();
}

std::set<std::string> Trainer::optimisations() const {
  std::set<std::string> names = optimisations_;
  names.insert(kernels_.begin(), kernels_.end());
  if (!kernels_.empty()) names.insert(kernels::simd_target());
  return names;
}

}  // namespace bench

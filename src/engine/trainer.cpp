#include "bench/engine/trainer.h"

#include <ATen/autocast_mode.h>

#include "bench/engine/layout.h"
#include "bench/nn/watch.h"
#include "bench/nn/weights.h"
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

Trainer::Trainer(Network& network, const Spec& spec, const Device& device, const Recipe* recipe,
                 Layout layout)
    : network_(network), device_type_(device.handle().type()), caches_casts_(!spec.tuned()) {
  network.to(device.handle());
  if (spec.precision == "bf16") autocast_ = torch::kBFloat16;
  if (spec.precision == "fp16") autocast_ = torch::kHalf;
  network.use(spec.tuned() ? ops::Selection({device.handle(), autocast_}) : ops::Selection());
  if (spec.tuned()) {
    for (torch::Tensor& parameter : network.parameters()) {
      if (parameter.dim() != 4 || !network.takes_channels_last()) continue;
      const auto options = parameter.options().memory_format(layout == Layout::channels_last
                                                                 ? torch::MemoryFormat::ChannelsLast
                                                                 : torch::MemoryFormat::Contiguous);
      parameter.set_data(torch::empty(parameter.sizes(), options).copy_(parameter.detach()));
      optimisations_.insert(name_of(layout));
    }
  }
  if (recipe == nullptr) return;
  trained_ = trained_parameters(network);
  // Only a fused optimizer can skip a step that overflowed without the host looking.
  if (spec.tuned() || autocast_ == torch::kHalf) {
    optimizer_ = make_fused_optimizer(network, spec, *recipe);
    optimisations_.insert("fused-optimizer");
    if (autocast_ == torch::kHalf) optimisations_.insert("loss-scaling");
  } else if (device.has_foreach_kernels()) {
    optimizer_ = make_foreach_optimizer(network, spec, *recipe);
    optimisations_.insert("foreach-optimizer");
  } else {
    optimizer_ = make_plain_optimizer(network, spec, *recipe);
  }
}

Trainer::~Trainer() = default;

void Trainer::exchange_through(Reducer* reducer) {
  exchange_ = reducer != nullptr ? std::make_unique<GradientExchange>(trained_, *reducer) : nullptr;
}

StepOutput Trainer::forward(const Batch& batch) {
  if (batch.inputs.size(0) == 0) return {};
  const Autocast autocast(device_type_, autocast_, caches_casts_);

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
  for (torch::Tensor& parameter : trained_) parameter.mutable_grad().reset();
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
  for (const ops::Implementation* used : network_.compute.used())
    names.insert(used->names.begin(), used->names.end());
  return names;
}

}  // namespace bench

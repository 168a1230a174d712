#include "bench/base/ranges.h"
#include "ops/device/kernel_runner.h"
#include "ops/update.h"
#include "ops/weight_casts.h"
#include "optimizer.h"

namespace bench {
namespace {

using ops::Tensors;
using torch::Tensor;

/// PyTorch's GradScaler with all its state on the device. Small fp16 gradients would vanish, so the loss is
/// multiplied by a scale that halves when a gradient overflows and doubles after a long run without that.
class LossScaler {
 public:
  explicit LossScaler(const torch::TensorOptions& options)
      : scale_(torch::empty({}, options)),
        skipped_(torch::empty({}, options)),
        good_steps_(torch::empty({}, options.dtype(torch::kInt))) {
    reset();
  }

  const Tensor& scale() const { return scale_; }

  /// `overflowed` is 1 if the step was skipped, else 0.
  void follow(const Tensor& overflowed) {
    at::_amp_update_scale_(scale_, good_steps_, overflowed, /*scale_growth_factor=*/2,
                           /*scale_backoff_factor=*/0.5,
                           /*growth_interval=*/2000);
    skipped_.add_(overflowed);
  }

  void reset() {
    scale_.fill_(65536);
    skipped_.zero_();
    good_steps_.zero_();
  }
  int64_t skipped_steps() const { return skipped_.item<int64_t>(); }

 private:
  Tensor scale_, skipped_, good_steps_;
};

class FusedOptimizer : public Optimizer {
 public:
  FusedOptimizer(const Network& network, const Spec& spec, const Recipe& recipe) : compute_(network.compute) {
    const bool adam = spec.optimizer != "sgd";
    options_ = {{}, adam, adam ? kBeta1 : recipe.momentum, recipe.beta2, kEpsilon, recipe.clip};
    for (const auto& [group, parameters] : grouped(network, spec, recipe)) {
      parameters_.insert(parameters_.end(), parameters.begin(), parameters.end());
      options_.groups.push_back({parameters.size(), *group.weight_decay});
      lr_factors_.push_back(group.lr_factor);
      rates_.push_back(scalar(spec.lr * group.lr_factor));
    }
    step_ = scalar(0);
    if (needs_loss_scaling(spec.precision)) scaler_.emplace(step_.options());
    choose_update();  // while the moments' memory is still free
    // Or the moments would be cut from its inputs' blocks, and keep them.
    if (compute_.target().gpu_kernels) kernel_runner(step_.device().type())->release_memory();
    for (const Tensor& parameter : parameters_) {
      // From zeros, SGD's first step needs no special case, which a graph could not have.
      if (options_.beta1 != 0) first_moments_.push_back(torch::zeros_like(parameter));
      if (adam) second_moments_.push_back(torch::zeros_like(parameter));
    }
  }

  Tensor scaled(const Tensor& loss) override { return scaler_ ? loss * scaler_->scale() : loss; }

  void step(bool keeps_gradients) override {
    const torch::NoGradGuard no_grad;
    options_.keeps_gradients = keeps_gradients;
    // As in PyTorch, a parameter without a gradient is left alone, and Adam does not count that step for it.
    std::vector<size_t> together;
    std::vector<size_t> apart;
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (parameters_[i].grad().defined()) {
        (own_steps_.contains(i) ? apart : together).push_back(i);
      } else if (options_.adam && !own_steps_.contains(i)) {
        own_steps_[i] = step_.clone();
      }
    }
    if (together.empty() && apart.empty()) return;
    if (keeps_gradients || !apart.empty()) widen_gradients();
    const Tensor overflowed = apart.empty()
                                  ? update(together, step_, scaler_ ? scaler_->scale() : Tensor(), options_)
                                  : update_apart(together, apart);
    if (scaler_) scaler_->follow(overflowed);
  }

  void agree(Group& group) override {
    if (!group.any(update_ == ops::update.reference)) return;
    update_ = ops::update.reference;
    compute_.withdraw(&ops::update, "another rank has left it out");
  }

  void set_lr(double lr) override {
    for (size_t group = 0; group < rates_.size(); ++group) rates_[group].fill_(lr * lr_factors_[group]);
  }

  void reset() override {
    for (const Tensor& moment : first_moments_) moment.zero_();
    for (const Tensor& moment : second_moments_) moment.zero_();
    step_.zero_();
    for (const auto& [number, step] : own_steps_) step.zero_();
    if (scaler_) scaler_->reset();
  }

  int64_t skipped_steps() const override { return scaler_ ? scaler_->skipped_steps() : 0; }

 private:
  /// A convolution's may be in 16 bits, which is too few to unscale or clip it in place.
  void widen_gradients() {
    for (Tensor& parameter : parameters_) {
      if (parameter.grad().defined()) parameter.mutable_grad() = parameter.grad().to(parameter.dtype());
    }
  }

  /// Of the parameters with these numbers, which are in order.
  Tensor update(const std::vector<size_t>& numbers, const Tensor& step, const Tensor& loss_scale,
                ops::UpdateOptions options) {
    const auto chosen = [&](const Tensors& all) {
      return all.empty() ? all : mapped(numbers, [&](size_t number) { return all[number]; });
    };
    size_t end = 0;
    for (auto& group : options.groups) {
      const auto first = std::ranges::lower_bound(numbers, end);
      group.count = std::ranges::lower_bound(numbers, end += group.count) - first;
    }
    const Tensors parameters = chosen(parameters_);
    return update_(parameters, gradients_of(parameters), chosen(first_moments_), chosen(second_moments_),
                   mapped(parameters, ops::kept_cast), rates_, step, loss_scale, options);
  }

  /// An update has one count of steps, so each parameter with a count of its own gets one to itself. They are
  /// unscaled and clipped together first, and an overflow in one is spread to all.
  Tensor update_apart(const std::vector<size_t>& together, const std::vector<size_t>& apart) {
    Tensors gradients;
    for (const Tensor& parameter : parameters_) {
      if (parameter.grad().defined()) gradients.push_back(parameter.grad());
    }
    Tensor overflowed = step_.new_zeros({});
    if (scaler_) {
      at::_amp_foreach_non_finite_check_and_unscale_(gradients, overflowed, scaler_->scale().reciprocal());
      at::_foreach_mul_(gradients, (1 - overflowed).reciprocal());
    }
    if (options_.clip)
      at::_foreach_mul_(gradients, ops::excess(at::_foreach_norm(gradients, 2), *options_.clip).reciprocal());
    ops::UpdateOptions unclipped = options_;
    unclipped.clip.reset();
    const Tensor scale = scaler_ ? step_.new_ones({}) : Tensor();
    if (!together.empty()) update(together, step_, scale, unclipped);
    for (const size_t number : apart) update({number}, own_steps_.at(number), scale, unclipped);
    return overflowed;
  }

  /// On one weight of each shape, and no more of it than fills the GPU: a trial holds several copies of them.
  void choose_update() {
    if (!compute_.offers(&ops::update)) return;
    const int64_t most_values = compute_.target().gpu_kernels ? 1 << 25 : 1;  // a CPU's has no trial
    std::map<std::pair<torch::ScalarType, std::vector<int64_t>>, Tensor> by_shape;
    for (const Tensor& parameter : parameters_) {
      const bool cut = parameter.numel() > most_values && parameter.is_non_overlapping_and_dense();
      by_shape[{parameter.scalar_type(), parameter.sizes().vec()}] =
          cut ? parameter.detach().as_strided({most_values}, {1}) : parameter.detach();
    }
    ops::UpdateOptions options = options_;
    std::map<torch::ScalarType, size_t> counts;  // a group has one type
    for (const auto& [key, weight] : by_shape) ++counts[key.first];
    options.groups =
        mapped(counts, [](const auto& entry) { return ops::UpdateOptions::Group{entry.second, 0.1}; });
    const auto inputs = ops::update_example(mapped(by_shape, [](const auto& entry) { return entry.second; }),
                                            options, compute_.target().autocast, scaler_.has_value());
    const auto own =
        std::apply([&](const auto&... given) { return compute_.find(ops::update, given...); }, inputs);
    if (own != nullptr) update_ = own;
  }

  /// CUDA's fused operators read these as float32 on the device.
  Tensor scalar(double value) const {
    return torch::full({}, value, parameters_[0].options().dtype(torch::kFloat));
  }

  /// The fused operators walk memory in order, and on CPU do not notice a gradient laid out otherwise.
  static Tensors gradients_of(const Tensors& parameters) {
    Tensors gradients;
    for (const Tensor& parameter : parameters) {
      TORCH_CHECK(ops::lie_alike(gradients.emplace_back(parameter.grad()), parameter),
                  "a gradient's strides differ from its parameter's");
    }
    return gradients;
  }

  ops::Selection compute_;
  decltype(ops::update)::Run update_ = ops::update.reference;
  ops::UpdateOptions options_;
  Tensors parameters_, first_moments_, second_moments_;  // group after group
  std::vector<double> lr_factors_;
  Tensors rates_;
  Tensor step_;
  std::map<size_t, Tensor> own_steps_;  // of the parameters that have missed one of Adam's
  std::optional<LossScaler> scaler_;
};

}  // namespace

std::unique_ptr<Optimizer> make_fused_optimizer(const Network& network, const Spec& spec,
                                                const Recipe& recipe) {
  return std::make_unique<FusedOptimizer>(network, spec, recipe);
}

}  // namespace bench

#include "optimizer.h"

#include <torch/optim.h>

#include "bench/models/catalogue.h"

namespace bench {
namespace {

using torch::Tensor;
using Tensors = std::vector<Tensor>;

constexpr double kBeta1 = 0.9;
constexpr double kBeta2 = 0.999;
constexpr double kEpsilon = 1e-8;

/// What gradients with these norms must be divided by to bring their joint norm down to `clip`. It stays on
/// the device, where LibTorch's clip_grad_norm_ would read it back.
Tensor excess(const Tensors& norms, double clip) {
  return ((torch::stack(norms).norm() + 1e-6) / clip).clamp_min(1);
}

/// On a CPU, LibTorch's norm uses one thread and a dot product all of them.
Tensors quick_norms(const Tensors& gradients) {
  if (!gradients[0].is_cpu()) return at::_foreach_norm(gradients, 2);
  Tensors norms(gradients.size());
  std::ranges::transform(gradients, norms.begin(), [](const Tensor& gradient) {
    return gradient.flatten().dot(gradient.flatten()).sqrt();
  });
  return norms;
}

void clip_gradients(const Tensors& gradients, double clip) {
  at::_foreach_mul_(gradients, excess(at::_foreach_norm(gradients, 2), clip).reciprocal());
}

class PlainOptimizer : public Optimizer {
 public:
  PlainOptimizer(std::unique_ptr<torch::optim::Optimizer> optimizer, std::optional<double> clip)
      : optimizer_(std::move(optimizer)), clip_(clip) {}

  void zero_grad() override { optimizer_->zero_grad(); }
  void step() override {
    if (clip_) {
      Tensors gradients;
      for (const Tensor& parameter : optimizer_->param_groups()[0].params())
        gradients.push_back(parameter.grad());
      clip_gradients(gradients, *clip_);
    }
    optimizer_->step();
  }
  void set_lr(double lr) override { optimizer_->param_groups()[0].options().set_lr(lr); }
  void reset() override { optimizer_->state().clear(); }

 private:
  std::unique_ptr<torch::optim::Optimizer> optimizer_;
  std::optional<double> clip_;
};

class ForeachOptimizer : public Optimizer {
 public:
  ForeachOptimizer(const Tensors& parameters, const Spec& spec)
      : recipe_(recipe_of(spec)), adam_(spec.optimizer == "adam"), lr_(spec.lr) {
    for (const Tensor& parameter : parameters) states_.push_back({parameter});
  }

  void zero_grad() override {
    for (State& state : states_) state.parameter.mutable_grad().reset();
  }

  void step() override {
    const torch::NoGradGuard no_grad;
    // A TorchScript model may leave a layer out of a step, and then its parameters stay as they are.
    std::vector<State*> stepped;
    Tensors gradients;
    for (State& state : states_) {
      if (!state.parameter.grad().defined()) continue;
      ++stepped.emplace_back(&state)->steps;
      gradients.push_back(state.parameter.grad());
    }
    if (recipe_.clip) clip_gradients(gradients, *recipe_.clip);
    if (adam_) {
      step_adam(stepped, gradients);
    } else {
      step_sgd(stepped, gradients);
    }
  }

  void set_lr(double lr) override { lr_ = lr; }
  void reset() override {
    for (State& state : states_) state.steps = 0;
  }

 private:
  struct State {
    Tensor parameter;
    Tensor first_moment;
    Tensor second_moment;
    int64_t steps = 0;
  };

  static Tensors listed(const std::vector<State*>& states, Tensor State::* member) {
    Tensors tensors(states.size());
    std::ranges::transform(states, tensors.begin(), member);
    return tensors;
  }

  void step_sgd(const std::vector<State*>& states, Tensors gradients) const {
    const Tensors parameters = listed(states, &State::parameter);
    if (recipe_.weight_decay != 0) gradients = at::_foreach_add(gradients, parameters, recipe_.weight_decay);
    if (recipe_.momentum != 0) {
      for (State* state : states) {
        if (state->steps == 1) state->first_moment = torch::zeros_like(state->parameter);
      }
      const Tensors velocities = listed(states, &State::first_moment);
      at::_foreach_mul_(velocities, recipe_.momentum);
      at::_foreach_add_(velocities, gradients);
      gradients = velocities;
    }
    at::_foreach_add_(parameters, gradients, -lr_);
  }

  void step_adam(const std::vector<State*>& states, const Tensors& gradients) const {
    std::vector<c10::Scalar> corrections;
    std::vector<c10::Scalar> step_sizes;
    for (State* state : states) {
      if (state->steps == 1) {
        state->first_moment = torch::zeros_like(state->parameter);
        state->second_moment = torch::zeros_like(state->parameter);
      }
      corrections.emplace_back(std::sqrt(1 - std::pow(kBeta2, state->steps)));
      step_sizes.emplace_back(-lr_ / (1 - std::pow(kBeta1, state->steps)));
    }
    const Tensors means = listed(states, &State::first_moment);
    const Tensors squares = listed(states, &State::second_moment);
    at::_foreach_lerp_(means, gradients, 1 - kBeta1);
    at::_foreach_mul_(squares, kBeta2);
    at::_foreach_addcmul_(squares, gradients, gradients, 1 - kBeta2);
    const Tensors spreads = at::_foreach_sqrt(squares);
    at::_foreach_div_(spreads, corrections);
    at::_foreach_add_(spreads, kEpsilon);
    at::_foreach_addcdiv_(listed(states, &State::parameter), means, spreads, step_sizes);
  }

  const Recipe& recipe_;
  bool adam_;
  double lr_;
  std::vector<State> states_;
};

/// PyTorch's GradScaler with all its state on the device. Small fp16 gradients would vanish, so the loss is
/// multiplied by a scale that halves when a gradient overflows and doubles after a long run without that.
class LossScaler {
 public:
  explicit LossScaler(const torch::TensorOptions& options)
      : scale_(torch::empty({}, options)),
        overflowed_(torch::empty({}, options)),
        skipped_(torch::empty({}, options)),
        good_steps_(torch::empty({}, options.dtype(torch::kInt))) {
    reset();
  }

  Tensor scaled(const Tensor& loss) const { return loss * scale_; }

  /// Takes the scale out of the gradients, and gives 1 if the step must be skipped, else 0.
  Tensor unscale(const Tensors& gradients) {
    at::_amp_foreach_non_finite_check_and_unscale_(gradients, overflowed_.zero_(), scale_.reciprocal());
    at::_amp_update_scale_(scale_, good_steps_, overflowed_, /*scale_growth_factor=*/2,
                           /*scale_backoff_factor=*/0.5,
                           /*growth_interval=*/2000);
    skipped_.add_(overflowed_);
    return overflowed_;
  }

  void reset() {
    scale_.fill_(65536);
    skipped_.zero_();
    good_steps_.zero_();
  }
  int64_t skipped_steps() const { return skipped_.item<int64_t>(); }

 private:
  Tensor scale_, overflowed_, skipped_, good_steps_;
};

class FusedOptimizer : public Optimizer {
 public:
  FusedOptimizer(Tensors parameters, const Spec& spec)
      : parameters_(std::move(parameters)),
        recipe_(recipe_of(spec)),
        adam_(spec.optimizer == "adam"),
        lr_(scalar(spec.lr)) {
    for (const Tensor& parameter : parameters_) {
      // From zeros, SGD's first step needs no special case, which a graph could not have.
      if (adam_ || recipe_.momentum != 0) first_moments_.push_back(torch::zeros_like(parameter));
      if (adam_) second_moments_.push_back(torch::zeros_like(parameter));
    }
    if (spec.precision == "fp16") scaler_.emplace(lr_.options());
  }

  Tensor scaled(const Tensor& loss) override { return scaler_ ? scaler_->scaled(loss) : loss; }

  void zero_grad() override {
    for (Tensor& parameter : parameters_) parameter.mutable_grad().reset();
  }

  void step() override {
    const torch::NoGradGuard no_grad;
    const Tensors gradients = gradients_like_parameters();
    const auto skip = scaler_ ? std::optional(scaler_->unscale(gradients)) : std::nullopt;
    const auto divisor =
        recipe_.clip ? std::optional(excess(quick_norms(gradients), *recipe_.clip)) : std::nullopt;
    if (adam_) {
      step_.add_(1);  // the fused operator reads its step counts but leaves advancing them to the caller
      at::_fused_adam_(parameters_, gradients, first_moments_, second_moments_, {},
                       Tensors(parameters_.size(), step_), lr_, kBeta1, kBeta2, /*weight_decay=*/0, kEpsilon,
                       /*amsgrad=*/false, /*maximize=*/false, /*grad_scale=*/divisor, skip);
      if (skip) step_.sub_(*skip);
    } else {
      at::_fused_sgd_(parameters_, gradients, first_moments_, recipe_.weight_decay, recipe_.momentum, lr_,
                      /*dampening=*/0,
                      /*nesterov=*/false, /*maximize=*/false, /*is_first_step=*/false, /*grad_scale=*/divisor,
                      skip);
    }
  }

  void set_lr(double lr) override { lr_.fill_(lr); }

  void reset() override {
    for (const Tensors* moments : {&first_moments_, &second_moments_}) {
      for (const Tensor& moment : *moments) moment.zero_();
    }
    step_.zero_();
    if (scaler_) scaler_->reset();
  }

  std::optional<int64_t> skipped_steps() const override {
    return scaler_ ? std::optional(scaler_->skipped_steps()) : std::nullopt;
  }

 private:
  /// CUDA's fused operators read these as float32 on the device.
  Tensor scalar(double value) const {
    return torch::full({}, value, parameters_[0].options().dtype(torch::kFloat));
  }

  /// The fused operators walk memory in order, and on CPU do not notice a gradient laid out otherwise.
  Tensors gradients_like_parameters() const {
    Tensors gradients;
    for (const Tensor& parameter : parameters_) {
      // A model that routes its samples may give a parameter none in some step.
      const Tensor& gradient = gradients.emplace_back(
          parameter.grad().defined() ? parameter.grad() : torch::zeros_like(parameter));
      for (int64_t d = 0; d < parameter.dim(); ++d) {
        TORCH_CHECK(parameter.size(d) == 1 || gradient.stride(d) == parameter.stride(d),
                    "a gradient's strides differ from its parameter's");
      }
    }
    return gradients;
  }

  Tensors parameters_;
  const Recipe& recipe_;
  bool adam_;
  Tensor lr_;
  Tensor step_ = scalar(0);
  Tensors first_moments_;
  Tensors second_moments_;
  std::optional<LossScaler> scaler_;
};

}  // namespace

std::unique_ptr<Optimizer> make_plain_optimizer(Tensors parameters, const Spec& spec) {
  const Recipe& recipe = recipe_of(spec);
  if (spec.optimizer == "adam") {
    return std::make_unique<PlainOptimizer>(
        std::make_unique<torch::optim::Adam>(
            std::move(parameters), torch::optim::AdamOptions(spec.lr).betas({kBeta1, kBeta2}).eps(kEpsilon)),
        recipe.clip);
  }
  return std::make_unique<PlainOptimizer>(
      std::make_unique<torch::optim::SGD>(
          std::move(parameters),
          torch::optim::SGDOptions(spec.lr).momentum(recipe.momentum).weight_decay(recipe.weight_decay)),
      recipe.clip);
}

std::unique_ptr<Optimizer> make_foreach_optimizer(const Tensors& parameters, const Spec& spec) {
  return std::make_unique<ForeachOptimizer>(parameters, spec);
}

std::unique_ptr<Optimizer> make_fused_optimizer(Tensors parameters, const Spec& spec) {
  return std::make_unique<FusedOptimizer>(std::move(parameters), spec);
}

}  // namespace bench

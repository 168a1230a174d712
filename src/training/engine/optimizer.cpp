#include "optimizer.h"

#include <torch/optim.h>

#include "bench/base/ranges.h"
#include "ops/update.h"
#include "training/adaptations/sharding.h"

namespace bench {
namespace {

using torch::Tensor;
using Tensors = std::vector<Tensor>;

/// What the two eager optimizers share.
class EagerOptimizer : public Optimizer {
 public:
  EagerOptimizer(const Network& network, const Spec& spec, const Recipe& recipe)
      : groups_(grouped(network, spec, recipe)),
        recipe_(recipe),
        adam_(spec.optimizer != "sgd"),
        lr_(spec.lr) {}

  void step(bool /*keeps_gradients*/) final {
    const torch::NoGradGuard no_grad;
    if (recipe_.clip) {
      std::map<torch::ScalarType, Tensors> by_type;  // only lists of one type get a GPU's joint kernels
      for (const Weights& weights : groups_) {
        for (const Tensor& parameter : weights.parameters) {
          if (parameter.grad().defined()) by_type[parameter.scalar_type()].push_back(parameter.grad());
        }
      }
      Tensors norms;
      for (const auto& [type, gradients] : by_type)
        std::ranges::copy(at::_foreach_norm(gradients, 2), std::back_inserter(norms));
      const Tensor factor = ops::excess(norms, *recipe_.clip).reciprocal();
      for (const auto& [type, gradients] : by_type) at::_foreach_mul_(gradients, factor.to(type));
    }
    for (size_t group = 0; group < groups_.size(); ++group)
      update(group, lr_ * groups_[group].group.lr_factor);
  }
  void set_lr(double lr) final { lr_ = lr; }

 protected:
  virtual void update(size_t group, double lr) = 0;

  std::vector<Weights> groups_;
  const Recipe& recipe_;
  bool adam_;  // or AdamW, which is Adam after a decay
  double lr_;
};

class PlainOptimizer : public EagerOptimizer {
 public:
  using EagerOptimizer::EagerOptimizer;

  /// In place, so that the first timed step allocates nothing new. From zeros, SGD's step is its first.
  void reset() override {
    for (const auto& [group, optimizer] : optimizers_) {
      for (const auto& [parameter, state] : optimizer->state()) {
        if (auto* adam = dynamic_cast<torch::optim::AdamWParamState*>(state.get())) {
          adam->step(0);
          adam->exp_avg().zero_();
          adam->exp_avg_sq().zero_();
        } else {
          dynamic_cast<torch::optim::SGDParamState&>(*state).momentum_buffer().zero_();
        }
      }
    }
  }

 private:
  void update(size_t group, double lr) override {
    using namespace torch::optim;
    const auto& [options, parameters] = groups_[group];
    auto& optimizer = optimizers_[group];
    if (!optimizer && adam_)
      optimizer = std::make_unique<AdamW>(
          parameters,
          AdamWOptions(lr).betas({kBeta1, recipe_.beta2}).eps(kEpsilon).weight_decay(*options.weight_decay));
    if (!optimizer)
      optimizer = std::make_unique<SGD>(
          parameters, SGDOptions(lr).momentum(recipe_.momentum).weight_decay(*options.weight_decay));
    optimizer->param_groups()[0].options().set_lr(lr);
    optimizer->step();
  }

  std::map<size_t, std::unique_ptr<torch::optim::Optimizer>> optimizers_;
};

class ForeachOptimizer : public EagerOptimizer {
 public:
  using EagerOptimizer::EagerOptimizer;

  void reset() override {
    for (auto& [parameter, state] : states_) {
      state.steps = 0;
      for (const Tensor& moment : {state.first_moment, state.second_moment}) {
        if (moment.defined()) moment.zero_();
      }
    }
  }

 private:
  struct State {
    Tensor parameter;
    Tensor first_moment;
    Tensor second_moment;
    int64_t steps = 0;
  };

  void update(size_t group, double lr) override {
    // A TorchScript model may leave a layer out of a step, and then its parameters stay as they are.
    std::vector<State*> stepped;
    Tensors gradients;
    for (const Tensor& parameter : groups_[group].parameters) {
      if (!parameter.grad().defined()) continue;
      ++stepped.emplace_back(&states_.try_emplace(&parameter, State{parameter}).first->second)->steps;
      gradients.push_back(parameter.grad());
    }
    if (stepped.empty()) return;
    const double decay = *groups_[group].group.weight_decay;
    adam_ ? step_adam(stepped, gradients, lr, decay) : step_sgd(stepped, gradients, lr, decay);
  }

  void step_sgd(const std::vector<State*>& states, Tensors gradients, double lr, double weight_decay) const {
    const Tensors parameters = mapped(states, &State::parameter);
    if (weight_decay != 0) gradients = at::_foreach_add(gradients, parameters, weight_decay);
    if (recipe_.momentum != 0) {
      for (State* state : states) {
        if (!state->first_moment.defined()) state->first_moment = torch::zeros_like(state->parameter);
      }
      const Tensors velocities = mapped(states, &State::first_moment);
      at::_foreach_mul_(velocities, recipe_.momentum);
      at::_foreach_add_(velocities, gradients);
      gradients = velocities;
    }
    at::_foreach_add_(parameters, gradients, -lr);
  }

  void step_adam(const std::vector<State*>& states, const Tensors& gradients, double lr,
                 double weight_decay) const {
    const double beta2 = recipe_.beta2;
    if (weight_decay != 0) at::_foreach_mul_(mapped(states, &State::parameter), 1 - lr * weight_decay);
    std::vector<c10::Scalar> corrections;
    std::vector<c10::Scalar> step_sizes;
    for (State* state : states) {
      if (!state->first_moment.defined()) {
        state->first_moment = torch::zeros_like(state->parameter);
        state->second_moment = torch::zeros_like(state->parameter);
      }
      corrections.emplace_back(std::sqrt(1 - std::pow(beta2, state->steps)));
      step_sizes.emplace_back(-lr / (1 - std::pow(kBeta1, state->steps)));
    }
    const Tensors means = mapped(states, &State::first_moment);
    const Tensors squares = mapped(states, &State::second_moment);
    at::_foreach_lerp_(means, gradients, 1 - kBeta1);
    at::_foreach_mul_(squares, beta2);
    at::_foreach_addcmul_(squares, gradients, gradients, 1 - beta2);
    const Tensors spreads = at::_foreach_sqrt(squares);
    at::_foreach_div_(spreads, corrections);
    at::_foreach_add_(spreads, kEpsilon);
    at::_foreach_addcdiv_(mapped(states, &State::parameter), means, spreads, step_sizes);
  }

  std::unordered_map<const Tensor*, State> states_;
};

}  // namespace

std::vector<Weights> grouped(const Network& network, const Spec& spec, const Recipe& recipe) {
  if (network.sharding) return network.sharding->updated();
  std::vector<Weights> all;
  for (const auto& item : network.named_parameters()) {
    if (!item->requires_grad()) continue;
    const ParamGroup group = recipe.group_of(item.key(), item->dim(), spec.optimizer);
    const auto found = std::ranges::find(all, group, &Weights::group);
    (found != all.end() ? *found : all.emplace_back(Weights{group})).parameters.push_back(*item);
  }
  return all;
}

std::unique_ptr<Optimizer> make_optimizer(OptimizerKind kind, const Network& network, const Spec& spec,
                                          const Recipe& recipe) {
  if (kind == OptimizerKind::plain) return std::make_unique<PlainOptimizer>(network, spec, recipe);
  if (kind == OptimizerKind::fused) return make_fused_optimizer(network, spec, recipe);
  return std::make_unique<ForeachOptimizer>(network, spec, recipe);
}

}  // namespace bench

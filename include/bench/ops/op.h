#pragma once

#include <torch/types.h>

#include <functional>
#include <set>

#include "bench/results/check.h"
#include "bench/results/kernel_trial.h"

namespace bench::ops {

using torch::Tensor;
using Tensors = std::vector<Tensor>;

/// Declared with a function's type, which names its inputs. `Output` is a Tensor or Tensors.
template <class Signature>
struct Op;

template <class Output, class... Inputs>
struct Op<Output(Inputs...)> {
  using Run = Output (*)(const Inputs&...);
  using Fits = bool (*)(const Inputs&...);

  Run reference;  // plain LibTorch, and what the eager engine runs
  /// Small inputs, on which implementations are held to the reference. Those that require a gradient get one.
  std::vector<std::tuple<Inputs...>> (*examples)();
};

/// Where a network is to compute, and in what.
struct Target {
  torch::Device device = torch::kCPU;
  std::optional<torch::ScalarType> autocast;
  bool host_kernels = device.is_cpu();  // as Device::runs_host_kernels() says
  bool gpu_kernels = false;             // and runs_gpu_kernels()
  bool races = true;                    // if not, a kernel that is right is used even where it is slower
  bool tf32 = false;
  bool fp8 = false;          // some linear layers compute in it
  bool accumulates = false;  // backward passes add to gradients that are there
};

/// An op with its inputs. It takes copies of their tensors, made by `copy`. What it gives calls an
/// implementation on them, or its reference.
using BoundOp =
    std::function<std::function<Tensors(bool reference)>(const std::function<Tensor(const Tensor&)>& copy)>;

/// One way to compute an op. implement() makes it.
struct Implementation {
  const void* op;
  std::vector<std::string> names;  // for a result's "in effect"
  bool (*runs_on)(const Target&);
  void (*fits)();  // these two have the op's own types
  void (*run)();
  std::function<std::vector<BoundOp>()> examples;  // those of the op's that fit

  /// It is checked, and raced against the reference, on each shape of inputs before it may take them.
  bool on_trial = false;
  /// It has a ReLU or a pool, where rounding can move single gradients far.
  bool nonsmooth = false;
  /// Which of the input tensors a trial may shorten together, where the reference runs out of memory.
  std::vector<size_t> batched;
  /// An input tensor that it only reads. Where that is frozen, a trial takes it as it is, since there may be
  /// no room for copies.
  std::optional<size_t> large_weight;
  /// It is a linear layer. It changes no input, so a race takes them where they lie, and in fp8 its results
  /// are coarse.
  bool is_layer = false;
  /// It may throw NeedsSecondDerivative, and is then left out. So is any that is on trial.
  bool once_differentiable = false;
  /// Its products do not follow autocast.
  bool multiplies_in_float32 = false;
};

/// In the order of preference.
const std::vector<Implementation>& implementations();

/// How far its outputs, gradients and changed inputs are from the reference's in float64. Throws if none of
/// the op's examples fits.
Check check(const Implementation& implementation, const Target& target);
/// The same on other inputs.
Check check(const Implementation& implementation, const Target& target, const BoundOp& bound);

/// An implementation that is on trial throws this for inputs that it turns out not to take.
struct Unsuited : std::runtime_error {
  using runtime_error::runtime_error;
};
/// Any throws this where its gradient is to be differentiated.
struct NeedsSecondDerivative : std::runtime_error {
  NeedsSecondDerivative() : runtime_error("the model differentiates its own gradients") {}
};

template <class Input>
Input copied(Input input, const std::function<Tensor(const Tensor&)>& copy) {
  if constexpr (std::same_as<Input, Tensor>) {
    input = copy(input);
  } else if constexpr (std::ranges::range<Input>) {
    for (auto& one : input) one = copied(one, copy);
  } else if constexpr (requires { input.copied(copy); }) {
    input = input.copied(copy);
  }
  return input;
}

template <class Output, class... Inputs>
BoundOp bind_op(const Op<Output(Inputs...)>& op, typename Op<Output(Inputs...)>::Run run,
                const std::type_identity_t<std::tuple<Inputs...>>& given) {
  return [&op, run, given](const auto& copy) {
    const auto copies = [&](const Inputs&... inputs) {
      return std::tuple<Inputs...>{copied(inputs, copy)...};
    };
    return [&op, run, inputs = std::apply(copies, given)](bool reference) {
      return Tensors{std::apply(reference ? op.reference : run, inputs)};
    };
  };
}

/// `fits` says which inputs `run` takes. Without it, all.
template <class Output, class... Inputs>
Implementation implement(const Op<Output(Inputs...)>& op, std::vector<std::string> names,
                         bool (*runs_on)(const Target&), typename Op<Output(Inputs...)>::Run run,
                         typename Op<Output(Inputs...)>::Fits fits = nullptr) {
  const auto examples = [&op, run, fits] {
    std::vector<BoundOp> all;
    for (const std::tuple<Inputs...>& example : op.examples()) {
      if (fits == nullptr || std::apply(fits, example)) all.push_back(bind_op(op, run, example));
    }
    return all;
  };
  return {&op,
          std::move(names),
          runs_on,
          reinterpret_cast<void (*)()>(fits),
          reinterpret_cast<void (*)()>(run),
          examples};
}

// Inputs with the same labels share a trial.
std::string label_of(const Tensor& tensor);
std::string label_of(const Tensors& tensors);
template <class Input>
std::string label_of(const Input& input) {
  if constexpr (requires { input.label(); }) return input.label();
  if constexpr (std::is_integral_v<Input> || std::is_enum_v<Input>)
    return std::to_string(static_cast<int64_t>(input));
  std::string all;
  if constexpr (std::ranges::range<Input>) {
    for (const auto& one : input) all += (all.empty() ? "" : " ") + label_of(one);
  }
  return all;
}

/// The implementations that a network may use. By default there are none, so it runs the references. Copies
/// of a selection share what has been used and tried.
class Selection {
 public:
  Selection() = default;
  explicit Selection(const Target& target, const std::vector<Implementation>& from = implementations());

  const Target& target() const { return target_; }
  bool offers_any() const { return !offered_.empty(); }
  bool offers(const void* op) const { return std::ranges::count(offered_, op, &Implementation::op) > 0; }

  /// The first that takes these inputs, or null. It counts as used.
  template <class Output, class... Inputs>
  auto find(const Op<Output(Inputs...)>& op, const std::type_identity_t<Inputs>&... inputs) const {
    using Run = typename Op<Output(Inputs...)>::Run;
    for (const Implementation* one : offered_) {
      if (one->op != &op) continue;
      const auto fits = reinterpret_cast<typename Op<Output(Inputs...)>::Fits>(one->fits);
      const auto run = reinterpret_cast<Run>(one->run);
      const bool fitting = fits == nullptr || fits(inputs...);
      if (one->on_trial
              ? admits(*one, {label_of(inputs)...}, fitting ? bind_op(op, run, {inputs...}) : BoundOp())
              : fitting &&
                    !(one->once_differentiable && state_->no_gradients && torch::GradMode::is_enabled())) {
        state_->used.insert(one);
        return run;
      }
    }
    return Run();
  }

  template <class Output, class... Inputs>
  Output operator()(const Op<Output(Inputs...)>& op, const std::type_identity_t<Inputs>&... inputs) const {
    const auto run = find(op, inputs...);
    return (run != nullptr ? run : op.reference)(inputs...);
  }

  const std::set<const Implementation*>& used() const { return state_->used; }
  const std::vector<KernelTrial>& trials() const { return state_->trials; }

  /// A trial waits for the device, so none may come in a graph or a timed step. New shapes then go to the
  /// references.
  void end_trials() const { state_->open = false; }
  bool holds_trials() const { return state_->open && target_.gpu_kernels; }
  /// Leaves an op's implementations out from now on, or with null all that have given gradients.
  void withdraw(const void* op, const std::string& reason) const;

 private:
  /// Holds the trial if there has been none for these labels. Without one, the inputs do not fit.
  bool admits(const Implementation& one, const std::vector<std::string>& labels, const BoundOp& bound) const;

  /// Those trials whose kernels were in use and that `picks`.
  void leave_out(const std::function<bool(const Implementation*, bool with_gradients)>& picks,
                 const std::string& reason) const;

  struct Tried {
    const Implementation* implementation;
    bool with_gradients;
  };
  struct State {
    std::set<const Implementation*> used;
    std::vector<KernelTrial> trials;
    std::vector<Tried> tried;  // in the same order
    std::set<const Implementation*> faulty;
    std::optional<std::string> no_gradients;
    bool open = true;
  };

  Target target_;
  std::vector<const Implementation*> offered_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// For a module that calls ops. Network::use() hands it the engine's selection.
struct UsesOps {
  Selection compute;
};

}  // namespace bench::ops

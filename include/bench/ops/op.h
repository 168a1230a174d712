#pragma once

#include <torch/types.h>

#include <functional>
#include <set>

#include "bench/core/check.h"

namespace bench::ops {

using torch::Tensor;
using Tensors = std::vector<Tensor>;

/// `Output` is a Tensor or Tensors.
template <class Output, class... Inputs>
struct Op {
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
};

/// Calls an implementation, or its reference, on the copies of an example's tensors that `copy` makes.
using Trial = std::function<Tensors(bool reference, const std::function<Tensor(const Tensor&)>& copy)>;

/// One way to compute an op. implement() makes it.
struct Implementation {
  const void* op;
  std::vector<std::string> names;  // for a result's "in effect"
  bool (*runs_on)(const Target&);
  void (*fits)();  // these two have the op's own types
  void (*run)();
  std::function<std::vector<Trial>()> trials;  // one for each example that fits
};

/// In the order of preference.
const std::vector<Implementation>& implementations();

/// How far its outputs, gradients and changed inputs are from the reference's in float64. Throws if none of
/// the op's examples fits.
Check check(const Implementation& implementation, const Target& target);

template <class Input>
Input copied(Input input, const std::function<Tensor(const Tensor&)>& copy) {
  if constexpr (std::same_as<Input, Tensor>) input = copy(input);
  if constexpr (std::same_as<Input, Tensors>) std::ranges::transform(input, input.begin(), copy);
  return input;
}

/// `fits` says which inputs `run` takes. Without it, all.
template <class Output, class... Inputs>
Implementation implement(const Op<Output, Inputs...>& op, std::vector<std::string> names,
                         bool (*runs_on)(const Target&), typename Op<Output, Inputs...>::Run run,
                         typename Op<Output, Inputs...>::Fits fits = nullptr) {
  const auto trials = [&op, run, fits] {
    std::vector<Trial> all;
    for (const std::tuple<Inputs...>& example : op.examples()) {
      if (fits != nullptr && !std::apply(fits, example)) continue;
      all.emplace_back([&op, run, example](bool reference, const auto& copy) {
        const auto copies = [&](const Inputs&... inputs) {
          return std::tuple<Inputs...>{copied(inputs, copy)...};
        };
        return Tensors{std::apply(reference ? op.reference : run, std::apply(copies, example))};
      });
    }
    return all;
  };
  return {
      &op,   std::move(names), runs_on, reinterpret_cast<void (*)()>(fits), reinterpret_cast<void (*)()>(run),
      trials};
}

/// The implementations that a network may use. By default there are none, so it runs the references.
class Selection {
 public:
  Selection() = default;
  explicit Selection(const Target& target);

  const Target& target() const { return target_; }
  bool offers(const void* op) const { return std::ranges::count(offered_, op, &Implementation::op) > 0; }

  /// The first that takes these inputs, or null. It counts as used.
  template <class Output, class... Inputs>
  auto find(const Op<Output, Inputs...>& op, const std::type_identity_t<Inputs>&... inputs) const {
    using Run = typename Op<Output, Inputs...>::Run;
    for (const Implementation* one : offered_) {
      const auto fits = reinterpret_cast<typename Op<Output, Inputs...>::Fits>(one->fits);
      if (one->op != &op || (fits != nullptr && !fits(inputs...))) continue;
      used_->insert(one);
      return reinterpret_cast<Run>(one->run);
    }
    return Run();
  }

  template <class Output, class... Inputs>
  Output operator()(const Op<Output, Inputs...>& op, const std::type_identity_t<Inputs>&... inputs) const {
    const auto run = find(op, inputs...);
    return (run != nullptr ? run : op.reference)(inputs...);
  }

  /// Through this selection or any copy of it.
  const std::set<const Implementation*>& used() const { return *used_; }

 private:
  Target target_;
  std::vector<const Implementation*> offered_;
  std::shared_ptr<std::set<const Implementation*>> used_ =
      std::make_shared<std::set<const Implementation*>>();
};

/// For a module that calls ops. Network::use() hands it the engine's selection.
struct UsesOps {
  Selection compute;
};

}  // namespace bench::ops

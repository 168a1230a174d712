#include "check.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>
#include <torch/autograd.h>

#include "examples.h"

namespace bench::ops {
namespace {

/// Rounding can put a ReLU's input on either side of zero, which moves a small batch's gradients by more than
/// any tolerance. That goes away with other inputs, and a fault does not.
constexpr uint64_t kMostTries = 8;
constexpr double kMostErrorOfAFlip = 0.5;

/// A loss's is large enough that fp16 does not lose it, as a loss scale would be.
Tensor gradient_for(const Tensor& output, uint64_t seed) {
  if (output.dim() == 0) return 1024 / output.detach().abs().clamp_min(1);
  return noise_like(output, seed);
}

/// First weights are often all zeros or ones, which would hide a kernel that ignores them.
Tensor disturbed(const Tensor& tensor, uint64_t seed) {
  const Tensor values = tensor.detach();
  const Tensor noise = noise_like(values, seed).mul_(0.1);
  const bool zeros = values.dim() > 0 && !values.any().item<bool>();
  return zeros ? noise : noise.add_(1).mul_(values);
}

/// Relative, by the norm. A few wrong values among millions would hide in that, so with `each_value` the
/// largest difference counts too, as a quarter of its share of the largest value.
double distance(const Tensor& actual, const Tensor& expected, bool each_value) {
  if (!expected.defined() || !actual.defined()) {
    const Tensor& either = expected.defined() ? expected : actual;
    return either.defined() && either.any().item<bool>() ? 1 : 0;
  }
  if (actual.sizes() != expected.sizes()) return INFINITY;
  const Tensor truth = expected.is_floating_point() ? expected.detach() : expected.to(torch::kDouble);
  const Tensor difference = actual.detach().to(truth.options()) - truth;
  const auto by_norm = [&](double order) {
    return difference.norm(order).item<double>() / std::max(truth.norm(order).item<double>(), 1e-30);
  };
  return std::max(by_norm(2), each_value && truth.numel() > 0 ? by_norm(INFINITY) / 4 : 0);
}

}  // namespace

Tensor noise_like(const Tensor& tensor, uint64_t seed) {
  constexpr int64_t kPeriod = 65521;  // a prime, so that no two rows are alike
  const int64_t count = std::clamp<int64_t>(tensor.numel(), 1, kPeriod);
  const Tensor some = torch::empty({count}).uniform_(-1, 1, at::detail::createCPUGenerator(seed));
  // Eight bits, which every type holds, so that all precisions are given the same.
  const Tensor all = some.to(torch::kBFloat16)
                         .to(tensor.scalar_type())
                         .to(tensor.device())
                         .expand({(tensor.numel() + count - 1) / count, count})
                         .flatten();
  return torch::empty_like(tensor).copy_(all.narrow(0, 0, tensor.numel()).view(tensor.sizes()));
}

OpRun::OpRun(const BoundOp& bound, const Copy& copy, torch::DeviceType device,
             std::optional<torch::ScalarType> autocast, bool reference)
    : device_(device), autocast_(autocast), reference_(reference) {
  call_ = bound([&](const Tensor& tensor) {
    if (!tensor.defined()) return tensor;
    Tensor own = copy(tensor).detach().requires_grad_(tensor.requires_grad());
    if (keeps_cast(tensor)) casts_.add(own);
    if (own.scalar_type() != torch::kByte) inputs_.push_back(own);  // pixels are many, and never change
    return own;
  });
}

Tensors OpRun::operator()(bool accumulates) {
  // On this thread, whose launches are what is timed.
  c10::AutogradState& autograd = c10::AutogradState::get_tls_state();
  const auto restore = c10::make_scope_exit([&autograd, before = autograd.get_multithreading_enabled()] {
    autograd.set_multithreading_enabled(before);
  });
  autograd.set_multithreading_enabled(false);

  const Autocast plain(device_, std::nullopt);
  Tensors results = [&] {
    const Autocast autocast(device_, autocast_);
    return call_(reference_);
  }();
  Tensors outputs;
  const auto has_gradient = [](const Tensor& one) {
    return one.defined() && one.requires_grad() && torch::GradMode::is_enabled();
  };
  std::ranges::copy_if(results, std::back_inserter(outputs), has_gradient);
  for (Tensor& input : inputs_) {
    if (!accumulates && has_gradient(input)) input.mutable_grad().reset();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i == arriving.size()) arriving.push_back(gradient_for(outputs[i], i));
    arriving[i] = arriving[i].to(outputs[i].options());
  }
  if (!outputs.empty())
    torch::autograd::backward(outputs, Tensors(arriving.begin(), arriving.begin() + std::ssize(outputs)));
  for (const Tensor& input : inputs_) results.push_back(has_gradient(input) ? input.grad() : input);
  return results;
}

Check compare(const Implementation& implementation, const BoundOp& bound, const Target& target,
              const torch::TensorOptions& exact) {
  const torch::Device& device = target.device;
  // A last bit of an amax moves the scale, and with it any rounding to e5m2, whose steps are up to a quarter.
  const double least_tolerance = target.fp8 && implementation.is_layer ? 1e-1
                                 : target.autocast == torch::kBFloat16 ? 1e-2
                                 : target.autocast || target.tf32      ? 2e-3
                                                                       : 1e-4;
  const Autocast plain(device.type(), std::nullopt);
  Check worst;
  for (uint64_t tries = 1; tries <= kMostTries; ++tries) {
    Tensors arriving;
    const auto results_of = [&](bool reference, bool exactly) {
      uint64_t seed = tries << 16U;
      const auto copy = [&](const Tensor& tensor) {
        const torch::Device place = exactly ? exact.device() : device;
        if (!tensor.is_floating_point())
          return tensor.to(place, tensor.scalar_type(), false, /*copy=*/tensor.scalar_type() != torch::kByte);
        return disturbed(tensor, ++seed)
            .to(place, exactly ? exact.dtype().toScalarType() : tensor.scalar_type());
      };
      OpRun run(bound, copy, device.type(), exactly ? std::nullopt : target.autocast, reference);
      run.arriving = arriving;
      if (target.accumulates && torch::GradMode::is_enabled()) run();
      Tensors results = run(target.accumulates);
      if (exactly) arriving = run.arriving;
      return results;
    };
    const Tensors expected = results_of(/*reference=*/true, /*exactly=*/true);
    const auto errors_of = [&](bool reference) {
      const Tensors actual = results_of(reference, /*exactly=*/false);
      std::vector<double> errors(expected.size());
      for (size_t i = 0; i < expected.size(); ++i) {
        const bool flips =
            implementation.nonsmooth && torch::GradMode::is_enabled() && !expected[i].requires_grad();
        errors[i] = distance(actual.at(i), expected[i], /*each_value=*/implementation.on_trial && !flips);
      }
      return errors;
    };
    const std::vector<double> errors = errors_of(/*reference=*/false);
    const std::vector<double> usual = implementation.on_trial || (implementation.nonsmooth && target.autocast)
                                          ? errors_of(/*reference=*/true)
                                          : std::vector<double>(errors.size());

    worst = {.tolerance = least_tolerance, .where = implementation.names.at(0)};
    for (size_t i = 0; i < errors.size(); ++i)
      worst.keep_worse({errors[i],
                        std::isfinite(usual[i]) ? std::max(least_tolerance, 3 * usual[i]) : least_tolerance,
                        worst.where});
    // A race gives other errors each time, and must not get another chance.
    if (worst.holds() || !implementation.nonsmooth || !(worst.error < kMostErrorOfAFlip) ||
        errors_of(/*reference=*/false) != errors)
      break;
  }
  return worst;
}

Check check(const Implementation& implementation, const Target& target, const BoundOp& bound) {
  return compare(implementation, bound, target, torch::kDouble);
}

Check check(const Implementation& implementation, const Target& target) {
  const std::vector<BoundOp> examples = [&] {
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    const Tensor draws = generator.get_state();  // a run's, if this is in a trial
    generator.set_current_seed(0);
    const Autocast typed(torch::kCPU, target.autocast);
    std::vector<BoundOp> drawn = implementation.examples();
    generator.set_state(draws);
    return drawn;
  }();
  TORCH_CHECK(!examples.empty(), "no example of its op fits ", implementation.names.at(0));
  Check worst{.tolerance = 1};
  for (const BoundOp& bound : examples) worst.keep_worse(check(implementation, target, bound));
  return worst;
}

}  // namespace bench::ops

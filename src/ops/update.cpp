#include "update.h"

#include "bench/base/ranges.h"
#include "examples.h"

namespace bench::ops {
namespace {

/// The fused operators read their single numbers as float32, whatever the weights are.
Tensor plain_update(const Tensors& weights, const Tensors& given, const Tensors& first_moments,
                    const Tensors& second_moments, const Tensors& copies, const Tensors& rates,
                    const Tensor& step, const Tensor& loss_scale, const UpdateOptions& options) {
  Tensors gradients;
  for (const Tensor& weight : weights) gradients.push_back(given[gradients.size()].to(weight.dtype()));
  std::optional<Tensor> skip;
  if (loss_scale.defined()) {
    skip = loss_scale.new_zeros({}, torch::kFloat);
    at::_amp_foreach_non_finite_check_and_unscale_(gradients, *skip,
                                                   loss_scale.reciprocal().to(torch::kFloat));
  }
  const auto divisor = options.clip
                           ? std::optional(excess(norms_of(gradients), *options.clip).to(torch::kFloat))
                           : std::nullopt;
  if (options.adam) step.add_(1);  // the fused operator leaves that to its caller
  size_t first = 0;
  for (size_t group = 0; group < options.groups.size(); first += options.groups[group++].count) {
    const auto own = [&](torch::TensorList all) {
      return all.empty() ? all : all.slice(first, options.groups[group].count);
    };
    const Tensor lr = rates[group].to(torch::kFloat);
    const double decay = options.groups[group].weight_decay;
    if (own(weights).empty()) continue;
    if (options.adam) {
      at::_fused_adamw_(own(weights), own(gradients), own(first_moments), own(second_moments), {},
                        Tensors(own(weights).size(), step.to(torch::kFloat)), lr, options.beta1,
                        options.beta2, decay, options.epsilon, /*amsgrad=*/false, /*maximize=*/false,
                        /*grad_scale=*/divisor, skip);
    } else {
      at::_fused_sgd_(
          own(weights), own(gradients), own(first_moments), decay, options.beta1, lr, /*dampening=*/0,
          /*nesterov=*/false, /*maximize=*/false, /*is_first_step=*/false, /*grad_scale=*/divisor, skip);
    }
  }
  if (options.adam && skip) step.sub_(*skip);
  for (size_t i = 0; i < copies.size(); ++i) {
    if (copies[i].defined()) copies[i].copy_(weights[i]);
    if (options.keeps_gradients && !gradients[i].is_same(given[i])) given[i].copy_(gradients[i]);
  }
  return skip.value_or(Tensor());
}

auto updates() {
  const Tensors weights = {drawn({37, 60}), drawn({3, 5, 2, 2}), drawn({1}), drawn({9000})};
  const std::vector<UpdateOptions::Group> groups = {{3, 0.1}, {1, 0}};
  const auto type = autocast_type(torch::kCPU);
  Tensors mixed = weights;  // as with --weights bf16
  if (type == torch::kBFloat16) mixed.back() = drawn_product({90, 101});
  return std::vector{update_example(weights, {groups, true, 0.9, 0.95, 1e-8, 1.0}, type, /*scaled=*/true),
                     update_example(mixed, {groups, true, 0.9, 0.95, 1e-8, 1.0}, type, /*scaled=*/false),
                     update_example(weights, {groups, true, 0.9, 0.999, 1e-8}, {}, /*scaled=*/false),
                     update_example(weights, {groups, false, 0.9, 0, 0, 1e3}, type, /*scaled=*/false),
                     update_example(weights, {groups}, {}, /*scaled=*/true),
                     update_example(weights, {groups, true, 0.9, 0.95, 1e-8, 1.0}, {}, /*scaled=*/false),
                     update_example(weights, {groups, false, 0, 0, 0, 5.0}, {}, /*scaled=*/false)};
}

}  // namespace

// On a CPU, LibTorch's norm uses one thread and a dot product all of them. Both lose digits over millions of
// values.
Tensors norms_of(const Tensors& gradients) {
  constexpr int64_t kValuesAtOnce = 1 << 18;
  const torch::ScalarType type = torch::promote_types(gradients[0].scalar_type(), torch::kFloat);
  if (!gradients[0].is_cpu()) return at::_foreach_norm(gradients, 2, type);
  return mapped(gradients, [&](const Tensor& gradient) {
    const Tensors squares = mapped(gradient.flatten().split(kValuesAtOnce), [&](const Tensor& part) {
      const Tensor values = part.to(type);
      return values.dot(values);
    });
    return (squares.size() > 1 ? torch::stack(squares).sum() : squares[0]).sqrt();
  });
}

const decltype(update) update = {plain_update, updates};

// The step is as large as the weights, so that a fault in any of its terms shows.
std::tuple<Tensors, Tensors, Tensors, Tensors, Tensors, Tensors, Tensor, Tensor, UpdateOptions>
update_example(const Tensors& weights, const UpdateOptions& options,
               std::optional<torch::ScalarType> copy_type, bool scaled) {
  constexpr double kLossScale = 64;
  uint64_t seed = 0;
  const auto noise = [&](bool wanted, double size, double mean = 0) {
    return mapped(wanted ? weights : Tensors(),
                  [&](const Tensor& weight) { return noise_like(weight, ++seed).mul_(size).add_(mean); });
  };
  const auto number = [&](double value) { return weights[0].new_full({}, value, torch::kFloat); };
  double values = 0;
  for (const Tensor& weight : weights) values += static_cast<double>(weight.numel());
  const double size =
      options.clip ? std::min(1.0, *options.clip / std::sqrt(values)) : 1;  // of a clipped gradient
  Tensors first = noise(true, options.adam ? 1 : size);
  Tensors gradients = noise(true, scaled ? kLossScale : 1);
  for (Tensor& gradient : gradients) {
    if (copy_type && gradient.dim() == 4 && !gradient.is_cpu())
      gradient = gradient.to(*copy_type);  // as cuDNN's
  }
  return {
      first,
      gradients,
      noise(options.adam || options.beta1 != 0, size),
      noise(options.adam, size * size / 40, size * size / 20),
      mapped(weights,
             [&](const Tensor& weight) {
               const bool has_copy = copy_type && weight.scalar_type() == torch::kFloat;
               return has_copy ? weight.detach().to(*copy_type) : Tensor();
             }),
      mapped(options.groups,
             [&](const auto& /*group*/) { return number(0.2 + 0.01 * static_cast<double>(++seed % 10)); }),
      number(3),
      scaled ? number(kLossScale) : Tensor(),
      options};
}

}  // namespace bench::ops

// The fused optimizer's step, as an op.
#pragma once

#include "bench/ops/op.h"

namespace bench::ops {

struct UpdateOptions {
  struct Group {
    size_t count;  // of weights, which come group after group
    double weight_decay;
  };
  std::vector<Group> groups;
  bool adam = false;  // with decoupled decay; or else SGD
  double beta1 = 0;   // or SGD's momentum
  double beta2 = 0;
  double epsilon = 0;
  std::optional<double> clip;
  bool keeps_gradients = true;  // and leaves them unscaled and clipped

  std::string label() const { return adam ? "adam" : "sgd"; }
};

/// An optimizer may lack moments, a weight its 16-bit cast, and the loss a scale. There is a rate for each
/// group. All are changed in place, and the tensors of a weight lie alike in memory. On a GPU a gradient may
/// have its cast's type. With a scale it gives 1 if a gradient overflowed, and then it has made no step, else
/// 0.
extern const Op<Tensor(Tensors weights, Tensors gradients, Tensors first_moments, Tensors second_moments,
                       Tensors casts, Tensors rates, Tensor adam_steps, Tensor loss_scale,
                       UpdateOptions options)>
    update;

/// Whether bench's kernels for that take this weight.
inline bool is_updatable(const Tensor& weight) {
  return (weight.scalar_type() == torch::kFloat || weight.scalar_type() == torch::kBFloat16) &&
         weight.is_non_overlapping_and_dense();
}

/// Whether their values come in the same order in memory.
inline bool lie_alike(const Tensor& one, const Tensor& other) {
  for (int64_t d = 0; d < one.dim(); ++d) {
    if (one.size(d) > 1 && one.stride(d) != other.stride(d)) return false;
  }
  return true;
}

/// Made-up inputs for weights that are shaped like these, with a copy in that type if one is given.
std::tuple<Tensors, Tensors, Tensors, Tensors, Tensors, Tensors, Tensor, Tensor, UpdateOptions>
update_example(const Tensors& weights, const UpdateOptions& options,
               std::optional<torch::ScalarType> copy_type, bool scaled);

/// In float32 at least.
Tensors norms_of(const Tensors& gradients);

/// Added to the gradients' norm, as in LibTorch's clip_grad_norm_.
inline constexpr double kNormFloor = 1e-6;

/// What gradients with these norms must be divided by to bring their joint norm down to `clip`. It stays on
/// the device, where LibTorch's clip_grad_norm_ would read it back.
inline Tensor excess(const Tensors& norms, double clip) {
  return ((torch::stack(norms).norm() + kNormFloor) / clip).clamp_min(1);
}

}  // namespace bench::ops

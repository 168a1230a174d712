#include "fp8_casts.h"
#include "gradients.h"

namespace bench::ops {
namespace {

constexpr int64_t kNormThreads = 512;

/// A block of whole rows, with a pack for each thread.
Extent norm_block(int64_t width, int64_t threads) {
  const int64_t across = parts_of(width, gpu::kPack * gpu::kWarp) * gpu::kWarp;
  return {across, std::max<int64_t>(1, threads / across)};
}

/// Gives the norm, and the sum if there is a branch.
struct AddNorm : torch::autograd::Function<AddNorm> {
  static Tensors forward(AutogradContext* context, const Tensor& x, const std::optional<Tensor>& branch,
                         const Tensor& weight, const std::optional<Tensor>& given_bias,
                         const std::optional<Tensor>& given_branch_bias, double epsilon, bool for_fp8) {
    const Tensor bias = given_bias.value_or(Tensor());
    const Tensor branch_bias = given_branch_bias.value_or(Tensor());
    const gpu::Matrix shape{x.numel() / weight.numel(), weight.numel()};
    const Tensor sum = branch ? at::empty_like(x) : Tensor();
    const Tensor y = at::empty_like(x, compute_type(x));
    const Tensor moments = float_buffer(x, {shape.rows, 2});
    const Extent block = norm_block(shape.columns, 128);
    Launch launch(x, "add_norm_forward", y.scalar_type());
    launch.run(
        {parts_of(shape.rows, block[1]), 1}, block, 2 * block[0] * block[1] / gpu::kWarp,
        gpu::NormForward{shape, static_cast<float>(epsilon), launch(x), launch(branch.value_or(Tensor())),
                         launch(branch_bias), launch(weight), launch(bias), launch(sum), launch(y),
                         launch(moments), launch(amax_for(y, for_fp8))});
    context->saved_data = {{"weight", weight},
                           {"bias", bias},
                           {"branch_bias", branch_bias},
                           {"type", y.scalar_type()},
                           {"fp8", for_fp8}};
    context->save_for_backward({branch ? sum : x, weight, moments});
    context->set_materialize_grads(false);
    return branch ? Tensors{y, sum} : Tensors{y};
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const auto& [sum, weight, moments] = std::tie(saved[0], saved[1], saved[2]);
    const auto owner = [&](const char* name) { return list_of(context->saved_data[name].toTensor()); };
    const bool centred = !owner("bias").empty();
    const torch::ScalarType type = context->saved_data["type"].toScalarType();
    const bool has_branch = arriving.size() > 1;
    const Tensor dy = arriving[0].defined() ? arriving[0].contiguous() : at::zeros_like(sum, type);
    const Tensor dsum = has_branch && arriving[1].defined() ? arriving[1].contiguous() : Tensor();
    const Tensor dx = at::empty_like(sum);
    const Tensor cast = has_branch && type != torch::kFloat ? at::empty_like(dy) : Tensor();

    constexpr int64_t kResidentThreads = 768;  // as the kernel's launch bounds say
    const gpu::Matrix shape{moments.size(0), weight.numel()};
    const Extent block = norm_block(shape.columns, kResidentThreads / 2);
    const int64_t threads = block[0] * block[1];
    const int64_t slices =
        std::min<int64_t>({parts_of(shape.rows, block[1]),
                           kResidentThreads / threads * limits_of(sum).processors, gpu::kMostSummingBlocks});
    std::vector<Tensors> owners = {owner("weight"), owner("bias"), owner("branch_bias")};
    if (!centred) owners.resize(1);
    const VectorGradients sums(sum, slices, shape.columns, owners);
    Launch launch(sum, "add_norm_backward", type, std::ssize(owners));
    launch.run({1, slices}, block, threads * gpu::kPack,
               gpu::NormBackward{shape, centred, launch(sum), launch(weight), launch(moments), launch(dy),
                                 launch(dsum), launch(dx), launch(cast),
                                 launch(amax_for(cast, context->saved_data["fp8"].toBool())),
                                 sums.arguments(launch)});
    Tensors gradients = {dx, has_branch && !cast.defined() ? dx : cast};
    for (size_t part = 0; part < owners.size(); ++part) gradients.push_back(first_of(sums.finish(part)));
    gradients.resize(7);
    return gradients;
  }
};

template <bool kForFp8>
Tensors add_and_normalise(const Tensor& x, const Tensor& branch, const Tensor& branch_bias,
                          const Tensor& weight, const Tensor& bias, const double& epsilon) {
  const Tensors results =
      AddNorm::apply(x.contiguous(), branch.defined() ? std::optional(branch.contiguous()) : std::nullopt,
                     weight, if_defined(bias), if_defined(branch_bias), epsilon, kForFp8);
  return {branch.defined() ? results[1] : x, results[0]};
}

bool add_norm_fits(const Tensor& x, const Tensor& branch, const Tensor& branch_bias, const Tensor& weight,
                   const Tensor& bias, const double& /*epsilon*/) {
  return x.scalar_type() == torch::kFloat && x.numel() > 0 && x.numel() / x.size(-1) <= INT32_MAX &&
         is_weight(weight, {x.size(-1)}) && x.size(-1) <= kNormThreads * gpu::kPack &&
         (!bias.defined() || is_weight(bias, {x.size(-1)})) &&
         (!branch.defined() || (branch.sizes() == x.sizes() && branch.scalar_type() == compute_type(x))) &&
         (!branch_bias.defined() ||
          (branch.defined() && bias.defined() && is_weight(branch_bias, {x.size(-1)})));
}

}  // namespace

Implementation gpu_add_norm() {
  Implementation one = on_gpu(add_norm, "add-norm", add_and_normalise<false>, add_norm_fits);
  one.runs_on = [](const Target& target) { return target.gpu_kernels && !target.fp8; };
  return one;
}

Implementation gpu_add_norm_for_fp8() {
  Implementation one = on_gpu(add_norm, "add-norm", add_and_normalise<true>, add_norm_fits);
  one.runs_on = [](const Target& target) { return target.gpu_kernels && target.fp8; };
  return one;
}

}  // namespace bench::ops

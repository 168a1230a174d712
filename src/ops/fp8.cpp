#include "fp8.h"

#include <torch/autograd.h>

#include "torch_settings.h"

namespace bench::ops {

using torch::Tensor;

namespace {

Fp8 transposed(const Fp8& matrix) { return {matrix.values.t().contiguous(), matrix.inverse_scale}; }

struct Fp8Linear : torch::autograd::Function<Fp8Linear> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight) {
    context->save_for_backward({x, weight});
    return fp8_product(to_fp8(x, kFp8Values), to_fp8(weight, kFp8Values), x.scalar_type());
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& arriving) {
    const std::vector<Tensor> saved = context->get_saved_variables();
    const torch::ScalarType type = saved[0].scalar_type();
    const Tensor dy = arriving[0].contiguous();
    std::vector<Tensor> gradients(2);
    if (context->needs_input_grad(0))
      gradients[0] = fp8_product(to_fp8(dy, kFp8Gradients), transposed(to_fp8(saved[1], kFp8Values)), type);
    if (!context->needs_input_grad(1)) return gradients;
    const auto by_sample = [missing = -dy.size(0) & (kFp8Multiple - 1)](const Tensor& rows,
                                                                        torch::ScalarType fp8) {
      return transposed(to_fp8(missing > 0 ? at::constant_pad_nd(rows, {0, 0, 0, missing}) : rows, fp8));
    };
    gradients[1] = fp8_product(by_sample(dy, kFp8Gradients), by_sample(saved[0], kFp8Values), type);
    return gradients;
  }
};

}  // namespace

Fp8 to_fp8(const Tensor& matrix, torch::ScalarType type) {
  const double largest = type == kFp8Values ? 448 : 57344;
  const Tensor scale = (largest / matrix.abs().max().to(torch::kDouble).clamp_min(1e-12)).to(torch::kFloat);
  return {(matrix.to(torch::kFloat) * scale).clamp(-largest, largest).to(type), scale.reciprocal()};
}

Tensor fp8_product(const Fp8& a, const Fp8& b, torch::ScalarType type, const Tensor& bias) {
  const Autocast as_given(a.values.device().type(), std::nullopt);
  if (type == torch::kDouble)  // for checks
    return (a.values.to(type) * a.inverse_scale).mm((b.values.to(type) * b.inverse_scale).t());
  return at::_scaled_mm(a.values, b.values.t(), a.inverse_scale, b.inverse_scale,
                        bias.defined() ? std::optional(bias) : std::nullopt, {}, type,
                        /*use_fast_accum=*/a.values.scalar_type() == kFp8Values);
}

Tensor linear_in_fp8(const Tensor& x, const Tensor& weight) {
  const Tensor rows =
      x.to(autocast_type(x.device().type()).value_or(x.scalar_type())).reshape({-1, x.size(-1)});
  return Fp8Linear::apply(rows.contiguous(), weight).unflatten(0, x.sizes().slice(0, x.dim() - 1));
}

}  // namespace bench::ops

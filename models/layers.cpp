#include "layers.h"

#include "bench/models/fused.h"

namespace bench {

Tensor Conv2d::forward(const Tensor& x) {
  return fused::fits(*this) ? fused::convolve(x, *this) : Conv2dImpl::forward(x);
}

Tensor Linear::forward(const Tensor& x) {
  return fused::fits(x, *this) ? fused::linear(x, *this, /*relu=*/false) : LinearImpl::forward(x);
}

Tensor BatchNorm2d::forward(const Tensor& x) {
  return fused::fits(x, *this) ? fused::normalise(x, *this, std::nullopt, /*relu=*/false)
                               : BatchNorm2dImpl::forward(x);
}

Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<ReLU>& relu,
             const Layer<MaxPool2d>& pool) {
  if (!fused::fits(x, *conv, *pool)) return pool(relu(conv(x)));
  return watched({conv.get(), relu.get(), pool.get()}, x,
                 [&] { return fused::convolve_relu_pool(x, *conv); });
}

Tensor chain(const Tensor& x, const Layer<Linear>& linear, const Layer<ReLU>& relu) {
  if (!fused::fits(x, *linear)) return relu(linear(x));
  return watched({linear.get(), relu.get()}, x, [&] { return fused::linear(x, *linear, /*relu=*/true); });
}

Tensor chain(const Tensor& x, const Layer<BatchNorm2d>& norm, const Layer<ReLU>& relu) {
  if (!fused::fits(x, *norm)) return relu(norm(x));
  return watched({norm.get(), relu.get()}, x,
                 [&] { return fused::normalise(x, *norm, std::nullopt, /*relu=*/true); });
}

Tensor chain(const Tensor& x, const Layer<BatchNorm2d>& norm, const Layer<Add>& add, const Tensor& shortcut,
             const Layer<ReLU>& relu) {
  if (!fused::fits(x, *norm)) return relu(add(norm(x), shortcut));
  return watched({norm.get(), add.get(), relu.get()}, x,
                 [&] { return fused::normalise(x, *norm, shortcut, /*relu=*/true); });
}

}  // namespace bench

// The products are cuBLAS's and cuDNN's. They read the weights' kept casts, and a linear layer's gradient is
// made in float32 at once, so autocast's casts are gone.
#include "products.h"

namespace bench::ops {
namespace {

Tensor column_sums(const Tensor& x) {
  const ColumnGrid columns(x, x.size(1));
  const Tensor partials = columns.partials(x, 1);
  Launch launch(x, "sum_columns", x.scalar_type());
  columns.run(launch, gpu::SumColumns{columns.shape, launch(x), launch(partials)});
  return sum_partials(partials);
}

/// A matrix's rows, in the leading dimensions of x.
Tensor shaped_like(const Tensor& x, const Tensor& rows) {
  std::vector<int64_t> shape = x.sizes().vec();
  shape.back() = rows.size(1);
  return at::_unsafe_view(rows, shape);  // no view to autograd, so it may be changed in place
}

enum class After : int64_t { nothing, relu, gelu, tanh_gelu };

struct Product : torch::autograd::Function<Product> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const std::optional<Tensor>& bias, After after, bool computes) {
    const Tensor cast = cast_weight(weight, x.scalar_type());
    Tensor y;
    Tensor kept;
    if (after >= After::gelu) {
      kept = x.mm(cast.t());
      y = at::empty_like(kept);
      const ColumnGrid columns(y, y.size(1));
      Launch launch(x, "bias_gelu_forward", x.scalar_type());
      columns.run(launch, gpu::BiasGelu{columns.shape, after == After::tanh_gelu, launch(kept), launch(*bias),
                                        nullptr, launch(y)});
    } else if (!computes) {
      y = x.new_empty({x.size(0), cast.size(0)});
    } else {
      y = bias ? at::addmm(cast_weight(*bias, x.scalar_type()), x, cast.t()) : x.mm(cast.t());
      if (after == After::relu) kept = y.relu_();
    }
    context->save_for_backward({x, cast, bias.value_or(Tensor()), kept});
    context->saved_data["after"] = static_cast<int64_t>(after);
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const auto& [x, cast, bias, kept] = std::tie(saved[0], saved[1], saved[2], saved[3]);
    const auto after = static_cast<After>(context->saved_data["after"].toInt());
    Tensor dy = arriving[0].contiguous();
    Tensor dbias;
    if (after >= After::gelu) {
      const Tensor dgelu = std::exchange(dy, at::empty_like(kept));
      const ColumnGrid columns(dy, dy.size(1));
      const Tensor partials = columns.partials(dy, 1);
      Launch launch(x, "bias_gelu_backward", x.scalar_type());
      columns.run(launch, gpu::BiasGelu{columns.shape, after == After::tanh_gelu, launch(kept), launch(bias),
                                        launch(dgelu), launch(dy), launch(partials)});
      dbias = sum_partials(partials);
    } else {
      if (after == After::relu) dy = at::threshold_backward(dy, kept, 0);
      if (bias.defined()) dbias = column_sums(dy);
    }
    return {context->needs_input_grad(0) ? dy.mm(cast) : Tensor(),
            context->needs_input_grad(1) ? weight_gradient(dy, x) : Tensor(),
            dbias,
            {},
            {}};
  }
};

template <After kAfter>
Tensor product(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const bool computes = kAfter != After::nothing || !output_is_unused({x, weight, bias});
  return shaped_like(x, Product::apply(as_rows(x), weight, if_defined(bias), kAfter, computes));
}

Implementation under_autocast(Implementation one) {
  one.runs_on = [](const Target& target) { return target.gpu_kernels && target.autocast.has_value(); };
  return one;
}

struct KeptCast : torch::autograd::Function<KeptCast> {
  static Tensor forward(AutogradContext* /*context*/, const Tensor& weight, torch::ScalarType type) {
    return cast_weight(weight, type).data();
  }
  /// Autograd casts it.
  static Tensors backward(AutogradContext* /*context*/, const Tensors& arriving) { return {arriving[0], {}}; }
};

}  // namespace

Implementation gpu_linear() {
  return under_autocast(on_gpu(linear, "linear", product<After::nothing>, is_product));
}

Implementation gpu_linear_relu() {
  return as_nonsmooth(under_autocast(on_gpu(linear_relu, "linear-relu", product<After::relu>, is_product)));
}

Implementation gpu_linear_gelu() {
  return on_gpu(
      linear_gelu, "bias-gelu",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const bool& by_tanh) {
        return (by_tanh ? product<After::tanh_gelu> : product<After::gelu>)(x, weight, bias);
      },
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const bool& /*by_tanh*/) {
        return bias.defined() && is_product(x, weight, bias);
      });
}

/// All its arithmetic is the reference's, so it needs no trial.
Implementation gpu_conv2d() {
  const auto run = [](const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
                      const int64_t& padding) {
    return conv2d.reference(x, KeptCast::apply(weight, compute_type(x)), bias, stride, padding);
  };
  return under_autocast(implement(conv2d, {"kept-casts"}, nullptr, run));
}

}  // namespace bench::ops

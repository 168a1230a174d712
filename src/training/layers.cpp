#include "bench/training/layers.h"

#include "bench/data/data.h"
#include "snapshot.h"

namespace bench {
namespace {

bool all_are(const torch::ExpandingArray<2>& pair, int64_t value) {
  return pair->at(0) == value && pair->at(1) == value;
}

/// None unless it is undilated, padded with zeros, and strided and padded alike on both axes.
std::optional<std::pair<int64_t, int64_t>> stride_and_padding(const Conv2d& conv) {
  const auto& options = conv.options;
  const auto* padding = std::get_if<torch::ExpandingArray<2>>(&options.padding());
  const bool usual = padding != nullptr && all_are(*padding, (*padding)->at(0)) &&
                     all_are(options.stride(), options.stride()->at(0)) && all_are(options.dilation(), 1) &&
                     std::holds_alternative<torch::enumtype::kZeros>(options.padding_mode());
  return usual ? std::optional(std::pair(options.stride()->at(0), (*padding)->at(0))) : std::nullopt;
}

bool has_window(const MaxPool2d& pool, int64_t size, int64_t stride, int64_t padding) {
  const auto& options = pool.options;
  return all_are(options.kernel_size(), size) && all_are(options.stride(), stride) &&
         all_are(options.padding(), padding) && all_are(options.dilation(), 1) && !options.ceil_mode();
}

bool is_usual(const BatchNorm2d& norm, const Tensor& x) {
  return norm.options.affine() && norm.options.track_running_stats() && norm.options.momentum() &&
         x.dim() == 4;
}

ops::Tensors state_of(const BatchNorm2d& norm) {
  return {norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.num_batches_tracked};
}

ops::NormOptions options_of(const BatchNorm2d& norm, bool relu) {
  return {norm.is_training(), *norm.options.momentum(), norm.options.eps(), relu};
}

Tensor fused_norm(Modules modules, const BatchNorm2d& norm, const Tensor& x, const Tensor& shortcut) {
  if (!is_usual(norm, x)) return {};
  return fused(modules, norm, ops::batch_norm, x, state_of(norm), shortcut, options_of(norm, /*relu=*/true));
}

Tensor fused_conv_norm(Modules modules, const Conv2d& conv, const BatchNorm2d& norm, const Tensor& x,
                       const Tensor& shortcut, bool relu) {
  const auto usual = stride_and_padding(conv);
  if (!usual || conv.bias.defined() || !is_usual(norm, x)) return {};
  return fused(modules, conv, ops::conv_batch_norm, x, conv.weight, usual->first, usual->second,
               state_of(norm), shortcut, options_of(norm, relu));
}

}  // namespace

Tensor Conv2d::forward(const Tensor& x) {
  const auto usual = stride_and_padding(*this);
  if (!usual || x.size(-3) != options.in_channels())
    return Conv2dImpl::forward(x);  // the op would see groups
  return compute(ops::conv2d, x, weight, bias, usual->first, usual->second);
}

Linear::Linear(const Unfilled& shape) : LinearImpl(torch::nn::LinearOptions(1, 1).bias(shape.biased)) {
  options.in_features(shape.in).out_features(shape.out);
  weight.set_data(placeholder({shape.out, shape.in}, torch::kFloat));
  if (shape.biased) bias.set_data(torch::zeros({shape.out}));
}

Tensor Linear::forward(const Tensor& x) {
  if (adapted) return adapted(x);
  const ops::LinearParts own = *operands();
  if (fp8) return compute(ops::fp8_linear, x, own);
  return lora_a.defined() ? compute(ops::lora_linear, x, own) : compute(ops::linear, x, weight, own.bias);
}

Tensor BatchNorm2d::forward(const Tensor& x) {
  if (!is_usual(*this, x)) return BatchNorm2dImpl::forward(x);
  return compute(ops::batch_norm, x, state_of(*this), {}, options_of(*this, /*relu=*/false));
}

Tensor MaxPool2d::forward(const Tensor& x) {
  return has_window(*this, 3, 2, 1) ? compute(ops::max_pool_3x3, x) : MaxPool2dImpl::forward(x);
}

Tensor Flatten::forward(const Tensor& x) {
  const bool usual = x.dim() == 4 && options.start_dim() == 1 && options.end_dim() == -1;
  return usual ? compute(ops::flatten_pictures, x) : FlattenImpl::forward(x);
}

Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<ReLU>& relu,
             const Layer<MaxPool2d>& pool) {
  const auto usual = stride_and_padding(*conv);
  if (!usual || !has_window(*pool, 2, 2, 0)) return pool(relu(conv(x)));
  const Tensor y = fused({conv.get(), relu.get(), pool.get()}, *conv, ops::conv_relu_pool, x, conv->weight,
                         conv->bias, usual->first, usual->second);
  return y.defined() ? y : pool(relu(conv(x)));
}

Tensor chain(const Tensor& x, const Layer<Linear>& linear, const Layer<ReLU>& relu) {
  const auto own = linear->plain_operands();
  const Tensor y =
      own ? fused({linear.get(), relu.get()}, *linear, ops::linear_relu, x, own->weight, own->bias)
          : Tensor();
  return y.defined() ? y : relu(linear(x));
}

Tensor chain(const Tensor& x, const Layer<BatchNorm2d>& norm, const Layer<ReLU>& relu) {
  const Tensor y = fused_norm({norm.get(), relu.get()}, *norm, x, {});
  return y.defined() ? y : relu(norm(x));
}

Tensor chain(const Tensor& x, const Layer<BatchNorm2d>& norm, const Layer<Add>& add, const Tensor& shortcut,
             const Layer<ReLU>& relu) {
  const Tensor y = fused_norm({norm.get(), add.get(), relu.get()}, *norm, x, shortcut);
  return y.defined() ? y : relu(add(norm(x), shortcut));
}

Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<BatchNorm2d>& norm) {
  const Tensor y = fused_conv_norm({conv.get(), norm.get()}, *conv, *norm, x, {}, /*relu=*/false);
  return y.defined() ? y : norm(conv(x));
}

Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<BatchNorm2d>& norm,
             const Layer<ReLU>& relu) {
  const Tensor y = fused_conv_norm({conv.get(), norm.get(), relu.get()}, *conv, *norm, x, {}, /*relu=*/true);
  return y.defined() ? y : chain(conv(x), norm, relu);
}

Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<BatchNorm2d>& norm,
             const Layer<Add>& add, const Tensor& shortcut, const Layer<ReLU>& relu) {
  const Tensor y = fused_conv_norm({conv.get(), norm.get(), add.get(), relu.get()}, *conv, *norm, x, shortcut,
                                   /*relu=*/true);
  return y.defined() ? y : chain(conv(x), norm, add, shortcut, relu);
}

Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<BatchNorm2d>& norm,
             const Layer<ReLU>& relu, const Layer<MaxPool2d>& pool) {
  if (!norm->compute.offers(&ops::norm_relu_pool) || !is_usual(*norm, x) || !has_window(*pool, 3, 2, 1))
    return pool(chain(x, conv, norm, relu));
  const Tensor features = conv(x);
  if (active_watcher != nullptr && active_watcher->wants_hidden_relus()) {
    const torch::NoGradGuard no_grad;
    Snapshot before(norm->buffers());
    pool(chain(features, norm, relu));
    before.restore();
  }
  const Tensor y = fused({norm.get(), relu.get(), pool.get()}, *norm, ops::norm_relu_pool, features,
                         state_of(*norm), options_of(*norm, /*relu=*/true));
  return y.defined() ? y : pool(chain(features, norm, relu));
}

ops::Tensors end_residual(const Tensor& x, const Layer<BatchNorm2d>& norm, const Layer<Add>& add,
                          const Tensor& shortcut, const Layer<BatchNorm2d>* shortcut_norm,
                          const Layer<ReLU>& relu) {
  const auto is_alike = [&](const BatchNorm2d& other) {
    return is_usual(other, x) && other.is_training() == norm->is_training() &&
           other.options.momentum() == norm->options.momentum() && other.options.eps() == norm->options.eps();
  };
  if (is_usual(*norm, x) && (shortcut_norm == nullptr || is_alike(**shortcut_norm))) {
    ops::Tensors both =
        fused_outputs({norm.get(), add.get(), relu.get()}, *norm, ops::residual_norm, x, state_of(*norm),
                      shortcut, shortcut_norm != nullptr ? state_of(**shortcut_norm) : ops::Tensors(),
                      options_of(*norm, /*relu=*/true));
    if (!both.empty()) return both;
  }
  const Tensor y =
      chain(x, norm, add, shortcut_norm != nullptr ? (*shortcut_norm)(shortcut) : shortcut, relu);
  return {y, y};
}

}  // namespace bench

// What networks are written with: LibTorch's modules, held so that a profile can see them.
#pragma once

#include <torch/nn.h>

#include "bench/ops/ops.h"
#include "bench/training/network.h"
#include "bench/training/watch.h"

namespace bench {

using torch::Tensor;
using torch::nn::Conv2dOptions;
using AveragePool2d = torch::nn::AdaptiveAvgPool2dImpl;

// LibTorch's modules, computed as ops wherever their options are the usual ones.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): forward is not virtual in LibTorch
struct Conv2d : torch::nn::Conv2dImpl, ops::UsesOps {
  using Conv2dImpl::Conv2dImpl;
  Tensor forward(const Tensor& x);
};

struct Linear : torch::nn::LinearImpl, ops::UsesOps {
  using LinearImpl::LinearImpl;
  /// Its weight is left for NetworkFacts::deviation_of to fill, and its bias is zero.
  struct Unfilled {
    int64_t in, out;
    bool biased;
  };
  explicit Linear(const Unfilled& shape);

  Tensor forward(const Tensor& x);

  /// What a fused op needs to do this layer's work for it. None once it is `adapted`.
  std::optional<ops::LinearParts> operands() const {
    if (adapted) return std::nullopt;
    return ops::LinearParts{weight, left_bias().defined() ? Tensor() : bias, lora_a, lora_b, fp8};
  }
  /// For an op that takes neither LoRA nor fp8.
  std::optional<ops::LinearParts> plain_operands() const {
    return lora_a.defined() || fp8 ? std::nullopt : operands();
  }
  /// Its bias, if the norm after it is to add that. A GPU's kernel then sums the gradient on its way.
  Tensor left_bias() const {
    return feeds_norm && !adapted && compute.target().gpu_kernels ? bias : Tensor();
  }

  Tensor lora_a, lora_b;
  bool fp8 = false;
  bool feeds_norm = false;
  /// An adaptation sets this to compute the layer in its own way.
  std::function<Tensor(const Tensor& x)> adapted;
};

struct BatchNorm2d : torch::nn::BatchNorm2dImpl, ops::UsesOps {
  using BatchNorm2dImpl::BatchNorm2dImpl;
  Tensor forward(const Tensor& x);
};

struct MaxPool2d : torch::nn::MaxPool2dImpl, ops::UsesOps {
  using MaxPool2dImpl::MaxPool2dImpl;
  Tensor forward(const Tensor& x);
};

struct Flatten : torch::nn::FlattenImpl, ops::UsesOps {
  using FlattenImpl::FlattenImpl;
  Tensor forward(const Tensor& x);
};

struct Dropout : torch::nn::DropoutImpl, ops::UsesOps {
  using DropoutImpl::DropoutImpl;
  Tensor forward(const Tensor& x) const {
    return is_training() && options.p() > 0 ? compute(ops::drop_out, x, options.p()) : x;
  }
};

struct LayerNorm : torch::nn::LayerNormImpl, ops::UsesOps {
  LayerNorm(int64_t width, double epsilon)
      : LayerNormImpl(torch::nn::LayerNormOptions({width}).eps(epsilon)) {}
  Tensor forward(const Tensor& x) { return compute(ops::layer_norm, x, weight, bias, options.eps()); }
};

// NOLINTEND(bugprone-derived-method-shadowing-base-method)

/// In place, as in torchvision.
struct ReLU : torch::nn::Module {
  Tensor forward(const Tensor& x) { return x.relu_(); }
};

/// A residual connection's sum, in place.
struct Add : torch::nn::Module {
  Tensor forward(const Tensor& x, const Tensor& shortcut) { return x.add_(shortcut); }
};

/// A child module of `parent`, called like a function.
template <class Module>
class Layer {
 public:
  template <class... Arguments>
  Layer(torch::nn::Module& parent, const std::string& name, Arguments&&... arguments)
      : module_(
            parent.register_module(name, std::make_shared<Module>(std::forward<Arguments>(arguments)...))) {}

  template <class... More>
  Tensor operator()(const Tensor& x, const More&... more) const {
    return watched({get()}, x, [&] { return module_->forward(x, more...); });
  }

  Module* get() const { return module_.get(); }
  Module& operator*() const { return *module_; }
  Module* operator->() const { return get(); }

 private:
  std::shared_ptr<Module> module_;
};

/// Runs `modules` as one row of the profile, if `user` has an implementation of the op that they amount to.
/// Otherwise the result is undefined, and they are to run one by one, which is that op's reference.
template <class Op, class... More>
Tensor fused(Modules modules, const ops::UsesOps& user, const Op& op, const Tensor& x, const More&... more) {
  const auto run = user.compute.find(op, x, more...);
  return run != nullptr ? watched(modules, x, [&] { return run(x, more...); }) : Tensor();
}

/// The same for an op with several outputs, which gives none in that case.
template <class Op, class... More>
ops::Tensors fused_outputs(Modules modules, const ops::UsesOps& user, const Op& op, const Tensor& x,
                           const More&... more) {
  ops::Tensors outputs;
  if (const auto run = user.compute.find(op, x, more...))
    watched(modules, x, [&] { return (outputs = run(x, more...))[0]; });
  return outputs;
}

/// What an adaptation sees of a Stack.
struct Blocks : torch::nn::Module {
  /// Runs one block on inputs that it holds, as often as it is called.
  using Call = std::function<ops::Tensors()>;
  /// An adaptation sets this to run each block in its own way.
  std::function<ops::Tensors(const Module& block, const Call& call)> around_block;
};

/// Child modules that run in turn, named by their numbers after `prefix`. Beside x, a block may take a
/// pointer to a residual stream, which it replaces, and then constants.
template <class Block>
struct Stack : Blocks {
  /// Each is made from its number and the arguments.
  template <class... Arguments>
  Stack(const std::string& prefix, int64_t count, const Arguments&... arguments) {
    for (int64_t index = 0; index < count; ++index)
      layers.emplace_back(*this, prefix + std::to_string(index), index, arguments...);
  }

  template <class... More>
  Tensor forward(Tensor x, const More&... more) const {
    for (const auto& layer : layers)
      x = watched({layer.get()}, x,
                  [&] { return around_block ? adapted(*layer, x, more...) : layer->forward(x, more...); });
    return x;
  }

  std::vector<Layer<Block>> layers;

 private:
  Tensor adapted(Block& block, const Tensor& x) const {
    return around_block(block, [&block, x] { return ops::Tensors{block.forward(x)}; })[0];
  }
  template <class... More>
  Tensor adapted(Block& block, const Tensor& x, Tensor* stream, const More&... more) const {
    const ops::Tensors outputs = around_block(block, [&block, x, before = *stream, more...] {
      Tensor after = before;
      const Tensor y = block.forward(x, &after, more...);
      return ops::Tensors{y, after};
    });
    *stream = outputs[1];
    return outputs[0];
  }
};

// chain() applies layers in turn. These are the runs of layers that the tuned engine may fuse.
Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<ReLU>& relu,
             const Layer<MaxPool2d>& pool);
Tensor chain(const Tensor& x, const Layer<Linear>& linear, const Layer<ReLU>& relu);
Tensor chain(const Tensor& x, const Layer<BatchNorm2d>& norm, const Layer<ReLU>& relu);
Tensor chain(const Tensor& x, const Layer<BatchNorm2d>& norm, const Layer<Add>& add, const Tensor& shortcut,
             const Layer<ReLU>& relu);
// The same after a convolution, which can sum BatchNorm's moments on its way.
Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<BatchNorm2d>& norm);
Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<BatchNorm2d>& norm,
             const Layer<ReLU>& relu);
Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<BatchNorm2d>& norm,
             const Layer<Add>& add, const Tensor& shortcut, const Layer<ReLU>& relu);
Tensor chain(const Tensor& x, const Layer<Conv2d>& conv, const Layer<BatchNorm2d>& norm,
             const Layer<ReLU>& relu, const Layer<MaxPool2d>& pool);

/// As ops::residual_norm, by that op if the tuned engine has it. `shortcut_norm` may be null.
ops::Tensors end_residual(const Tensor& x, const Layer<BatchNorm2d>& norm, const Layer<Add>& add,
                          const Tensor& shortcut, const Layer<BatchNorm2d>* shortcut_norm,
                          const Layer<ReLU>& relu);

}  // namespace bench

// Convolutions, BatchNorm and pools.
#include "matcher.h"

namespace bench::exported {
namespace {

/// Of a max-pool, whose stride is its size unless it is given.
bool has_window(const Node& pool, int64_t size, int64_t stride, int64_t padding) {
  const c10::IValue& strides = pool.input("stride")->constant;
  return uniform(pool.input("kernel_size")) == size && uniform(pool.input("padding")) == padding &&
         uniform(pool.input("dilation")) == 1 && equals(pool.input("ceil_mode"), 0) && strides.isIntList() &&
         (strides.toListRef().empty() ? size : uniform(pool.input("stride"))) == stride;
}

class PictureMatcher : public Matcher {
 public:
  using Matcher::Matcher;

 private:
  void match(const Node* node) override {
    if (node->name == "conv2d") match_convolution(node);
    if (node->name == "max_pool2d") match_max_pool(node);
    if (node->name == "adaptive_avg_pool2d") match_average(node);
    if (node->name == "batch_norm") match_batch_norm(node);
  }

  /// Its stride and padding, if it is a convolution that the ops cover.
  std::optional<std::pair<int64_t, int64_t>> steps_of(const Node* conv) const {
    if (conv == nullptr || conv->name != "conv2d") return std::nullopt;
    const auto stride = uniform(conv->input("stride"));
    const auto padding = uniform(conv->input("padding"));
    const bool usual = has_weights(conv, 4) && rank(conv->inputs[0]) == 4 && stride && padding &&
                       uniform(conv->input("dilation")) == 1;
    return usual ? std::optional(std::pair(*stride, *padding)) : std::nullopt;
  }

  void match_convolution(const Node* conv) {
    const auto steps = steps_of(conv);
    if (!steps) return;
    const auto attempt = [=](const Node* last, const auto* op) {
      return [=](const FusedCall& call) {
        const Frame& frame = call.frame;
        return run_for(last, call, *op, frame.tensor_of(conv->inputs[0]), frame.tensor_of(conv->inputs[1]),
                       frame.tensor_of(conv->inputs[2]), steps->first, steps->second);
      };
    };
    // A GPU leaves the weight's gradient in 16 bits, to which autograd would add another operator's.
    const bool is_shared = std::ranges::any_of(flow_.users(conv->inputs[1].slot), [&](size_t user) {
      return program_.nodes[user].name != conv->name;
    });
    add({conv}, [=](const FusedCall& call) {
      return !(is_shared && call.compute.target().gpu_kernels) && attempt(conv, &ops::conv2d)(call);
    });
    const Node* relu = after(conv, "relu");
    const Node* pool = after(relu, "max_pool2d");
    // The op keeps its result for the backward pass.
    if (pool != nullptr && !flow_.is_changed(result_of(*pool)) && has_window(*pool, 2, 2, 0))
      add({conv, relu, pool}, attempt(pool, &ops::conv_relu_pool));
  }

  void match_max_pool(const Node* pool) {
    if (!gives_one(*pool) || !has_window(*pool, 3, 2, 1)) return;
    add({pool}, [=](const FusedCall& call) {
      return run_for(pool, call, ops::max_pool_3x3, call.frame.tensor_of(pool->inputs[0]));
    });
  }

  /// A mean's gradient is written out for every pixel, and a sum's is a view. Where a squeeze-and-excitation
  /// block adds that to another, it saves a pass.
  void match_average(const Node* pool) {
    if (!gives_one(*pool) || rank(pool->inputs[0]) != 4 || uniform(pool->input("output_size")) != 1 ||
        flow_.users(pool->inputs[0].slot).size() < 2)
      return;
    add({pool}, [=](const FusedCall& call) {
      const Tensor x = call.frame.tensor_of(pool->inputs[0]);
      if (!call.compute.target().host_kernels || x.scalar_type() != torch::kFloat || x.numel() == 0)
        return false;
      call.begin();
      call.frame.values[result_of(*pool)] = x.sum({2, 3}, /*keepdim=*/true) / (x.size(2) * x.size(3));
      return true;
    });
  }

  /// The node before a training BatchNorm2d, which counts its batch. Null if there is none.
  const Node* counter_of(const Node* norm) const {
    if (norm == program_.nodes.data()) return nullptr;
    const Node* count = norm - 1;
    const bool counts = count->name == "add_" && gives_one(*count) && is_weight(&count->inputs[0]) &&
                        wrapped_number(count->inputs[1]) == 1.0 && flow_.users(result_of(*count)).empty();
    return counts ? count : nullptr;
  }

  void match_batch_norm(const Node* norm) {
    const bool trains = norm->input("training")->kind == Argument::Kind::training;
    if ((trains ? counter_of(norm) == nullptr : !equals(norm->input("training"), 0)) ||
        !has_weights(norm, 1) || rank(norm->inputs[0]) != 4 ||
        !std::all_of(&norm->inputs[1], &norm->inputs[5],
                     [&](const Argument& one) { return is_weight(&one); }) ||
        !norm->input("momentum")->constant.isDouble() || !norm->input("eps")->constant.isDouble())
      return;
    const Node* count = trains ? counter_of(norm) : nullptr;
    add_batch_norm(count, {norm}, nullptr, std::nullopt);
    for (const auto& [name, kind] : {std::pair("relu", ops::Rectifier::relu),
                                     {"relu6", ops::Rectifier::relu6},
                                     {"hardtanh", ops::Rectifier::relu6},
                                     {"silu", ops::Rectifier::silu},
                                     {"hardswish", ops::Rectifier::hardswish}}) {
      const Node* next = after(norm, name);
      if (next != nullptr && (next->input("min_val") == nullptr ||
                              (equals(next->input("min_val"), 0) && equals(next->input("max_val"), 6))))
        add_batch_norm(count, {norm, next}, nullptr, kind);
    }
    const Node* sum = after(norm, "add");
    const Argument* shortcut = partner(norm, sum);
    if (shortcut == nullptr) return;
    add_batch_norm(count, {norm, sum}, shortcut, std::nullopt);
    if (const Node* relu = after(sum, "relu"))
      add_batch_norm(count, {norm, sum, relu}, shortcut, ops::Rectifier::relu);
  }

  /// `nodes` start with the norm. They are added alone, and with a convolution that feeds only them.
  void add_batch_norm(const Node* count, Nodes nodes, const Argument* shortcut,
                      std::optional<ops::Rectifier> rectifier) {
    const Node* norm = nodes.front();
    const Node* last = nodes.back();
    const auto attempt = [=](const FusedCall& call, const auto& op, const auto&... inputs) {
      const Frame& frame = call.frame;
      ops::Tensors state;
      for (const Argument& one : std::span(norm->inputs).subspan(1, 4)) state.push_back(frame.tensor_of(one));
      state.push_back(count != nullptr ? frame.tensor_of(count->inputs[0]) : Tensor());
      const ops::NormOptions options{frame.training && count != nullptr,
                                     norm->input("momentum")->constant.toDouble(),
                                     norm->input("eps")->constant.toDouble(), rectifier.has_value(),
                                     rectifier.value_or(ops::Rectifier::relu)};
      // A GPU's kernel takes a count, no activation but ReLU, and a shortcut only with that.
      if (call.compute.target().gpu_kernels &&
          (count == nullptr || options.rectifier != ops::Rectifier::relu ||
           (shortcut != nullptr && !rectifier)))
        return false;
      return run_for(last, call, op, inputs..., state,
                     shortcut != nullptr ? frame.tensor_of(*shortcut) : Tensor(), options);
    };
    if (count != nullptr) nodes.push_back(count);
    add(nodes, [=](const FusedCall& call) {
      return attempt(call, ops::batch_norm, call.frame.tensor_of(norm->inputs[0]));
    });
    const Node* conv = flow_.maker(norm->inputs[0].slot);
    const auto steps = steps_of(conv);
    if (!steps || after(conv, "batch_norm") != norm || rank(conv->inputs[2]) >= 0) return;
    nodes.push_back(conv);
    add(nodes, [=](const FusedCall& call) {
      return attempt(call, ops::conv_batch_norm, call.frame.tensor_of(conv->inputs[0]),
                     call.frame.tensor_of(conv->inputs[1]), steps->first, steps->second);
    });
  }
};

}  // namespace

void match_pictures(const Program& program, const Flow& flow, std::vector<Fusion>& fusions) {
  PictureMatcher(program, flow, fusions).match_all();
}

}  // namespace bench::exported

#include "backends/cpu/kernels/transformer.h"

#include "glue.h"

namespace bench::ops {
namespace {

kernels::Heads heads_of(const Tensor& x) { return {floats(x), x.stride(0), x.stride(1), x.stride(2)}; }

/// In float32, with each token's values side by side.
Tensor as_heads(const Tensor& x) { return x.stride(3) == 1 && x.stride(2) != 1 ? widened(x) : dense(x); }

/// Shaped like x, and laid out as a projection reads and writes them.
Tensor empty_heads(const Tensor& x, int64_t heads) {
  const int64_t size = x.size(3);
  return at::empty_strided({x.size(0), heads, x.size(2), size},
                           {x.size(2) * heads * size, size, heads * size, 1});
}

struct BlockedAttention : torch::autograd::Function<BlockedAttention> {
  static kernels::AttentionShape describe(const Tensor& queries, const Tensor& keys, const Tensor& mask,
                                          bool causal, kernels::ProductType precision,
                                          const kernels::Dropout& dropped) {
    return {queries.size(0), queries.size(1),
            queries.size(2), queries.size(3),
            keys.size(1),    keys.size(2),
            causal,          precision,
            dropped,         mask.defined() ? heads_of(mask) : kernels::Heads()};
  }

  static Tensor forward(AutogradContext* context, const Tensor& queries, const Tensor& keys,
                        const Tensor& values, const std::optional<Tensor>& added, bool causal, double rate) {
    const Tensor mask = added.value_or(Tensor());
    Tensor y = empty_heads(queries, queries.size(1));
    const Tensor softmax = at::empty({queries.size(0), queries.size(1), queries.size(2), 2});
    BENCH_TRACED("attention_forward");
    kernels::attention_forward(
        torch_pool(), describe(queries, keys, mask, causal, product_precision(), draw_dropout(context, rate)),
        {heads_of(queries), heads_of(keys), heads_of(values)}, heads_of(y), floats(softmax));
    context->save_for_backward({queries, keys, values, y, softmax, mask});
    context->saved_data["causal"] = causal;
    keep_precision(context);
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = saved_tensors(context);
    const kernels::AttentionShape shape =
        describe(saved[0], saved[1], saved[5], context->saved_data["causal"].toBool(),
                 kept_precision(context), kept_dropout(context));
    const Tensor dqueries = empty_heads(saved[0], shape.heads);
    const Tensor dkeys = empty_heads(saved[1], shape.heads);
    const Tensor dvalues = empty_heads(saved[2], shape.heads);
    const Tensor dmask =
        saved[5].defined() && saved[5].requires_grad() ? at::empty(saved[5].sizes()) : Tensor();
    BENCH_TRACED("attention_backward");
    kernels::attention_backward(torch_pool(), shape,
                                {heads_of(saved[0]), heads_of(saved[1]), heads_of(saved[2])},
                                heads_of(saved[3]), floats(saved[4]), heads_of(as_heads(gradients[0])),
                                {heads_of(dqueries), heads_of(dkeys), heads_of(dvalues)}, floats(dmask));
    const auto shared = [&](const Tensor& each) {
      if (shape.key_heads == shape.heads) return each;
      return each.transpose(1, 2).unflatten(2, {shape.key_heads, -1}).sum(3).transpose(1, 2);
    };
    return {dqueries, shared(dkeys), shared(dvalues), dmask, {}, {}};
  }
};

bool attention_fits(const Tensor& queries, const Tensor& keys, const Tensor& values, const bool& /*causal*/,
                    const double& rate) {
  return is_dropout_rate(rate) && is_factor(queries) && is_factor(keys) && is_factor(values) &&
         queries.dim() == 4 && keys.dim() == 4 && keys.sizes() == values.sizes() &&
         keys.size(0) == queries.size(0) && keys.size(3) == queries.size(3) &&
         queries.size(1) % keys.size(1) == 0 && !is_for_amx(queries.numel() * keys.size(2));
}

struct Rotation : torch::autograd::Function<Rotation> {
  static Tensor turned(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool backward) {
    Tensor y = empty_heads(x, x.size(1));
    BENCH_TRACED("rope");
    kernels::rope(torch_pool(), {x.size(0), x.size(1), x.size(2), x.size(3), backward}, heads_of(x),
                  floats(cosines), floats(sines), heads_of(y));
    return y;
  }
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& cosines,
                        const Tensor& sines) {
    context->save_for_backward({cosines, sines});
    return turned(x, cosines, sines, /*backward=*/false);
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = saved_tensors(context);
    return {turned(as_heads(gradients[0]), saved[0], saved[1], /*backward=*/true), {}, {}};
  }
};

bool rotation_fits(const Tensor& x, const Tensor& cosines, const Tensor& sines) {
  return is_float32(x) && x.dim() == 4 && x.size(3) % 2 == 0 && is_weight(cosines, x.sizes().slice(2)) &&
         is_weight(sines, x.sizes().slice(2)) && !will_differentiate({cosines, sines});
}

/// Gives the norm, and the sum if there is a branch.
struct SumAndNorm : torch::autograd::Function<SumAndNorm> {
  static kernels::RowNorm describe(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                   double epsilon) {
    return {x.numel() / weight.numel(), weight.numel(), floats(weight), floats(bias),
            static_cast<float>(epsilon)};
  }

  static Tensors forward(AutogradContext* context, const Tensor& x, const std::optional<Tensor>& branch,
                         const Tensor& weight, const std::optional<Tensor>& bias, double epsilon) {
    const kernels::RowNorm norm = describe(x, weight, bias.value_or(Tensor()), epsilon);
    const Tensor sum = branch ? at::empty_like(x) : Tensor();
    const Tensor y = at::empty_like(x);
    const Tensor moments = at::empty({norm.rows, 2});
    BENCH_TRACED("row_norm_forward");
    kernels::row_norm_forward(torch_pool(), norm, floats(x), floats(branch), floats(sum), floats(y),
                              floats(moments));
    context->save_for_backward({branch ? sum : x, weight, bias.value_or(Tensor()), moments});
    context->set_materialize_grads(false);
    return branch ? Tensors{y, sum} : Tensors{y};
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const bool has_branch = arriving.size() > 1;
    const Tensor dy = arriving[0].defined() ? dense(arriving[0]) : at::zeros_like(saved[0]);
    const Tensor dsum = has_branch && arriving[1].defined() ? dense(arriving[1]) : Tensor();
    const Tensor dx = at::empty_like(saved[0]);
    const Tensor dweight = at::empty_like(saved[1]);
    const Tensor dbias = gradient_for_input(saved[2]);
    BENCH_TRACED("row_norm_backward");
    kernels::row_norm_backward(torch_pool(), describe(saved[0], saved[1], saved[2], 0), floats(saved[0]),
                               floats(saved[3]), floats(dy), floats(dsum), floats(dx), floats(dweight),
                               floats(dbias));
    return {dx, has_branch ? dx : Tensor(), dweight, dbias, {}};
  }
};

Tensors sum_and_norm(const Tensor& x, const Tensor& branch, const Tensor& weight, const Tensor& bias,
                     const double& epsilon) {
  const Tensors results = SumAndNorm::apply(dense(x), if_defined(branch.defined() ? dense(branch) : branch),
                                            weight, if_defined(bias), epsilon);
  return {branch.defined() ? results[1] : x, results[0]};
}

bool sum_and_norm_fits(const Tensor& x, const Tensor& branch, const Tensor& weight, const Tensor& bias,
                       const double& /*epsilon*/) {
  return is_float32(x) && x.dim() > 0 && is_weight(weight, {x.size(-1)}) &&
         (!bias.defined() || is_weight(bias, {x.size(-1)})) &&
         (!branch.defined() || (is_float32(branch) && branch.sizes() == x.sizes()));
}

}  // namespace

Implementation cpu_attention() {
  return on_cpu(
      attention, {kBlockedAttention},
      [](const Tensor& queries, const Tensor& keys, const Tensor& values, const bool& causal,
         const double& rate) {
        return BlockedAttention::apply(as_heads(queries), as_heads(keys), as_heads(values),
                                       std::optional<Tensor>(), causal, rate);
      },
      attention_fits);
}

Implementation cpu_masked_attention() {
  static constexpr auto scores_of = [](const Tensor& queries, const Tensor& keys) {
    return std::array{queries.size(0), queries.size(1), queries.size(2), keys.size(2)};
  };
  return on_cpu(
      masked_attention, {kBlockedAttention},
      [](const Tensor& queries, const Tensor& keys, const Tensor& values, const Tensor& mask,
         const double& rate) {
        const Tensor added =
            (mask.stride(-1) == 1 ? widened(mask) : dense(mask)).expand(scores_of(queries, keys));
        return BlockedAttention::apply(as_heads(queries), as_heads(keys), as_heads(values),
                                       std::optional(added),
                                       /*causal=*/false, rate);
      },
      [](const Tensor& queries, const Tensor& keys, const Tensor& values, const Tensor& mask,
         const double& rate) {
        return attention_fits(queries, keys, values, /*causal=*/false, rate) && is_factor(mask) &&
               mask.dim() >= 2 && mask.size(-1) == keys.size(2) &&
               at::is_expandable_to(mask.sizes(), scores_of(queries, keys));
      });
}

Implementation cpu_rope() {
  return on_cpu(
      rope, {"rope"},
      [](const Tensor& x, const Tensor& cosines, const Tensor& sines) {
        return Rotation::apply(as_heads(x), cosines, sines);
      },
      rotation_fits);
}

Implementation cpu_add_norm() {
  return on_cpu(
      add_norm, {"add-norm"},
      [](const Tensor& x, const Tensor& branch, const Tensor& /*branch_bias*/, const auto&... norm) {
        return sum_and_norm(x, branch, norm...);
      },
      [](const Tensor& x, const Tensor& branch, const Tensor& branch_bias, const auto&... norm) {
        return !branch_bias.defined() && sum_and_norm_fits(x, branch, norm...);
      });
}

Implementation cpu_layer_norm() {
  return on_cpu(
      layer_norm, {"add-norm"},
      [](const Tensor& x, const auto&... rest) { return sum_and_norm(x, {}, rest...)[1]; },
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const double& epsilon) {
        return bias.defined() && sum_and_norm_fits(x, {}, weight, bias, epsilon);
      });
}

}  // namespace bench::ops

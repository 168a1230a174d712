#include "backends/cpu/kernels/sequence.h"

#include "linear.h"

namespace bench::ops {
namespace {

/// One layer over all steps. The input's part of the gates is one large product ahead of the recurrence.
struct LstmLayer : torch::autograd::Function<LstmLayer> {
  static Tensors forward(AutogradContext* context, const Tensor& x, const Tensor& input_weight,
                         const Tensor& hidden_weight, const Tensor& bias, const Tensor& first_hidden,
                         const Tensor& first_cell) {
    const kernels::LstmShape shape{x.size(0), x.size(1), hidden_weight.size(1), product_precision()};
    const Tensor gates = at::empty({shape.steps * shape.batch, 4 * shape.hidden});
    const Tensor hidden = at::empty({shape.steps + 1, shape.batch, shape.hidden});
    const Tensor cells = at::empty_like(hidden);
    hidden[0].copy_(first_hidden);
    cells[0].copy_(first_cell);
    BENCH_TRACED("lstm_forward");
    kernels::linear_forward(torch_pool(), layer_of(x, input_weight, shape.precision), floats(x),
                            floats(input_weight), floats(bias), floats(gates));
    kernels::lstm_forward(torch_pool(), shape, floats(hidden_weight), floats(gates), floats(hidden),
                          floats(cells));
    context->save_for_backward({x, input_weight, hidden_weight, gates, hidden, cells});
    keep_precision(context);
    const Tensor last_cell = cells[shape.steps].clone();
    context->mark_non_differentiable({last_cell});
    return {hidden.slice(0, 1).clone(), last_cell};
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = saved_tensors(context);
    const Tensor& x = saved[0];
    const Tensor dx = gradient_for_input(x);
    const Tensor dinput_weight = at::empty_like(saved[1]);
    const Tensor dhidden_weight = at::empty_like(saved[2]);
    const Tensor dgates = at::empty_like(saved[3]);
    const Tensor dbias = at::empty({dgates.size(1)});
    BENCH_TRACED("lstm_backward");
    kernels::lstm_backward(torch_pool(), {x.size(0), x.size(1), saved[2].size(1), kept_precision(context)},
                           floats(saved[2]), floats(saved[3]), floats(saved[4]), floats(saved[5]),
                           floats(gradients[0].contiguous()), floats(dgates), floats(dhidden_weight));
    kernels::linear_backward(torch_pool(), layer_of(x, saved[1], kept_precision(context)), floats(x),
                             floats(saved[1]), nullptr, floats(dgates), floats(dx), floats(dinput_weight),
                             floats(dbias));
    return {dx, dinput_weight, dhidden_weight, dbias, {}, {}};
  }
};

Tensors stacked_lstm(const Tensor& x, const Tensors& state, const Tensors& weights, const double& rate,
                     const bool& training) {
  Tensor y = dense(x);
  Tensors last_hidden;
  Tensors last_cell;
  for (int64_t layer = 0; layer < std::ssize(weights) / 4; ++layer) {
    if (layer > 0 && training && rate > 0) y = drop_values(y, rate);
    const Tensor* own = &weights[4 * layer];
    const Tensors results =
        LstmLayer::apply(y, own[0], own[1], own[2] + own[3], state[0][layer], state[1][layer]);
    y = results[0];
    last_hidden.push_back(y.detach()[-1]);
    last_cell.push_back(results[1]);
  }
  return {y, at::stack(last_hidden), at::stack(last_cell)};
}

}  // namespace

Implementation cpu_lstm() {
  return on_cpu(lstm, {"fused-lstm"}, stacked_lstm,
                [](const Tensor& x, const Tensors&, const Tensors& weights, const double& rate, const bool&) {
                  return is_factor(x) && is_dropout_rate(rate) && std::ranges::all_of(weights, is_float32);
                });
}

}  // namespace bench::ops

// cuDNN has no LSTM in bf16 under autocast. Here a step is one product and one kernel in each direction.
#include "products.h"

namespace bench::ops {
namespace {

/// The weights are those of the input and of the hidden state, and then their biases.
struct Recurrence : torch::autograd::Function<Recurrence> {
  static void run_cell(const char* name, const Tensor& gates, torch::TensorList weights,
                       const Tensor& cell_before, const Tensor& cell, const Tensor& hidden) {
    const auto size = [](const Tensor& matrix, int64_t dimension) {
      return static_cast<int>(matrix.size(dimension));
    };
    Launch launch(gates, name, gates.scalar_type());
    launch.run_each(cell.numel(), gpu::LstmCell{size(cell, 0), size(cell, 1), size(gates, 1), size(hidden, 1),
                                                launch(gates), launch(weights[2]), launch(weights[3]),
                                                launch(cell_before), launch(cell), launch(hidden)});
  }

  static Tensors forward(AutogradContext* context, const Tensor& x, at::TensorList weights,
                         const Tensor& first_hidden, const Tensor& first_cell) {
    const torch::ScalarType type = compute_type(x);
    const int64_t steps = x.size(0);
    const int64_t samples = x.size(1);
    const int64_t units = weights[1].size(1);
    const Tensor input_weight = aligned_weights(weights[0], type);
    const Tensor hidden_weight = aligned_weights(weights[1], type);
    const Tensor inputs = padded(x.flatten(0, 1), {steps * samples, input_weight.size(1)}, type);
    const Tensor gates = inputs.mm(input_weight.t()).view({steps, samples, -1});
    const Tensor hidden = gates.new_zeros({steps + 1, samples, hidden_weight.size(1)});
    const Tensor cells = float_buffer(x, {steps + 1, samples, units});
    hidden[0].narrow(1, 0, units).copy_(first_hidden);
    cells[0].copy_(first_cell);
    for (int64_t step = 0; step < steps; ++step) {
      run_cell("lstm_cell_forward", gates[step].addmm_(hidden[step], hidden_weight.t()), weights, cells[step],
               cells[step + 1], hidden[step + 1]);
    }
    context->save_for_backward({inputs, input_weight, hidden_weight, gates, hidden, cells});
    context->saved_data["weights"] = weights;
    const Tensor last_cell = cells[steps].data();
    context->mark_non_differentiable({last_cell});
    context->set_materialize_grads(false);
    return {hidden.slice(0, 1).narrow(2, 0, units).clone(torch::MemoryFormat::Contiguous), last_cell};
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const auto& [inputs, input_weight, hidden_weight, gates, hidden, cells] =
        std::tie(saved[0], saved[1], saved[2], saved[3], saved[4], saved[5]);
    const Tensors weights = context->saved_data["weights"].toTensorVector();
    const int64_t steps = gates.size(0);
    const Tensor before = hidden.narrow(0, 0, steps);
    const Tensor dhidden = at::zeros_like(before);
    dhidden.narrow(2, 0, cells.size(2)).copy_(arriving[0]);
    const Tensor dcell = at::zeros_like(cells[0]);
    for (int64_t step = steps - 1; step >= 0; --step) {
      if (step + 1 < steps) dhidden[step].addmm_(gates[step + 1], hidden_weight);
      run_cell("lstm_cell_backward", gates[step], weights, cells[step], dcell, dhidden[step]);
    }
    const Tensor dgates = gates.flatten(0, 1);
    Tensors gradients(1);
    if (context->needs_input_grad(0))
      gradients[0] = dgates.mm(input_weight).narrow(1, 0, weights[0].size(1)).unflatten(0, {steps, -1});
    append(gradients, weight_gradients(weights[0], dgates, inputs));
    append(gradients, weight_gradients(weights[1], dgates, before.flatten(0, 1)));
    append(gradients, column_sums({weights[2]}, dgates));
    append(gradients, column_sums({weights[3]}, dgates));
    gradients.resize(gradients.size() + 2);
    return gradients;
  }
};

}  // namespace

Implementation gpu_lstm_layer() {
  return only_in_bf16(on_gpu(
      lstm_layer, "fused-lstm",
      [](const Tensor& x, const Tensors& state, const Tensors& weights) {
        const Tensors outputs = Recurrence::apply(x, at::TensorList(weights), state[0], state[1]);
        return Tensors{outputs[0], outputs[0].detach()[-1], outputs[1]};
      },
      [](const Tensor& x, const Tensors& /*state*/, const Tensors& weights) {
        return is_real(x) && compute_type(x) == torch::kBFloat16 &&
               std::ranges::all_of(weights, [](const Tensor& one) {
                 return is_weight(one, one.sizes()) && one.requires_grad();
               });
      }));
}

}  // namespace bench::ops

#include "gradients.h"

namespace bench::ops {
namespace {

/// Each launch leaves a row for each chunk of its own rows, until one chunk has them all.
void add_rows(const Tensor& table, Tensor rows, Tensor tokens, int64_t padding) {
  // Only equal tokens must come together, and a sort takes a pass for each byte.
  const torch::ScalarType key = table.size(0) <= 1 << 16 ? torch::kShort : torch::kInt;
  Tensor order = std::get<1>(tokens.to(key).sort(/*stable=*/true, 0, /*descending=*/false));
  while (rows.defined()) {
    const gpu::Matrix shape{rows.size(0), rows.size(1)};
    const int64_t chunks = parts_of(shape.rows, gpu::kChunkRows);
    const Tensor rest = chunks > 1 ? float_buffer(rows, {chunks, shape.columns}) : Tensor();
    const Tensor rest_tokens = chunks > 1 ? tokens.new_empty({chunks}) : Tensor();
    Launch launch(table, "add_rows", table.scalar_type());
    launch.run_each(chunks * parts_of(shape.columns, gpu::kPack),
                    gpu::AddRows{shape, launch(rows, 3), launch(order), launch(tokens), padding,
                                 launch(table, 0), launch(rest), launch(rest_tokens)});
    std::tie(rows, tokens, order) = std::tuple(rest, rest_tokens, Tensor());
  }
}

/// A tied table has its gradient from the output layer by now, and only the rows that were used are added to.
struct Lookup : torch::autograd::Function<Lookup> {
  static Tensor forward(AutogradContext* context, const Tensor& tokens, const Tensor& table,
                        int64_t padding) {
    context->save_for_backward({tokens});
    context->saved_data = {{"table", table}, {"padding", padding}};
    return embedding.reference(tokens, table, padding).data();
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensor tokens = saved_tensors(context)[0];
    const Tensor table = context->saved_data["table"].toTensor();
    const Tensor held = held_gradient(table, table.size(0));
    const Tensor sum = held.defined() ? held : at::zeros_like(table);
    add_rows(sum, arriving[0].contiguous().view({-1, table.size(1)}), tokens.contiguous().flatten(),
             context->saved_data["padding"].toInt());
    return {{}, hand_over(table, held.defined() ? Tensor() : sum)[0], {}};
  }
};

}  // namespace

Implementation gpu_embedding() {
  return on_gpu(
      embedding, "embedding",
      [](const Tensor& tokens, const Tensor& table, const int64_t& padding) {
        return Lookup::apply(tokens, table, padding);
      },
      [](const Tensor& tokens, const Tensor& table, const int64_t& padding) {
        return tokens.scalar_type() == torch::kLong && tokens.numel() > 0 && is_real(table) &&
               table.dim() == 2 && table.is_contiguous() && padding >= -1;
      });
}

}  // namespace bench::ops

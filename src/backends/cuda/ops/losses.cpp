#include <bit>

#include "products.h"

namespace bench::ops {
namespace {

/// Turns `logits` into their gradient, or writes that elsewhere or nowhere.
void cross_entropy_rows(const Tensor& logits, int64_t classes, const Tensor& targets, const Tensor& losses,
                        const Tensor& gradient, double scale) {
  constexpr int64_t kMostWarps = 16;
  const int64_t warps = std::min(kMostWarps, parts_of(classes, 4 * gpu::kPack * gpu::kWarp));
  Launch launch(logits, "cross_entropy", logits.scalar_type());
  launch.run({logits.size(0), 1}, {warps * gpu::kWarp, 1}, 2 * warps,
             gpu::CrossEntropy{classes, logits.size(1), static_cast<float>(scale), launch(logits),
                               launch(targets), launch(losses), launch(gradient)});
}

/// The gradients are made before the loss's scale is known, and unlikely words' would vanish in fp16.
double headroom(torch::ScalarType type) { return type == torch::kHalf ? 256 : 1; }

/// With a dimension the scale stays float32. Without, it would be rounded to the gradient's type.
Tensor scaled_by(const Tensor& gradient, const Tensor& scale) {
  Tensor scaled = at::empty_like(gradient);
  return at::mul_out(scaled, gradient, scale.view({1}));
}

/// The forward pass works out the gradients too, a chunk of rows at a time, and the backward pass scales
/// them. The last chunk's product for the weight waits for that scale, so with one chunk the weight's
/// gradient is written once. In fp16 it does not, since the scale could take x out of range.
struct LossOfProduct : torch::autograd::Function<LossOfProduct> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const Tensor& targets, bool trains) {
    const Autocast as_given(x.device().type(), std::nullopt);
    const Tensor cast = padded_weights(weight, x.scalar_type());
    const int64_t rows = x.size(0);
    const int64_t most_rows =
        std::max<int64_t>(1, limits_of(x).scratch_bytes / (cast.size(0) * x.element_size()));
    const int64_t even_rows = parts_of(rows, parts_of(rows, most_rows));
    const int64_t chunk =
        even_rows > 1024 ? parts_of(even_rows, 256) * 256 : even_rows;  // whole tiles for cuBLAS
    // With this in the gradients, a mean over the rows scales them by a power of two, which rounds nothing.
    const double factor = headroom(x.scalar_type()) *
                          static_cast<double>(std::bit_floor(static_cast<uint64_t>(rows))) /
                          static_cast<double>(rows);
    const Tensor losses = float_buffer(x, {rows});
    // Once, since the allocator could cut something that lasts from a chunk's memory, and then need as much
    // again.
    const Tensor scratch = x.new_empty({std::min(chunk, rows), cast.size(0)});
    const Tensor dx = trains ? x.new_empty(x.sizes()) : Tensor();
    Tensor earlier;
    Tensors last(2);
    for (int64_t first = 0; first < rows; first += chunk) {
      const auto own = [&](const Tensor& all) { return all.slice(0, first, first + chunk); };
      Tensor logits = scratch.narrow(0, 0, own(x).size(0));
      at::mm_out(logits, own(x), cast.t());
      cross_entropy_rows(logits, weight.size(0), own(targets), own(losses), trains ? logits : Tensor(),
                         factor);
      if (!trains) continue;
      Tensor own_dx = own(dx);
      at::mm_out(own_dx, logits, cast);
      if (!weight.requires_grad()) continue;
      if (first + chunk >= rows && x.scalar_type() != torch::kHalf) {
        last = {logits, own(x)};
      } else {
        earlier = weight_product(logits, own(x), torch::kFloat, earlier);
      }
    }
    context->saved_data = {{"weight", weight}, {"factor", factor}};
    if (trains) context->save_for_backward({dx, earlier, last[0], last[1]});
    return losses.sum();
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const auto& [earlier, dlogits, x] = std::tie(saved[1], saved[2], saved[3]);
    const Tensor weight = context->saved_data["weight"].toTensor();
    const Tensor scale = arriving[0] / context->saved_data["factor"].toDouble();
    const Tensor dx = scaled_by(saved[0], scale);
    if (!earlier.defined() && !dlogits.defined()) return {dx, {}, {}, {}};
    const Tensor held = held_gradient(weight, earlier.defined() ? earlier.size(0) : dlogits.size(1));
    Tensor sum = held;
    if (earlier.defined()) sum = held.defined() ? held.addcmul_(earlier, scale) : earlier.mul_(scale);
    if (dlogits.defined()) sum = weight_product(dlogits, scaled_by(x, scale), weight.scalar_type(), sum);
    return {dx, hand_over(weight, held.defined() ? Tensor() : sum)[0], {}, {}};
  }
};

struct Loss : torch::autograd::Function<Loss> {
  static Tensor forward(AutogradContext* context, const Tensor& logits, const Tensor& targets, bool trains) {
    const Tensor losses = float_buffer(logits, {logits.size(0)});
    const Tensor gradient = trains ? at::empty_like(logits) : Tensor();
    cross_entropy_rows(logits, logits.size(1), targets, losses, gradient, headroom(logits.scalar_type()));
    context->save_for_backward({gradient});
    return losses.sum();
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensor gradient = saved_tensors(context)[0];
    return {scaled_by(gradient, arriving[0] / headroom(gradient.scalar_type())), {}, {}};
  }
};

bool are_targets(const Tensor& targets, const Tensor& x) {
  return is_real(x) && x.dim() == 2 && targets.scalar_type() == torch::kLong && targets.dim() == 1 &&
         targets.size(0) == x.size(0);
}

}  // namespace

Implementation gpu_linear_cross_entropy() {
  Implementation one = on_gpu(
      linear_cross_entropy, "chunked-loss",
      [](const Tensor& x, const Tensor& weight, const Tensor& targets) {
        const bool trains = torch::GradMode::is_enabled() && (x.requires_grad() || weight.requires_grad());
        return LossOfProduct::apply(as_rows(x), weight, targets.contiguous(), trains);
      },
      [](const Tensor& x, const Tensor& weight, const Tensor& targets) {
        return are_targets(targets, x) && is_product(x, {{weight}});
      });
  one.batched = {0, 2};
  one.large_weight = 1;
  return one;
}

Implementation gpu_cross_entropy() {
  Implementation one = on_gpu(
      cross_entropy, "fused-loss",
      [](const Tensor& logits, const Tensor& targets) {
        return Loss::apply(logits.contiguous(), targets.contiguous(),
                           torch::GradMode::is_enabled() && logits.requires_grad());
      },
      [](const Tensor& logits, const Tensor& targets) {
        return are_targets(targets, logits) && logits.size(1) < 1 << 30;
      });
  one.batched = {0, 1};
  return one;
}

}  // namespace bench::ops

// From a block's input to attention's heads.
#include <bit>

#include "fp8_casts.h"
#include "products.h"

namespace bench::ops {
namespace {

/// On batch x tokens x heads x size, as a projection leaves them.
struct Turn : torch::autograd::Function<Turn> {
  static Tensor turned(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool back) {
    Tensor y = at::empty_like(x);
    const auto size = [&](int64_t dimension) { return static_cast<int>(x.size(dimension)); };
    const int64_t heads = x.numel() / size(3);
    Launch launch(x, "rope", x.scalar_type());
    launch.run_each(heads * parts_of(size(3) / 2, gpu::kPack),
                    gpu::Rope{heads, size(1), size(2), size(3), back, launch(x), launch(cosines),
                              launch(sines), launch(y)});
    return y;
  }
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& cosines,
                        const Tensor& sines) {
    context->save_for_backward({cosines, sines});
    return turned(x, cosines, sines, /*back=*/false);
  }
  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    return {turned(arriving[0].contiguous(), saved[0], saved[1], /*back=*/true), {}, {}};
  }
};

/// From the layers' outputs side by side, which it may change. It takes their biases only to give their
/// gradients.
struct SplitHeads : torch::autograd::Function<SplitHeads> {
  /// The size of a head, and the columns of the queries and of the keys.
  using Sizes = std::vector<int64_t>;

  static int kind_of(torch::TensorList norms, torch::TensorList turns) {
    return !norms.empty() ? gpu::kNormedHeads : !turns.empty() ? gpu::kTurnedHeads : gpu::kPlainHeads;
  }

  static gpu::Heads arguments_for(Launch& launch, const Tensor& rows, const Sizes& sizes,
                                  torch::TensorList norms, torch::TensorList turns, double epsilon) {
    const auto part = [&](torch::TensorList pair, size_t i) {
      return launch(pair.empty() ? Tensor() : pair[i]);
    };
    return {{rows.size(0) * rows.size(1), rows.size(2)},
            static_cast<int>(rows.size(1)),
            static_cast<int>(sizes[0]),
            static_cast<int>(sizes[1]),
            static_cast<int>(sizes[2]),
            static_cast<float>(epsilon),
            part(turns, 0),
            part(turns, 1),
            part(norms, 0),
            part(norms, 1)};
  }

  static Tensors forward(AutogradContext* context, const Tensor& x, at::TensorList biases,
                         at::TensorList norms, at::TensorList turns, const Sizes& sizes, double epsilon,
                         bool for_fp8) {
    const int64_t turned_columns = sizes[1] + sizes[2];
    // The backward pass of a norm needs its input.
    const Tensor turned = norms.empty() ? x : x.new_empty({x.size(0), x.size(1), turned_columns});
    if (!turns.empty()) {
      const double share = static_cast<double>(turned_columns) / static_cast<double>(x.size(2));
      Launch launch(x, "turn_heads", x.scalar_type(), kind_of(norms, turns));
      gpu::Heads arguments = arguments_for(launch, x, sizes, norms, turns, epsilon);
      arguments.x = launch(x, 2 * share);
      arguments.turned = launch(turned, 0);
      arguments.turned_pitch = static_cast<int>(turned.size(2));
      launch.run_each(arguments.shape.rows * turned_columns / gpu::kPack / 2, arguments);
    }
    context->saved_data = {{"biases", biases}, {"norms", norms},     {"turns", turns},
                           {"sizes", sizes},   {"epsilon", epsilon}, {"fp8", for_fp8}};
    if (!norms.empty()) context->save_for_backward({x});
    const auto heads = [&](const Tensor& all, int64_t first, int64_t columns) {
      return all.narrow(2, first, columns).unflatten(2, {-1, sizes[0]}).transpose(1, 2).data();
    };
    return {heads(turned, 0, sizes[1]), heads(turned, sizes[1], sizes[2]),
            heads(x, turned_columns, sizes[2])};
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensor x = first_of(saved_tensors(context));
    auto& data = context->saved_data;
    const Tensors norms = data["norms"].toTensorVector();
    const Tensors turns = data["turns"].toTensorVector();
    const Sizes sizes = data["sizes"].toIntVector();
    Tensors parts;
    for (const Tensor& part : arriving) parts.push_back(part.transpose(1, 2).contiguous());
    const Tensor dx = parts[0].new_empty({parts[0].size(0), parts[0].size(1), sizes[1] + 2 * sizes[2]});

    const ColumnGrid columns(dx, dx.size(2), /*resident=*/2, /*warps=*/true);
    std::vector<Tensors> owners = {data["biases"].toTensorVector()};
    if (!norms.empty()) owners.emplace_back();
    VectorGradients sums(dx, columns.grid[1], dx.size(2), owners);
    const Tensor by_head = std::ranges::any_of(norms, &Tensor::requires_grad) ? sums.request(1) : Tensor();
    Launch launch(dx, "join_heads", dx.scalar_type(), kind_of(norms, turns));
    gpu::Heads arguments = arguments_for(launch, dx, sizes, norms, turns, data["epsilon"].toDouble());
    arguments.x = launch(x);
    arguments.dqueries = launch(parts[0]);
    arguments.dkeys = launch(parts[1]);
    arguments.dvalues = launch(parts[2]);
    arguments.dx = launch(dx);
    arguments.amax = launch(amax_for(dx, data["fp8"].toBool()));
    arguments.sums = sums.arguments(launch);
    columns.run(launch, arguments);

    Tensors gradients = {dx};
    append(gradients, sums.finish(0));
    for (size_t i = 0; i < norms.size(); ++i) {
      append(gradients,
             by_head.defined()
                 ? column_sums({norms[i]},
                               by_head.narrow(0, i == 0 ? 0 : sizes[1], sizes[1 + i]).view({-1, sizes[0]}))
                 : Tensors(1));
    }
    gradients.resize(gradients.size() + turns.size() + 3);
    return gradients;
  }
};

SplitHeads::Sizes sizes_of(const Layers& layers, int64_t size) {
  const int64_t first = layers[0].weight.size(0);
  return layers.size() == 1 ? SplitHeads::Sizes{size, first / 3, first / 3}
                            : SplitHeads::Sizes{size, first, layers[1].weight.size(0)};
}

Tensors project_heads(const Tensor& x, const Layers& layers, const int64_t& size, const Tensors& norms,
                      const double& epsilon, const Tensors& turns) {
  return SplitHeads::apply(product(x, layers, {.sums_biases = false}),
                           at::TensorList(parts_named(layers, &LinearParts::bias)), at::TensorList(norms),
                           at::TensorList(turns), sizes_of(layers, size), epsilon, layers[0].fp8);
}

bool heads_fit(const Tensor& x, const Layers& layers, const int64_t& size, const Tensors& norms,
               const double& /*epsilon*/, const Tensors& turns) {
  if (x.dim() != 3 || !is_product(x, layers)) return false;
  const auto is_table = [&](const Tensor& one) {
    return is_weight(one, {x.size(1), size}) && !one.requires_grad();
  };
  const auto is_norm = [&](const Tensor& one) {
    return is_weight(one, {size}) && !turns.empty() && std::has_single_bit(static_cast<uint64_t>(size)) &&
           size <= int64_t{gpu::kWarp} * gpu::kPack;
  };
  const SplitHeads::Sizes sizes = sizes_of(layers, size);
  return size % (turns.empty() ? gpu::kPack : 2 * gpu::kPack) == 0 && std::ranges::all_of(turns, is_table) &&
         std::ranges::all_of(norms, is_norm) &&
         x.size(0) * x.size(1) * (sizes[1] + sizes[2]) / gpu::kPack <= INT32_MAX;
}

}  // namespace

Implementation gpu_linear_heads() {
  return as_layer(on_gpu(linear_heads, "linear-heads", project_heads, heads_fit));
}

Implementation gpu_rope() {
  return on_gpu(
      rope, "rope",
      [](const Tensor& x, const Tensor& cosines, const Tensor& sines) {
        return Turn::apply(x.transpose(1, 2).contiguous(), cosines, sines).transpose(1, 2);
      },
      [](const Tensor& x, const Tensor& cosines, const Tensor& sines) {
        return is_real(x) && x.dim() == 4 && x.size(3) % 2 == 0 && is_weight(cosines, x.sizes().slice(2)) &&
               is_weight(sines, x.sizes().slice(2)) && !cosines.requires_grad() && !sines.requires_grad();
      });
}

}  // namespace bench::ops

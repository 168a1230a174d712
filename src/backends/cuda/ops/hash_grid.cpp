#include "launch.h"

namespace bench::ops {
namespace {

struct Interpolate : torch::autograd::Function<Interpolate> {
  static void run(const char* name, const Tensors& grid, const Tensor& table, const Tensor& features) {
    const auto& [points, cells, row_factors] = std::tie(grid[0], grid[1], grid[2]);
    Launch launch(points, name);
    launch.run_each(points.size(0) * cells.numel(),
                    gpu::HashGrid{points.size(0), static_cast<int>(cells.numel()),
                                  static_cast<int>(table.size(0) / cells.numel()), launch(points),
                                  launch(cells), launch(row_factors), launch(table), launch(features)});
  }
  static Tensor forward(AutogradContext* context, const Tensor& table, const Tensor& points,
                        const Tensor& cells, const Tensor& row_factors) {
    Tensor y = float_buffer(points, {points.size(0), 2 * cells.numel()});
    run("hash_grid_forward", {points, cells, row_factors}, table, y);
    context->save_for_backward({points, cells, row_factors, table});
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const Tensor dtable = at::zeros_like(saved[3]);
    run("hash_grid_backward", saved, dtable, arriving[0].contiguous());
    return {dtable, {}, {}, {}};
  }
};

}  // namespace

Implementation gpu_hash_grid() {
  return on_gpu(
      hash_grid, "hash-grid",
      [](const Tensor& points, const Tensor& table, const Tensors& constants) {
        return Interpolate::apply(table, points.contiguous(), constants[0], constants[1]);
      },
      [](const Tensor& points, const Tensor& table, const Tensors& /*constants*/) {
        return points.scalar_type() == torch::kFloat && points.numel() > 0 && !points.requires_grad() &&
               is_weight(table, {table.size(0), 2}) && table.storage_offset() == 0;
      });
}

}  // namespace bench::ops

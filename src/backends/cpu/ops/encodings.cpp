#include "backends/cpu/kernels/encodings.h"

#include "glue.h"

namespace bench::ops {
namespace {

struct GridLookup : torch::autograd::Function<GridLookup> {
  static kernels::HashGrid describe(const Tensor& table, const Tensor& points, const Tensor& cells,
                                    const Tensor& row_factors) {
    return {points.size(0), cells.numel(), table.size(0) / cells.numel(), cells.data_ptr<int64_t>(),
            row_factors.data_ptr<int64_t>()};
  }

  static Tensor forward(AutogradContext* context, const Tensor& table, const Tensor& points,
                        const Tensor& cells, const Tensor& row_factors) {
    Tensor y = at::empty({points.size(0), 2 * cells.numel()});
    BENCH_TRACED("hash_grid_forward");
    kernels::hash_grid_forward(torch_pool(), describe(table, points, cells, row_factors), floats(points),
                               floats(table), floats(y));
    context->save_for_backward({table, points, cells, row_factors});
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const Tensor dtable = at::empty_like(saved[0]);
    BENCH_TRACED("hash_grid_backward");
    kernels::hash_grid_backward(torch_pool(), describe(saved[0], saved[1], saved[2], saved[3]),
                                floats(saved[1]), floats(arriving[0].contiguous()), floats(dtable));
    return {dtable, {}, {}, {}};
  }
};

}  // namespace

Implementation cpu_hash_grid() {
  return on_cpu(
      hash_grid, {"hash-grid"},
      [](const Tensor& points, const Tensor& table, const Tensors& constants) {
        return GridLookup::apply(table, points.contiguous(), constants[0], constants[1]);
      },
      [](const Tensor& points, const Tensor& table, const Tensors&) {
        return is_float32(points) && is_float32(table);
      });
}

Implementation cpu_sinusoids() {
  const auto run = [](const Tensor& points, const Tensor& frequencies) {
    const kernels::Sinusoids shape{points.size(0), points.size(1),
                                   std::span(floats(frequencies), frequencies.numel())};
    Tensor y = at::empty({shape.batch, shape.features()});
    BENCH_TRACED("sinusoids");
    kernels::sinusoids(torch_pool(), shape, floats(points.contiguous()), floats(y));
    return y;
  };
  const auto fits = [](const Tensor& points, const Tensor& frequencies) {
    return is_float32(points) && is_float32(frequencies) && frequencies.is_contiguous() &&
           !will_differentiate(Tensors{points, frequencies});
  };
  return without_gradients(on_cpu(sinusoids, {"sinusoids"}, run, fits));
}

}  // namespace bench::ops

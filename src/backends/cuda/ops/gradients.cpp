#include "gradients.h"

#include <torch/csrc/autograd/graph_task.h>

#include "bench/base/ranges.h"

namespace bench::ops {

bool writes_gradients(torch::TensorList weights) {
  const auto* wanted = torch::autograd::get_current_graph_task_exec_info();
  return wanted != nullptr && wanted->empty() &&
         std::ranges::all_of(weights, [](const Tensor& one) { return one.is_leaf() && one.requires_grad(); });
}

Tensor held_gradient(torch::TensorList weights, int64_t rows) {
  if (!writes_gradients(weights)) return {};
  Tensor held = side_by_side(mapped(weights, [](const Tensor& one) { return one.grad(); }));
  if (!held.defined() || !held.is_contiguous() || held.dtype() != weights[0].dtype()) return {};
  if (held.size(0) == rows) return held;
  // Rows of padding are ours only if they fill the storage.
  std::vector<int64_t> shape = held.sizes().vec();
  shape[0] = rows;
  const int64_t count = c10::multiply_integers(shape);
  if (held.storage_offset() != 0 || held.storage().nbytes() != count * held.itemsize()) return {};
  return held.as_strided({count}, {1}).view(shape);
}

Tensors hand_over(torch::TensorList weights, const Tensor& gradient) {
  Tensors left(weights.size());
  if (!gradient.defined()) return left;
  const Tensor all = gradient.contiguous().to(weights[0].dtype());
  const bool writes = writes_gradients(weights);
  int64_t top = 0;
  for (size_t i = 0; i < weights.size(); top += weights[i++].size(0)) {
    const Tensor own = all.narrow(0, top, weights[i].size(0)).data();
    if (writes && !weights[i].grad().defined()) {
      weights[i].mutable_grad() = own;
    } else {
      left[i] = own;
    }
  }
  return left;
}

Tensor weight_product(const Tensor& dy, const Tensor& x, torch::ScalarType type, Tensor sum) {
  if (sum.defined()) type = sum.scalar_type();
  if (type == x.scalar_type()) return sum.defined() ? sum.addmm_(dy.t(), x) : dy.t().mm(x);
  const bool widens = type == torch::kFloat && (x.scalar_type() == torch::kHalf || limits_of(x).has_bf16);
  if (widens && sum.defined()) return at::addmm_out(sum, sum, dy.t(), x, type);
  const Tensor product = widens ? at::mm(dy.t(), x, type) : dy.t().mm(x);
  return sum.defined() ? sum.add_(product) : product.to(type);
}

Tensors weight_gradients(torch::TensorList weights, const Tensor& dy, const Tensor& x) {
  const int64_t columns = weights[0].size(1);
  const Tensor held = x.size(1) == columns ? held_gradient(weights, dy.size(1)) : Tensor();
  const Tensor made = weight_product(dy, x, weights[0].scalar_type(), held);
  return hand_over(weights, held.defined() ? Tensor() : made.narrow(1, 0, columns));
}

VectorGradients::VectorGradients(const Tensor& beside, int64_t slices, int64_t columns,
                                 std::vector<Tensors> owners)
    : beside_(beside), slices_(slices), columns_(columns), owners_(std::move(owners)) {
  for (const Tensors& own : owners_) {
    const bool wanted = !own.empty() && own[0].requires_grad();
    const Tensor held = wanted ? held_gradient(own, columns) : Tensor();
    adds_.push_back(held.defined());
    totals_.push_back(wanted && !held.defined() ? float_buffer(beside, {columns}) : held);
  }
}

Tensor VectorGradients::request(size_t part) { return totals_[part] = float_buffer(beside_, {columns_}); }

gpu::ColumnSums VectorGradients::arguments(Launch& launch) const {
  gpu::ColumnSums sums{};
  if (std::ranges::none_of(totals_, &Tensor::defined)) return sums;
  sums.partials = launch(column_partials(beside_, slices_, std::ssize(totals_), columns_));
  for (size_t part = 0; part < totals_.size(); ++part) {
    sums.totals[part] = launch(totals_[part]);
    sums.adds[part] = adds_[part];
  }
  return sums;
}

Tensors column_sums(const Tensors& vectors, const Tensor& matrix) {
  if (vectors.empty() || !vectors[0].requires_grad()) return Tensors(vectors.size());
  const ColumnGrid columns(matrix, matrix.size(1));
  const VectorGradients sums(matrix, columns.grid[1], matrix.size(1), {vectors});
  Launch launch(matrix, "sum_columns", matrix.scalar_type());
  columns.run(launch, gpu::SumColumns{columns.shape, launch(matrix), sums.arguments(launch)});
  return sums.finish(0);
}

}  // namespace bench::ops

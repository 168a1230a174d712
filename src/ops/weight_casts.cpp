#include "weight_casts.h"

#include "bench/base/ranges.h"

namespace bench::ops {
namespace {

using torch::Tensor;

/// It hangs on the weight itself, which is all that an op's implementation is given.
struct Cast : c10::BackendMeta {
  /// A detached weight, or another shallow copy, has none.
  c10::intrusive_ptr<c10::BackendMeta> clone(
      const c10::intrusive_ptr<c10::BackendMeta>& /*own*/) const override {
    return {};
  }

  Tensor padded, values;                      // the second is some rows of the first
  int64_t rows = 0;                           // of the first, before its zeros
  std::pair<const void*, int64_t> made_from;  // the weight's address and version
};

Cast* cast_of(const Tensor& weight) {
  return dynamic_cast<Cast*>(weight.unsafeGetTensorImpl()->get_backend_meta());
}

int64_t rows_of(torch::TensorList parts) {
  int64_t rows = 0;
  for (const Tensor& part : parts) rows += part.size(0);
  return rows;
}

std::vector<int64_t> with_rows(const Tensor& tensor, int64_t rows) {
  std::vector<int64_t> shape = tensor.sizes().vec();
  shape[0] = rows;
  return shape;
}

int64_t padded_rows(torch::TensorList weights) {
  const int64_t multiple = rows_of(weights) < 64 ? 8 : 64;
  return (rows_of(weights) + multiple - 1) / multiple * multiple;
}

void make_casts(torch::TensorList weights, torch::ScalarType type) {
  const Tensor& first = weights[0];
  const bool pads = first.dim() > 0 && first.dim() <= 2 && first.is_contiguous();
  const Tensor all =
      pads ? first.new_empty(with_rows(first, padded_rows(weights)), type) : torch::empty_like(first, type);
  if (pads) all.slice(0, rows_of(weights)).zero_();
  int64_t top = 0;
  for (const Tensor& weight : weights) {
    Cast& cast = *cast_of(weight);
    cast.padded = all;
    // With a version of its own, since autograd may have saved another's.
    cast.values = pads ? all.narrow(0, std::exchange(top, top + weight.size(0)), weight.size(0)).data() : all;
    cast.rows = pads ? rows_of(weights) : 0;
    cast.made_from = {};
  }
}

/// False unless all keep one. A cast is moved only once, to join others, so that no graph is left with its
/// old place.
bool refresh_casts(torch::TensorList weights, torch::ScalarType type) {
  const bool several = weights.size() > 1;
  if (std::ranges::any_of(weights, [&](const Tensor& one) {
        return !keeps_cast(one) || one.scalar_type() == type || (several && !one.is_contiguous());
      }))
    return false;
  if (std::ranges::any_of(weights, [&](const Tensor& one) {
        const Cast& cast = *cast_of(one);
        return !cast.values.defined() || cast.values.scalar_type() != type ||
               (several && cast.rows == one.size(0));
      }))
    make_casts(weights, type);
  for (const Tensor& weight : weights) {
    Cast& cast = *cast_of(weight);
    const std::pair<const void*, int64_t> now(weight.data_ptr(), weight._version());
    if (std::exchange(cast.made_from, now) != now) cast.values.copy_(weight.detach());
  }
  return true;
}

}  // namespace

WeightCasts::WeightCasts(const std::vector<Tensor>& weights) {
  for (const Tensor& weight : weights) add(weight);
}

WeightCasts::~WeightCasts() {
  for (const Tensor& weight : weights_) weight.unsafeGetTensorImpl()->set_backend_meta({});
}

void WeightCasts::add(const Tensor& weight) {
  if (!keeps_cast(weight))
    weights_.emplace_back(weight).unsafeGetTensorImpl()->set_backend_meta(c10::make_intrusive<Cast>());
}

bool WeightCasts::intact() const { return std::ranges::all_of(weights_, keeps_cast); }

bool keeps_cast(const Tensor& weight) { return cast_of(weight) != nullptr; }

Tensor kept_cast(const Tensor& weight) {
  const Cast* cast = cast_of(weight);
  return cast != nullptr ? cast->values : Tensor();
}

Tensor side_by_side(torch::TensorList parts) {
  const Tensor& first = parts[0];
  if (parts.size() == 1 || !first.defined()) return first.defined() ? first.detach() : first;
  int64_t offset = first.storage_offset();
  for (const Tensor& part : parts) {
    if (!part.defined() || !part.is_contiguous() || !part.is_alias_of(first) ||
        part.dtype() != first.dtype() ||
        part.storage_offset() != std::exchange(offset, offset + part.numel()))
      return {};
  }
  return first.detach()
      .as_strided({offset - first.storage_offset()}, {1})
      .view(with_rows(first, rows_of(parts)));
}

Tensor joined(torch::TensorList parts) {
  const Tensor view = side_by_side(parts);
  return view.defined() ? view : torch::cat(mapped(parts, [](const Tensor& one) { return one.detach(); }));
}

Tensor padded(const Tensor& matrix, torch::IntArrayRef shape, torch::ScalarType type) {
  if (matrix.sizes() == shape) return matrix.to(type);
  Tensor all = matrix.new_empty(shape, type);
  Tensor own = all;
  for (int64_t d = 0; d < matrix.dim(); ++d) {
    if (matrix.size(d) < shape[d]) own.slice(d, matrix.size(d)).zero_();
    own = own.narrow(d, 0, matrix.size(d));
  }
  own.copy_(matrix);
  return all;
}

Tensor cast_weights(torch::TensorList weights, torch::ScalarType type) {
  return refresh_casts(weights, type) ? joined(mapped(weights, kept_cast)) : joined(weights).to(type);
}

Tensor padded_weights(torch::TensorList weights, torch::ScalarType type) {
  if (refresh_casts(weights, type) && cast_of(weights[0])->rows == rows_of(weights))
    return cast_of(weights[0])->padded;
  return padded(joined(weights), with_rows(weights[0], padded_rows(weights)), type);
}

}  // namespace bench::ops

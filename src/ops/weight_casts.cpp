#include "weight_casts.h"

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

  Tensor padded, values;                      // the second is the first rows of the first
  std::pair<const void*, int64_t> made_from;  // the weight's address and version
};

Cast* cast_of(const Tensor& weight) {
  return dynamic_cast<Cast*>(weight.unsafeGetTensorImpl()->get_backend_meta());
}

int64_t padded_rows(const Tensor& weight) { return (weight.size(0) + 63) / 64 * 64; }

const Cast& refreshed(Cast& cast, const Tensor& weight, torch::ScalarType type) {
  if (!cast.values.defined() || cast.values.scalar_type() != type) {
    const bool pads = weight.dim() == 2 && weight.is_contiguous();
    cast.padded = pads ? weight.new_empty({padded_rows(weight), weight.size(1)}, type)
                       : torch::empty_like(weight, type);
    cast.values = pads ? cast.padded.narrow(0, 0, weight.size(0)) : cast.padded;
    if (pads) cast.padded.slice(0, weight.size(0)).zero_();
    cast.made_from = {};
  }
  const std::pair<const void*, int64_t> now(weight.data_ptr(), weight._version());
  if (std::exchange(cast.made_from, now) != now) cast.values.copy_(weight.detach());
  return cast;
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

Tensor cast_weight(const Tensor& weight, torch::ScalarType type) {
  Cast* cast = weight.scalar_type() != type ? cast_of(weight) : nullptr;
  return cast != nullptr ? refreshed(*cast, weight, type).values : weight.detach().to(type);
}

Tensor padded_weight(const Tensor& weight, torch::ScalarType type) {
  if (padded_rows(weight) == weight.size(0)) return cast_weight(weight, type);
  Cast* cast = weight.scalar_type() != type ? cast_of(weight) : nullptr;
  Cast own;
  return refreshed(cast != nullptr ? *cast : own, weight, type).padded;
}

}  // namespace bench::ops

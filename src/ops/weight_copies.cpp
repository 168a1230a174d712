#include "weight_copies.h"

#include <map>
#include <mutex>

namespace bench::ops {
namespace {

using torch::Tensor;

struct KeptCopy {
  int keepers = 0;
  Tensor padded, values;                      // the second is the first rows of the first
  std::pair<const void*, int64_t> made_from;  // the weight's address and version
};

/// It stands in for a member of the weight, which is all that an op's implementation is given.
std::map<const c10::TensorImpl*, KeptCopy> kept_copies;
std::mutex kept_copies_mutex;

KeptCopy* find_copy(const Tensor& weight) {
  const std::scoped_lock lock(kept_copies_mutex);
  const auto found = kept_copies.find(weight.unsafeGetTensorImpl());
  return found != kept_copies.end() ? &found->second : nullptr;
}

int64_t padded_rows(const Tensor& weight) { return (weight.size(0) + 63) / 64 * 64; }

const KeptCopy& refreshed(KeptCopy& copy, const Tensor& weight, torch::ScalarType type) {
  if (!copy.values.defined() || copy.values.scalar_type() != type) {
    const bool pads = weight.dim() == 2 && weight.is_contiguous();
    copy.padded = pads ? weight.new_empty({padded_rows(weight), weight.size(1)}, type)
                       : torch::empty_like(weight, type);
    copy.values = pads ? copy.padded.narrow(0, 0, weight.size(0)) : copy.padded;
    if (pads) copy.padded.slice(0, weight.size(0)).zero_();
    copy.made_from = {};
  }
  const std::pair<const void*, int64_t> now(weight.data_ptr(), weight._version());
  if (std::exchange(copy.made_from, now) != now) copy.values.copy_(weight.detach());
  return copy;
}

}  // namespace

WeightCopies::WeightCopies(const std::vector<Tensor>& weights) {
  for (const Tensor& weight : weights) add(weight);
}

WeightCopies::~WeightCopies() {
  const std::scoped_lock lock(kept_copies_mutex);
  for (const Tensor& weight : weights_) {
    if (--kept_copies[weight.unsafeGetTensorImpl()].keepers == 0)
      kept_copies.erase(weight.unsafeGetTensorImpl());
  }
}

void WeightCopies::add(const Tensor& weight) {
  const std::scoped_lock lock(kept_copies_mutex);
  ++kept_copies[weights_.emplace_back(weight).unsafeGetTensorImpl()].keepers;
}

bool keeps_copy(const Tensor& weight) { return find_copy(weight) != nullptr; }

Tensor kept_copy(const Tensor& weight) {
  const KeptCopy* copy = find_copy(weight);
  return copy != nullptr ? copy->values : Tensor();
}

Tensor cast_weight(const Tensor& weight, torch::ScalarType type) {
  KeptCopy* copy = weight.scalar_type() != type ? find_copy(weight) : nullptr;
  return copy != nullptr ? refreshed(*copy, weight, type).values : weight.detach().to(type);
}

Tensor padded_weight(const Tensor& weight, torch::ScalarType type) {
  if (padded_rows(weight) == weight.size(0)) return cast_weight(weight, type);
  KeptCopy* copy = weight.scalar_type() != type ? find_copy(weight) : nullptr;
  KeptCopy own;
  return refreshed(copy != nullptr ? *copy : own, weight, type).padded;
}

}  // namespace bench::ops

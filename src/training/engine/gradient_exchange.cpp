#include "gradient_exchange.h"

namespace bench {
namespace {

/// A small first bucket gets the exchange going early.
constexpr int64_t kFirstBucketFloats = 1 << 18;
constexpr int64_t kBucketFloats = 1 << 21;

/// Keeps each gradient aligned for vector loads.
int64_t room_for(const torch::Tensor& parameter) { return (parameter.numel() + 15) / 16 * 16; }

}  // namespace

GradientExchange::GradientExchange(const std::vector<torch::Tensor>& parameters, Reducer& reducer,
                                   torch::ScalarType type, bool replayed)
    : reducer_(reducer), replayed_(replayed) {
  // Gradients come in about the reverse of the parameters' order.
  for (auto next = parameters.rbegin(); next != parameters.rend();) {
    const size_t begin = slots_.size();
    int64_t floats = 0;
    for (; next != parameters.rend() && floats < (begin == 0 ? kFirstBucketFloats : kBucketFloats); ++next)
      floats += room_for(slots_.emplace_back(Slot{*next}).parameter);
    const int64_t counts = next == parameters.rend() ? std::ssize(parameters) : 0;
    buckets_.push_back({slots_[begin].parameter.detach().new_zeros({floats + counts}, type), slots_.size()});
    users_ = buckets_.back().values.narrow(0, floats, counts).data();

    int64_t offset = 0;
    for (size_t i = begin; i < slots_.size(); offset += room_for(slots_[i++].parameter)) {
      const torch::Tensor& parameter = slots_[i].parameter;
      slots_[i].view =
          buckets_.back().values.as_strided(parameter.sizes(), parameter.strides(), offset).data();
      slots_[i].hook = parameter.register_hook([this, i](const torch::Tensor& gradient) {
        // A GPU's op may have put its gradient with the one that is held, and left autograd none.
        const torch::Tensor& held = slots_[i].parameter.grad();
        if (holding_ || !(gradient.defined() || held.defined())) return;
        slots_[i].view.copy_(gradient.defined() ? gradient : held);
        if (gradient.defined() && held.defined()) slots_[i].view.add_(held);
        slots_[i].filled = true;
        start_full_buckets();
      });
    }
  }
}

GradientExchange::~GradientExchange() {
  for (const Slot& slot : slots_) slot.parameter.remove_hook(slot.hook);
}

void GradientExchange::start_full_buckets(const std::vector<int64_t>& lacking) {
  while (filled_ < slots_.size() && slots_[filled_].filled) ++filled_;
  if (filled_ == slots_.size() && started_ < buckets_.size()) {
    users_.fill_(1);
    for (const int64_t slot : lacking) users_[slot].zero_();
  }
  while (started_ < buckets_.size() && buckets_[started_].end <= filled_)
    reducer_.start(Collective::all_reduce, buckets_[started_++].values);
  reducer_.advance();
}

void GradientExchange::finish() {
  std::vector<int64_t> lacking;
  for (Slot& slot : slots_) {
    if (std::exchange(slot.filled, true)) continue;
    slot.parameter.grad().defined() ? slot.view.copy_(slot.parameter.grad()) : slot.view.zero_();
    if (!slot.parameter.grad().defined()) lacking.push_back(&slot - slots_.data());
  }
  start_full_buckets(lacking);
  reducer_.finish();
  if (!replayed_) unused_.clear();
  if (!lacking.empty() && !unused_.contains(lacking)) {
    const torch::Tensor users = users_.cpu();
    std::ranges::copy_if(lacking, std::back_inserter(unused_[lacking]),
                         [&](int64_t slot) { return users[slot].item<float>() == 0; });
  }
  for (Slot& slot : slots_) {
    torch::Tensor& gradient = slot.parameter.mutable_grad();
    if (slot.parameter.dtype() == slot.view.dtype()) {
      gradient = slot.view;
    } else {
      const bool has_room = gradient.defined() && gradient.dtype() == slot.parameter.dtype();
      gradient = has_room ? gradient.copy_(slot.view) : slot.view.to(slot.parameter.dtype());
    }
    slot.filled = false;
  }
  for (const int64_t slot : unused_[lacking]) slots_[slot].parameter.mutable_grad().reset();
  filled_ = started_ = 0;
}

}  // namespace bench

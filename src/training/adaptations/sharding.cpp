#include "sharding.h"

#include "bench/base/ranges.h"
#include "bench/training/layers.h"
#include "on_backward.h"
#include "ops/update.h"

namespace bench {
namespace {

constexpr const char* kIrregular =
    "--shard needs a model that runs all its blocks in turn, and uses the same parameters in every step; "
    "drop it";

}  // namespace

void shard(Network& network, const Spec& spec, const Recipe& recipe, Group& group, torch::Device device) {
  network.sharding = std::make_shared<Sharding>(network, spec, recipe, group, device);
  network.apply([&](torch::nn::Module& module) {
    auto* blocks = dynamic_cast<Blocks*>(&module);
    if (blocks == nullptr) return;
    blocks->around_block = [&sharding = *network.sharding, inner = blocks->around_block](
                               const torch::nn::Module& block, const Blocks::Call& call) {
      const auto& all = sharding.shards().blocks();
      const size_t number = std::ranges::find(all, &block) - all.begin();
      sharding.enter_forward(number);
      return on_backward(inner ? inner(block, call) : call(),
                         [&sharding, number] { sharding.enter_backward(number); });
    };
  });
}

Sharding::Sharding(Network& network, const Spec& spec, const Recipe& recipe, Group& group,
                   torch::Device device)
    : shards_(network, spec, recipe, group, device), exchange_type_(scalar_type(spec.exchange)) {
  if (!recipe.clip && !needs_loss_scaling(spec.precision)) return;
  others_ = torch::zeros({1}, torch::device(device));
  others_.mutable_grad() = torch::zeros_like(others_);
}

std::vector<Weights> Sharding::updated() const {
  std::vector<Weights> all;
  for (const Bucket& bucket : shards_.buckets()) {
    if (!bucket.group) continue;
    const auto found = std::ranges::find_if(all, [&](const Weights& one) {
      return one.group == *bucket.group && one.parameters[0].dtype() == bucket.piece.dtype();
    });
    (found != all.end() ? *found : all.emplace_back(Weights{*bucket.group}))
        .parameters.push_back(bucket.piece);
  }
  if (others_.defined()) all.push_back({{.lr_factor = 0, .weight_decay = 0}, {others_}});
  return all;
}

Reducer::Ticket Sharding::start(Collective collective, const Tensor& whole, const Tensor& part) {
  if (reducer_ != nullptr) return reducer_->start(collective, whole, part);
  if (part.defined()) part.copy_(shards_.own_part(whole));
  return 0;
}

void Sharding::wait(Reducer::Ticket ticket) {
  if (reducer_ != nullptr) reducer_->wait(ticket);
}

void Sharding::start_gather(Unit unit) {
  if (gathered_.contains(unit)) return;
  std::erase_if(gathered_, [&](const auto& other) {
    const bool replaced = shards_.share_memory() && unit && other.first && *unit % 2 == *other.first % 2;
    if (replaced) wait(other.second);
    return replaced;
  });
  Reducer::Ticket& ticket = gathered_[unit];
  for (const Bucket& bucket : shards_.buckets()) {
    if (bucket.block != unit) continue;
    if (!bucket.piece.is_alias_of(bucket.whole)) shards_.own_part(bucket.whole).copy_(bucket.piece);
    ticket = start(Collective::all_gather, bucket.whole);
  }
}

void Sharding::gather(Unit unit) {
  start_gather(unit);
  wait(gathered_.at(unit));
}

void Sharding::begin_step() {
  gathered_.clear();
  adds_ = false;
  gather(std::nullopt);
  if (!shards_.blocks().empty()) start_gather(0);
}

void Sharding::enter_forward(size_t block) {
  if (block != 0 && block != reached_) throw Error(kIrregular);
  reached_ = block + 1;
  gather(block);
  if (reached_ < shards_.blocks().size()) start_gather(reached_);
}

void Sharding::sit_out_forward() {
  for (size_t block = 0; block < shards_.blocks().size(); ++block) enter_forward(block);
}

void Sharding::enter_backward(size_t block) {
  if (block >= reached_) throw Error(kIrregular);
  const torch::NoGradGuard no_grad;
  while (reached_ > block) {
    gather(--reached_);
    if (reached_ > 0) start_gather(reached_ - 1);
    if (reached_ + 1 < shards_.blocks().size()) scatter(reached_ + 1);
  }
}

void Sharding::end_backward(bool had_samples, bool ends_step) {
  const torch::NoGradGuard no_grad;
  const Scoped<bool> sitting_out(has_samples_, had_samples);
  if (reached_ > 0) enter_backward(0);
  scatter(0);
  scatter(std::nullopt);
  finish_scatter();
  adds_ = true;
  if (std::ranges::any_of(unused_, [](const Tensor& one) { return one.grad().defined(); }))
    throw Error(kIrregular);
  if (ends_step && others_.defined()) share_norm();
}

/// Laid out as the bucket is, in the type in which they are summed. The parameters lose theirs.
Tensor Sharding::take_gradients(const Bucket& bucket) const {
  Tensor whole = torch::empty_like(bucket.whole, exchange_type_);
  if (!has_samples_) return whole.zero_();
  ops::Tensors places;
  ops::Tensors gradients;
  int64_t filled = 0;
  const auto pad_to = [&](int64_t end) {
    if (filled < end) whole.slice(0, filled, end).zero_();
  };
  for (const Bucket::Member& member : bucket.members) {
    if (!member.parameter.grad().defined()) throw Error(kIrregular);
    pad_to(member.offset);
    filled = member.offset + member.parameter.numel();
    places.push_back(member.in(whole));
    gradients.push_back(std::exchange(member.parameter.mutable_grad(), {}));
  }
  pad_to(whole.numel());
  at::_foreach_copy_(places, gradients);
  return whole;
}

void Sharding::scatter(Unit unit) {
  for (const Bucket& bucket : shards_.buckets()) {
    if (bucket.block != unit || !bucket.group) continue;
    finish_scatter();
    const Tensor whole = take_gradients(bucket);
    const Tensor& gradient = bucket.piece.grad();
    const Tensor sums = !adds_ && gradient.scalar_type() == exchange_type_
                            ? gradient
                            : torch::empty_like(gradient, exchange_type_);
    scatter_ = {start(Collective::reduce_scatter, whole, sums), whole, sums, gradient};
  }
}

void Sharding::finish_scatter() {
  if (!scatter_) return;
  const auto& [ticket, whole, sums, gradient] = *scatter_;
  wait(ticket);
  if (!sums.is_same(gradient)) adds_ ? gradient.add_(sums) : gradient.copy_(sums);
  scatter_.reset();
}

/// An overflow on any rank makes it infinite or NaN on all.
void Sharding::share_norm() {
  ops::Tensors gradients;
  for (const Bucket& bucket : shards_.buckets()) {
    if (bucket.group) gradients.push_back(bucket.piece.grad());
  }
  const Tensor own = torch::stack(ops::norms_of(gradients)).square().sum().view({1});
  const Tensor all = own.clone();
  wait(start(Collective::all_reduce, all));
  others_.grad().copy_((all - own).abs().sqrt());
}

}  // namespace bench

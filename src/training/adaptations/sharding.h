#pragma once

#include "bench/base/scoped.h"
#include "bench/device/device.h"
#include "shards.h"
#include "training/weights.h"

namespace bench {

/// The collectives of a sharded step, as in ZeRO (Rajbhandari et al. 2020) and FSDP. A block's weights are
/// gathered while the block before it computes, and its gradients are reduce-scattered while the next one's
/// are made. What is outside the blocks is gathered first and scattered last. Every rank makes the same calls
/// in the same order, whether or not it has samples, and no step depends on what the one before it gathered.
class Sharding : Uncopyable {
 public:
  /// The arguments must outlive it.
  Sharding(Network& network, const Spec& spec, const Recipe& recipe, Group& group, torch::Device device);

  Shards& shards() { return shards_; }
  const Shards& shards() const { return shards_; }
  /// These get no gradient, and stay as they are.
  void leave_out(const std::vector<torch::Tensor>& unused) { unused_ = unused; }
  /// Once the network is where it will compute.
  void divide_the_rest() { shards_.divide_the_rest(unused_); }

  /// What the optimizer updates: this rank's pieces. Where it clips, or looks for an overflow, there is one
  /// more weight, whose gradient is the norm of all the other ranks'. So any optimizer sees the joint norm.
  std::vector<Weights> updated() const;

  /// Without one, a step does all but exchange, and its values mean nothing.
  void exchange_through(Reducer* reducer) { reducer_ = reducer; }

  /// Before a step's first forward pass.
  void begin_step();
  /// In place of a forward pass, for a rank that has no samples.
  void sit_out_forward();
  /// After a backward pass, or in its place. The pieces' gradients then hold the step's sums so far.
  void end_backward(bool had_samples, bool ends_step);

  // The blocks call these as each pass reaches them.
  void enter_forward(size_t block);
  void enter_backward(size_t block);

 private:
  using Unit = std::optional<size_t>;  // a block, or what is outside them

  struct Scatter {
    Reducer::Ticket ticket;
    torch::Tensor whole, sums, gradient;
  };

  Reducer::Ticket start(Collective collective, const torch::Tensor& whole, const torch::Tensor& part = {});
  void wait(Reducer::Ticket ticket);
  void start_gather(Unit unit);
  void gather(Unit unit);
  void scatter(Unit unit);
  torch::Tensor take_gradients(const Bucket& bucket) const;
  void finish_scatter();
  void share_norm();

  Shards shards_;
  torch::ScalarType exchange_type_;
  std::vector<torch::Tensor> unused_;
  torch::Tensor others_;
  Reducer* reducer_ = nullptr;

  std::map<Unit, Reducer::Ticket> gathered_;  // those that are whole, or on their way
  std::optional<Scatter> scatter_;            // under way
  size_t reached_ = 0;  // the blocks that have run and whose backward pass has not begun
  bool has_samples_ = true;
  bool adds_ = false;  // to the gradients of an earlier batch
};

/// Gives the network its Sharding, which divides nothing yet.
void shard(Network& network, const Spec& spec, const Recipe& recipe, Group& group, torch::Device device);

}  // namespace bench

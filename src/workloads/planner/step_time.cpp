#include "step_time.h"

#include "workloads/network/account.h"

namespace bench {
namespace {

/// How often an engine reads or writes each thing in memory, counted from its operators.
struct Passes {
  double activations;  // of those that are kept
  double logits;
  double update;  // of the trained weights' bytes
  double block_launches;
};
constexpr Passes kTunedPasses{3, 3, 7.5, 40};
constexpr Passes kEagerPasses{5, 12, 24, 120};

/// A causal kernel does half of the products at about two thirds of the rate.
constexpr double kAttentionCost = 0.75;

}  // namespace

double ideal_step_s(const Footprint& footprint, const Spec& spec, const Rates& rates) {
  const Passes& passes = spec.tuned() ? kTunedPasses : kEagerPasses;
  const double samples = rank_samples(spec);
  const double again = spec.checkpoints() ? 1 : 0;
  const double products =
      spec.lora > 0 ? 2 : 3;  // for the outputs, and the inputs' and the weights' gradients
  const double adapters = footprint.adapters / (footprint.blocks * footprint.block);
  const double flops = (products + again + (3 + again) * adapters) * footprint.block_flops +
                       (3.5 + again) * kAttentionCost * footprint.attention_flops +
                       products * footprint.output_flops;
  const double bytes =
      activation_bytes(spec) *
      (samples * ((passes.activations + again) * footprint.kept + passes.logits * footprint.outputs) +
       (products + again) * footprint.parameters);
  const double launches =
      (1 + again / 3) * (spec.lora > 0 ? 2 : 1) * passes.block_launches * footprint.blocks;
  const double batch_s = samples * flops / rates.flops + bytes / rates.bytes + launches / rates.launches;
  const auto state = static_cast<double>(account_of(footprint, spec).optimizer_state);
  return static_cast<double>(spec.accumulate) * batch_s + passes.update * state / 2 / rates.bytes;
}

double step_bus_bytes(const Footprint& footprint, const Spec& spec) {
  const double trained = spec.lora > 0 ? footprint.adapters : footprint.parameters;
  const double gradients = bytes_of(spec.exchange) * trained;
  if (!spec.shards()) return bus_bytes(Collective::all_reduce, gradients, spec.ranks);
  const auto batches = static_cast<double>(spec.accumulate);
  double gathered = (spec.lora > 0 ? 4 : gathered_bytes(spec)) * trained;
  if (spec.shard == ShardMode::full) {
    // Each pass finds its first two blocks still there, except the step's first.
    const double blocks =
        (2 * batches - 1) * std::max(0.0, footprint.blocks - 2) + (spec.lora > 0 ? footprint.blocks : 0);
    gathered += gathered_bytes(spec) * blocks * footprint.block;
  }
  return bus_bytes(Collective::all_gather, gathered + batches * gradients, spec.ranks);
}

}  // namespace bench

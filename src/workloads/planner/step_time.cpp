#include "step_time.h"

#include "workloads/network/account.h"

namespace bench {
namespace {

struct Costs {
  double attention;  // of its products' FLOPs, a causal kernel's time over a large product's
  // How often each is read or written in memory.
  double activations;  // those that are kept
  double logits;
  double update;  // the trained weights' bytes
  double block_launches;
};

/// A GPU's are counted from the engines' operators. On a CPU caches and page faults decide, so its are fitted
/// to runs of random shapes on a Zen 5.
Costs costs_of(const Spec& spec) {
  if (spec.device.is_gpu()) return spec.tuned() ? Costs{0.75, 3, 3, 7.5, 22} : Costs{0.75, 5, 12, 24, 120};
  return spec.tuned() ? Costs{0.55, 0.5, 2, 1, 180} : Costs{1.5, 20, 13, 25, 120};
}

}  // namespace

double ideal_step_s(const Footprint& footprint, const Spec& spec, const Rates& rates) {
  const Costs costs = costs_of(spec);
  const double samples = rank_samples(spec);
  const double again = spec.checkpoints() ? 1 : 0;
  const double products =
      spec.lora > 0 ? 2 : 3;  // for the outputs, and the inputs' and the weights' gradients
  const double adapters = footprint.adapters / (footprint.blocks * footprint.block);
  const double flops = (products + again + (3 + again) * adapters) * footprint.block_flops +
                       (3.5 + again) * costs.attention * footprint.attention_flops +
                       products * footprint.output_flops;
  const double bytes =
      activation_bytes(spec) *
      (samples * ((costs.activations + again) * footprint.kept + costs.logits * footprint.outputs) +
       (products + again) * footprint.parameters);
  const double launches = (1 + again / 3) * (spec.lora > 0 ? 2 : 1) * costs.block_launches * footprint.blocks;
  const double batch_s = samples * flops / rates.flops + bytes / rates.bytes + launches / rates.launches;
  const auto state = static_cast<double>(account_of(footprint, spec).optimizer_state);
  return static_cast<double>(spec.accumulate) * batch_s + costs.update * state / 2 / rates.bytes;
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

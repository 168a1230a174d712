#include "account.h"

#include "bench/results/traits.h"

namespace bench {
namespace {

/// How far CUDA's allocator may be from Model::peak_memory.
constexpr double kError = 0.08;
constexpr double kFp8Error = 0.2;
/// CUDA's context, its kernels and NCCL's buffers, which are outside the allocator.
constexpr double kCudaBytes = 1 << 30;
constexpr double kLibraryBytes = 1 << 29;

/// Ranks that do not shard sum their gradients in buckets that last.
double bucket_bytes(const Footprint& footprint, const Spec& spec) {
  if (spec.ranks == 1 || spec.independent || spec.shards()) return 0;
  return bytes_of(spec.exchange) * (spec.lora > 0 ? footprint.adapters : footprint.parameters);
}

/// Replaces the whole model's weights, gradients and state by a rank's, and adds what it holds whole for a
/// while.
void divide(const Footprint& footprint, const Spec& spec, double& weights, double& gradients,
            double& activations) {
  const auto ranks = static_cast<double>(spec.ranks);
  const double stored = bytes_of(spec.weights);
  const double in_blocks = footprint.blocks * footprint.block;
  const double outside = footprint.parameters - footprint.vectors - in_blocks;
  const double two_blocks = std::min(footprint.blocks, 2.0) * footprint.block;
  const bool full = spec.shard == ShardMode::full && footprint.blocks > 0;
  const double gathered = footprint.blocks > 0 ? gathered_bytes(spec) : stored;
  gradients /= ranks;
  if (spec.lora > 0) {
    if (!full) return;
    weights -= stored * in_blocks * (1 - 1 / ranks);
    activations += gathered * two_blocks;
    return;
  }
  const double whole = gathered * (full ? two_blocks + outside : in_blocks + outside) + 4 * footprint.vectors;
  if (full) {
    weights /= ranks;
    activations += whole;
  } else {
    weights = whole + (gathered == stored ? 0 : weights / ranks);
  }
}

}  // namespace

double gathered_bytes(const Spec& spec) {
  const double computed = is_16_bit(spec.precision) ? 2 : 4;
  return spec.lora > 0 ? std::min(computed, bytes_of(spec.weights)) : computed;
}

WeightType usual_exchange(const Spec& spec) {
  const bool narrow = is_16_bit(spec.precision) || (spec.lora == 0 && spec.weights == WeightType::bf16);
  return spec.shards() && narrow ? WeightType::bf16 : WeightType::fp32;
}

MemoryAccount account_of(const Footprint& footprint, const Spec& spec) {
  const auto whole = [](double bytes) { return static_cast<int64_t>(std::min(bytes, 1e18)); };
  const double matrices = footprint.parameters - footprint.vectors;
  double weights = bytes_of(spec.weights) * matrices + 4 * (footprint.vectors + footprint.adapters);
  const double value_bytes = activation_bytes(spec);
  if (!traits_of(spec).trains)
    return {.weights = whole(weights),
            .activations = whole(value_bytes * rank_samples(spec) * footprint.outputs)};
  const double trained = spec.lora > 0 ? 4 * footprint.adapters : weights;
  const WeightType trained_type = spec.lora > 0 ? WeightType::fp32 : spec.weights;
  // Gradients lie in the buckets if those have their type, and otherwise beside them.
  double gradients = trained + (trained_type == spec.exchange ? 0 : bucket_bytes(footprint, spec));
  // Autocast keeps its copy of the trained weights for the backward pass.
  const bool gets_them_cast = spec.shards() && spec.lora == 0 && footprint.blocks > 0;
  const double casts =
      value_bytes == 2 && trained_type == WeightType::fp32 && !gets_them_cast ? trained / 2 : 0;
  const double kept =
      rank_samples(spec) * (spec.checkpoints() ? footprint.kept_with_checkpointing : footprint.kept);
  double activations = value_bytes * kept + casts;
  if (spec.shards()) divide(footprint, spec, weights, gradients, activations);
  const double state = (spec.optimizer == "sgd" ? 1 : 2) * (spec.shards() ? gradients : trained);
  return {whole(weights), whole(gradients), whole(state), whole(activations)};
}

Need need_of(const Model& model, const Spec& spec, const Room& room) {
  if (room.capability && model.peak_memory != nullptr && traits_of(spec).trains) {
    const auto [allocated, reserved] = model.peak_memory(spec, *room.capability);
    // That is bf16's. In fp8 tuned saves narrower inputs, and eager's casts take float32 copies.
    const double error = spec.precision == Precision::fp8 ? kFp8Error : kError;
    // Warm-up may hold more than the steps that follow it reserve.
    return {std::min(allocated, (1 - error) * reserved), reserved,
            (1 + error) * std::max(allocated, reserved) + kCudaBytes};
  }
  const Footprint footprint = model.footprint(spec);
  const MemoryAccount account = account_of(footprint, spec);
  const auto weights = static_cast<double>(account.weights);
  const auto gradients = static_cast<double>(account.gradients);
  const auto activations = static_cast<double>(account.activations);
  if (!traits_of(spec).trains)
    return {weights + activations, weights + activations,
            2 * weights + 12 * rank_samples(spec) * footprint.outputs + kLibraryBytes};
  const double state = weights + static_cast<double>(account.optimizer_state);
  // Gradients are made as activations are freed, unless they are accumulated or exchanged.
  const double held = spec.accumulate > 1 || spec.shards() ? gradients : bucket_bytes(footprint, spec);
  return {state + std::max(gradients, held + activations), state + gradients + activations + kLibraryBytes,
          1.1 * state + 1.2 * gradients + held + 1.9 * activations + kLibraryBytes};
}

bool Room::surely_holds(const Model& model, const Spec& spec) const {
  return need_of(model, spec, *this).ample <= bytes;
}

int64_t largest_batch(const Model& model, Spec spec, const Room& room, int64_t most) {
  const int64_t sharers = spec.scaling == "weak" ? 1 : spec.ranks;
  const auto spare = [&](int64_t samples) {
    spec.batch_size = samples * sharers;
    return room.bytes - need_of(model, spec, room).ample;
  };
  // Memory grows nearly in step with the batch, so each try is where the line through the last two ends.
  constexpr int kMostAimedTries = 8;
  int64_t fitting = 0;
  int64_t too_many = most + 1;
  std::pair<double, double> before;  // samples, and spare bytes
  for (int64_t samples = 1, tries = 1; too_many - fitting > 1; ++tries) {
    const std::pair now(static_cast<double>(samples), spare(samples));
    (now.second >= 0 ? fitting : too_many) = samples;
    const double each = (before.second - now.second) / (now.first - before.first);
    const double aim = tries > kMostAimedTries ? static_cast<double>(fitting + too_many) / 2
                       : each > 0              ? now.first + now.second / each
                                               : 4 * now.first;
    samples =
        std::max(fitting + 1, static_cast<int64_t>(std::clamp(aim, 0.0, static_cast<double>(too_many - 1))));
    before = now;
  }
  return fitting * sharers;
}

}  // namespace bench

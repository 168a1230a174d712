// The one account of a large model's memory. Results, refusals, `bench plan` and --batch_size max read it.
#pragma once

#include "bench/results/hardware.h"
#include "bench/training/model.h"

namespace bench {

/// Of one rank.
MemoryAccount account_of(const Footprint& footprint, const Spec& spec);

/// The memory of one rank's device.
struct Room {
  double bytes = 0;
  std::optional<int64_t> capability;  // of a GPU

  static Room of(const Gpu& gpu) { return {static_cast<double>(gpu.memory_bytes), gpu.capability}; }
  bool surely_holds(const Model& model, const Spec& spec) const;
};

/// Of one rank, in bytes.
struct Need {
  double least;
  double likely;  // the peak that a result will have
  double ample;   // with the account's error, and the libraries
};
Need need_of(const Model& model, const Spec& spec, const Room& room);

/// The largest --batch_size that surely fits, with at most `most` samples on a rank. 0 if none does.
int64_t largest_batch(const Model& model, Spec spec, const Room& room, int64_t most = 1 << 20);

/// The bytes of a value as the network gets it from the other ranks.
double gathered_bytes(const Spec& spec);
/// bf16 where sharded ranks compute or store in 16 bits, as in FSDP's mixed precision.
WeightType usual_exchange(const Spec& spec);

inline double bytes_of(WeightType type) { return type == WeightType::fp32 ? 4 : 2; }

}  // namespace bench

#pragma once

#include <atomic>
#include <span>

#include "feed.h"

namespace bench {

struct Gathered {
  torch::Tensor inputs;
  torch::Tensor targets;
  torch::Tensor draws;  // only where a transform is still to come
};

/// Puts a split's samples into buffers that a device can copy from. Callable from any thread.
class Gatherer {
 public:
  /// Unless it `finishes` them, pixels stay bytes and the transform is left to the caller.
  Gatherer(Split split, const Device& device, int64_t seed, bool finishes)
      : split_(std::move(split)), device_(device), seed_(seed), finishes_(finishes) {}

  Gathered buffers(int64_t size) const;
  Gathered gather(std::span<const int64_t> samples, int64_t epoch) const;

  /// While it is set, nobody wants the batches that are being read, so they are cut short.
  std::atomic<bool> abandoned = false;

 private:
  Split split_;
  const Device& device_;
  int64_t seed_;
  bool finishes_;
};

}  // namespace bench

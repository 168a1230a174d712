#pragma once

#include <memory>

#include "bench/base/shard.h"
#include "bench/data/data.h"
#include "bench/device/device.h"
#include "bench/ops/op.h"

namespace bench {

struct FeedOptions {
  int64_t batch_size = 1;
  int64_t workers = 0;
  bool shuffle = false;
  int64_t seed = 0;
  Shard shard;                // of each batch
  bool channels_last = true;  // for the tuned engine's images
  int64_t accumulate = 1;     // batches in a step
  ops::Selection compute;
};

/// Brings one split's batches to the device. The order depends on the seed and the epoch, and on nothing
/// else.
class Feed {
 public:
  virtual ~Feed() = default;

  /// Does the shuffling that begin() otherwise would, if it is not part of the timed work. True if it did.
  virtual bool shuffle(int64_t /*epoch*/) { return false; }
  virtual void begin(int64_t epoch) = 0;
  /// Waits until the next step's batches are in hand.
  virtual void fetch() {}
  /// Starts their copy to the device. False if there is nothing to copy.
  virtual bool transfer() { return false; }
  /// This shard of the next of them, which has `size` samples in all, on the device.
  virtual Batch take(int64_t size) = 0;
  /// May come before the epoch's last batch.
  virtual void end() {}

  /// Outside an epoch, stands in for fetch() with a step of `size` samples.
  virtual void fetch_for_rehearsal(int64_t size) = 0;

  virtual bool resident() const { return false; }
  /// Whether take() gives samples where they lie, without a copy. A graph then serves only one step of the
  /// pass.
  virtual bool in_place() const { return false; }
  /// For such a feed: the next batch starts at that sample.
  virtual void seek(int64_t /*sample*/) {}
};

/// LibTorch's DataLoader, then a copy to the device at every step.
std::unique_ptr<Feed> make_loader_feed(const Split& split, const FeedOptions& options, Device& device);

/// The whole split on the device. Where that replays, take() can be captured.
std::unique_ptr<Feed> make_resident_feed(const Split& split, const FeedOptions& options, Device& device);

/// Resident, unless the split is too large for that or has to be read anew each time. Then a loader copies
/// its samples, as small as they are stored, to fixed places on the device, and take() can still be captured.
std::unique_ptr<Feed> make_tuned_feed(const Split& split, const FeedOptions& options, Device& device);

/// The first `size` samples, on the CPU.
Batch first_samples(const Split& split, int64_t size);

}  // namespace bench

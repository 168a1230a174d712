#pragma once

#include <map>

#include "bench/base/scoped.h"
#include "bench/device/device.h"

namespace bench {

/// Sums the parameters' gradients over the ranks. They are copied into a few flat buckets as the backward
/// pass makes them, and a full bucket is summed while that pass goes on.
class GradientExchange : Uncopyable {
 public:
  /// They are summed in `type`. Where steps are `replayed`, a rehearsal tells which parameters no rank uses.
  GradientExchange(const std::vector<torch::Tensor>& parameters, Reducer& reducer, torch::ScalarType type,
                   bool replayed = false);
  ~GradientExchange();

  /// While it holds, gradients only add up in the parameters.
  void hold(bool holding) { holding_ = holding; }
  /// After the backward pass, or in its place for a rank that had no samples. Every gradient is then the sum,
  /// or undefined if no rank had one. Only a rank that lacks one reads from the device to learn which.
  void finish();

 private:
  struct Slot {
    torch::Tensor parameter;
    torch::Tensor view;  // of its bucket, laid out as the parameter is
    unsigned hook = 0;
    bool filled = false;
  };
  struct Bucket {
    torch::Tensor values;
    size_t end;  // of its slots
  };

  /// In their order, which must be the same on every rank.
  void start_full_buckets(const std::vector<int64_t>& lacking = {});

  Reducer& reducer_;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  torch::Tensor users_;  // of each slot, at the end of the last bucket
  bool replayed_;
  std::map<std::vector<int64_t>, std::vector<int64_t>>
      unused_;  // of the slots that this rank lacks, by those
  bool holding_ = false;
  size_t filled_ = 0;  // the slots up to here all are
  size_t started_ = 0;
};

}  // namespace bench

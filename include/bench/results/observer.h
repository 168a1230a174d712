#pragma once

#include "bench/results/result.h"

namespace bench {

struct Progress {
  std::string phase;  // warm-up, train or test
  int64_t epoch = 0;
  int64_t step = 0;  // within the phase
  int64_t steps = 0;
  Reading samples_per_s;
  Reading remaining_s;  // for the whole run
};

/// Means over some consecutive training steps.
struct StepLog {
  int64_t epoch = 0;
  int64_t step = 0;  // the last of them, counted from 1 within the epoch
  double reader_s = 0;
  double batch_s = 0;
  double samples_per_s = 0;
  Reading tokens_per_s;
};

/// Hears of a run as it goes. Progress is an estimate for display and never reaches a Result.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void started(const Result& /*header*/) {}
  virtual void progress(const Progress& /*progress*/) {}
  virtual void epoch_ended(const Epoch& /*epoch*/) {}
  virtual void logged(const StepLog& /*log*/) {}
  /// The figures are final. Only extras, such as the verdict and the files asked for, are still to come.
  virtual void measured(const Result& /*result*/) {}
};

}  // namespace bench

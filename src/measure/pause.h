#pragma once

#include <functional>
#include <thread>

#include "bench/results/result.h"

namespace bench {

/// Seconds on a clock that goes on while the machine is suspended.
double boot_s();

/// Notices when the process stands still, as after Ctrl-Z, in a frozen container or on a suspended machine: a
/// thread of its own then sleeps for much longer than it asked to.
class PauseWatch {
 public:
  explicit PauseWatch(const std::function<double()>& clock_s = boot_s);

  /// The seconds of all pauses since the start.
  double stop();

 private:
  int continuations_before_;
  double short_gaps_s_ = 0;
  double long_gaps_s_ = 0;
  std::jthread sleeper_;
};

/// Adds the warning, if there was a pause.
void note_pause(Result& result, double paused_s);

}  // namespace bench

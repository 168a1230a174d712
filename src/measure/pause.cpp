#include "pause.h"

#include <condition_variable>
#include <ctime>
#include <mutex>
#include <utility>

#include "base/interrupt.h"

namespace bench {
namespace {

constexpr std::chrono::milliseconds kSleep(50);
/// A busy machine can cause a short gap too, so that counts only if the process was told to continue.
constexpr double kShortGapSeconds = 0.2;
constexpr double kLongGapSeconds = 2;

}  // namespace

double boot_s() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

PauseWatch::PauseWatch(const std::function<double()>& clock_s)
    : continuations_before_(continuations()),
      sleeper_([this, clock_s, before_s = clock_s()](const std::stop_token& stop) mutable {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any alarm;
        for (bool stopped = false; !stopped;) {
          stopped = alarm.wait_for(lock, stop, kSleep, [&] { return stop.stop_requested(); });
          const double now_s = clock_s();
          const double gap_s = now_s - std::exchange(before_s, now_s);
          if (gap_s > kShortGapSeconds) (gap_s > kLongGapSeconds ? long_gaps_s_ : short_gaps_s_) += gap_s;
        }
      }) {}

double PauseWatch::stop() {
  sleeper_ = {};
  return long_gaps_s_ + (continuations() > continuations_before_ ? short_gaps_s_ : 0);
}

void note_pause(Result& result, double paused_s) {
  if (paused_s == 0) return;
  add_warning(result.notes, kPaused,
              "the run was paused or suspended for {:.1f} s, so its times are wrong "
              "and it counts in no table or verdict; run it again",
              paused_s);
}

}  // namespace bench

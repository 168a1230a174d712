#pragma once

#include "bench/core/result.h"

namespace bench {

struct Progress {
  std::string phase;  // warm-up, train or test
  int64_t epoch = 0;
  int64_t step = 0;  // within the phase
  int64_t steps = 0;
  Reading samples_per_s;
  Reading remaining_s;  // for the whole run
};

/// Hears of a run as it goes. Progress is an estimate for display and never reaches a Result.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void started(const Result& /*header*/) {}
  virtual void progress(const Progress& /*progress*/) {}
  virtual void epoch_ended(const Epoch& /*epoch*/) {}
};

/// All that a fresh process needs to run a case.
struct Request {
  Spec spec;
  Places places;
  std::vector<Note> notes;  // from planning
  bool list_operators = false;
  double launched_s = 0;  // steady_s() when the process was started
};

}  // namespace bench

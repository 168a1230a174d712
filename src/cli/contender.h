#pragma once

#include <set>

#include "base/process/process.h"
#include "bench/base/flags.h"
#include "results/compare/comparison.h"
#include "workloads/command/command.h"
#include "workloads/sweep/result_writer.h"

namespace bench::cli {

/// How the commands of `ab` are measured.
struct Measurement {
  std::optional<Metric> metric;  // without one they are bench's own, and hand in their results
  double timeout_s;
  std::ostream& err;  // for the end of the output of one that fails
};

/// It lasts until both are spent, so that long runs get enough pairs too.
struct Budget {
  double seconds;
  int64_t pairs;

  bool ends_after(int64_t done, double spent_s, double longest_pair_s) const {
    return done >= pairs && spent_s + longest_pair_s >= seconds;
  }
};
inline constexpr Budget kUsualBudget = {120, 32};

/// One side of `ab`.
class Contender {
 public:
  /// `failure` is the exit status if the command fails with no result.
  Contender(const std::string& command, Measurement& measurement, const Flag& json, FileUses& uses,
            Exit failure);

  /// Runs the command once. Nothing if that was interrupted.
  Runs measure() const;
  void keep(const Runs& runs, int64_t round, const std::string& ab_id, bool last_pair);
  void finish(bool ran_to_its_end);
  Side side() const { return {command_, file_.runs(), is_cut_short(file_.runs())}; }

 private:
  Runs measure_bench() const;
  Runs measure_other() const;
  /// Shows the end of its output first.
  Error stop(const TimedRun& run, Exit status, const std::string& problem) const;
  TimedRun run(const Arguments& words) const;

  std::string command_;  // as it is shown
  Measurement& measurement_;
  Arguments words_;
  ResultWriter writer_;
  Exit failure_;
  std::set<std::string> seen_;
  report::ResultFile file_;
};

}  // namespace bench::cli

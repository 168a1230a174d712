#pragma once

#include <functional>
#include <map>
#include <set>

#include "base/stats/inference.h"
#include "fields.h"

namespace bench {

using Runs = std::vector<Result>;

/// The repeats of one Spec. It points into the runs that it was made from.
struct Case {
  std::vector<const Result*> runs;
  int64_t duplicates = 0;  // further copies of those runs, which count for nothing

  const Spec& spec() const { return runs.front()->spec; }
  /// The run that stands for the case: of those with the commonest verdict, the nearest to its speed.
  const Result& typical() const;
  /// Samples/s of the runs that count.
  std::vector<double> speeds() const;

  /// The case's one figure, wherever it is shown: the geometric mean, as in the tests of a difference.
  Reading speed() const { return rate(&Summary::samples_per_s); }
  std::optional<stats::Interval> interval() const { return stats::geometric_mean_interval(speeds()); }
  /// These two give none unless every run that counts has the figure. A rate is averaged as the speed is.
  Reading rate(Reading Summary::* figure) const;
  Reading median(Reading Summary::* figure) const;

  /// "compute", or "compute (2 of 3 runs)" where the repeats disagree.
  std::optional<std::string> bound() const;
  /// The codes of its warnings, and any status but ok. They go beside its figure.
  std::set<std::string> warnings() const;
  bool failed() const;
  /// How, if it did: "does not fit in memory", or "failed".
  std::string failure() const;
};

/// In the order in which they first appear.
std::vector<Case> cases_of(const Runs& runs);

std::vector<Spec> specs_of(const std::vector<Case>& cases);

/// None for a run that does not count: one that did not finish, or whose times are wrong.
std::optional<double> speed_of(const Result& run);

/// The same for all copies of one run, whatever file or label they have.
std::string identity_of(const Result& run);

bool has_gpu_run(const Runs& runs);

/// The command that made these runs was stopped before its end.
bool is_cut_short(const Runs& runs);

/// Against the case with the fewest ranks that is otherwise the same.
struct Scaling {
  double speed_up;
  double efficiency;  // 1 if the speed grows as the ranks do
};
/// None unless `cases` sweep the ranks.
std::optional<Scaling> scaling_of(const Case& one, const std::vector<Case>& cases);

/// By repeat, the geometric mean of the cases' figures. A round that lacks one of them is left out.
std::map<int64_t, double> rounds_of(const std::vector<Case>& cases,
                                    const std::function<Reading(const Result&)>& figure_of = speed_of);

struct Score {
  std::string suite;
  std::string engine;                // empty where the suite has one score for both
  std::vector<Case> cases;           // those of them that the runs have
  std::string obstacle;              // why there is no score: "gpt2 does not fit in memory"
  std::map<int64_t, double> rounds;  // by repeat: the geometric mean of the cases' samples/s
  double value = 0;
  std::optional<stats::Interval> interval;
  std::set<std::string> warnings;
  bool extra = false;  // of a suite that only some GPUs add to the main one

  /// Within its suite.
  std::string name() const { return engine.empty() ? "score" : engine + " score"; }
  /// Among the scores of a file.
  std::string title() const { return extra ? suite + " score" : name(); }
};

/// What the suite gives, the tuned score before the eager one, and then that of a suite that follows it.
/// Empty unless the runs are all of those.
/// A score needs a round with all of its cases and no failure, so leaving a case out never raises it.
std::vector<Score> attempted_scores(const std::vector<Case>& cases);
/// Those that there was no obstacle to.
std::vector<Score> scores_of(const Runs& runs);

}  // namespace bench

#pragma once

#include <map>

#include "bench/core/json.h"
#include "bench/stats/inference.h"

namespace bench::report {

using Runs = std::vector<Result>;
using FieldNames = std::vector<std::string>;

/// The repeats of one Spec. It points into the runs that it was made from.
struct Case {
  std::vector<const Result*> runs;

  const Spec& spec() const { return runs.front()->spec; }
  /// A run that has the facts of the machine and the model, if any does.
  const Result& typical() const;
  /// Samples/s of the runs that finished.
  std::vector<double> speeds() const;
  /// None unless every run that finished has the figure.
  Reading median(Reading Summary::* figure) const;
  Reading speed() const { return median(&Summary::samples_per_s); }
  bool failed() const;
};

/// In the order in which they first appear.
std::vector<Case> cases_of(const Runs& runs);

std::optional<double> speed_of(const Result& run);

std::map<std::string, std::string> values_of(const Spec& spec);

/// `fields`, followed by as few others as tell the specs of each group apart. One that only follows another,
/// as lr follows the optimizer, is left out, and so are the `excluded`.
FieldNames distinguishing_fields(const std::vector<std::vector<Spec>>& groups, FieldNames fields = {},
                                 const FieldNames& excluded = {});
std::vector<Spec> specs_of(const std::vector<Case>& cases);

/// "lenet tuned batch_size=64".
std::string describe(const Spec& spec, const FieldNames& fields);

/// Against the case with the fewest ranks that is otherwise the same.
struct Scaling {
  double speed_up;
  double efficiency;  // 1 if the speed grows as the ranks do
};
/// None unless `cases` sweep the ranks.
std::optional<Scaling> scaling_of(const Case& one, const std::vector<Case>& cases);

/// "9,800 to 10,400", or "-".
std::string interval_text(const std::optional<stats::Interval>& interval);

struct Score {
  std::string suite;
  std::map<int64_t, double> rounds;  // by repeat: the geometric mean of the cases' samples/s
  double value = 0;
  std::optional<stats::Interval> interval;
};

/// None unless the runs are a suite's, none failed, and at least one round has all its cases.
std::optional<Score> score_of(const Runs& runs);

}  // namespace bench::report

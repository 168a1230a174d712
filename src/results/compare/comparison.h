#pragma once

#include "bench/base/flag.h"
#include "bench/results/traits.h"
#include "cases.h"

namespace bench {

struct Side {
  std::string name;
  Runs runs;
  bool cut_short = false;      // the file that they are from
  std::optional<Price> price;  // given afterwards, in place of the one that they were saved with
};

struct CompareOptions {
  FieldNames vary;                    // fields that may differ between matched cases
  std::optional<double> fail_slower;  // as a fraction of A's speed
  bool fail_inconclusive = true;      // a slowdown that is not ruled out fails the gate too
  int64_t candidates = 1;             // how many sides are set against this baseline
};

/// Why a row has no verdict.
enum class Problem {
  none,
  failed_in_a,
  failed_in_b,
  missing_in_b,
  only_in_b,
  paused_in_a,
  paused_in_b,
  exceeds_peak_in_a,
  exceeds_peak_in_b,
  same_runs
};

enum class Gate { passed, not_ruled_out, undecided, failed };

struct Difference {
  std::string name, a, b;

  std::string text() const { return fmt::format("{}: {} in A, {} in B", name, a, b); }
  bool operator==(const Difference&) const = default;
};

struct Comparison {
  struct Row {
    std::string name;
    bool is_score = false;     // a suite's, and not a case
    std::vector<double> a, b;  // speeds
    std::optional<stats::Judgement> judgement;
    Problem problem = Problem::none;
    bool stalled_in_b = false;  // where A learned
    bool fell_back = false;     // to the CPU, though a GPU was asked for
    Gate gate = Gate::passed;
    std::set<std::string> warnings;  // of either side
    std::string short_name;          // without the settings that its other ones imply; empty if it has none
  };

  std::string name_a, name_b;
  std::string shared;  // the work that all rows have in common
  Spec spec;           // of A's first case
  Traits traits;       // of that work
  std::vector<Row> rows;
  std::vector<Difference> differences;  // of machines and settings
  std::vector<std::string> warnings;    // why the figures or the gate are doubtful
  std::vector<std::string> left_out;    // parts of a suite that one side alone ran: "A's suite large-2"
  FieldNames unlike;                    // if no case matched: the fields that keep the nearest two apart
  CompareOptions options;
  bool paired = false;        // by one `bench ab`: runs with the same `repeat` were made together
  bool budget_ended = false;  // of that `ab`
  Reading pair_s;             // known to that `ab` alone

  bool fails_gate(const Row& row) const {
    return row.gate == Gate::failed || (row.gate == Gate::not_ruled_out && options.fail_inconclusive);
  }
  bool fails_gate() const;

  /// The loss of speed that "same" rules out.
  double margin() const { return options.fail_slower.value_or(stats::Rules().margin); }
};

/// Throws Error for sides that may never be compared: other suite versions, or other revisions of a model.
Comparison compare(const Side& a, const Side& b, const CompareOptions& options);

/// Of two runs' machines and settings.
std::vector<Difference> differences_of(const Result& x, const Result& y);

/// The fields that define the work and have different values.
FieldNames unlike_fields(const Spec& a, const Spec& b);

}  // namespace bench

#pragma once

#include "bench/report/cases.h"

namespace bench::report {

struct Side {
  std::string name;
  Runs runs;
};

struct CompareOptions {
  FieldNames vary;                    // fields that may differ between matched cases
  std::optional<double> fail_slower;  // as a fraction of A's speed
  bool paired = false;                // runs with the same `repeat` were made together
  int64_t candidates = 1;             // how many sides are set against this baseline
};

struct Comparison {
  struct Row {
    std::string name;
    std::vector<double> a, b;  // speeds
    std::optional<stats::Judgement> judgement;
    std::string problem;  // "failed in B", "missing in B", "failed in A" or "only in B"
    bool fails_gate = false;
  };

  std::string name_a, name_b;
  std::string shared;  // the work that all rows have in common
  std::vector<Row> rows;
  std::vector<std::string> differences;  // of machines and settings
  std::vector<std::string> warnings;     // why the figures or the gate are doubtful
  FieldNames unlike;                     // if no case matched: the fields that keep the nearest two apart
  CompareOptions options;

  bool fails_gate() const;
  /// There is a gate, and a case with too few runs for it ever to fail.
  bool gate_undecided() const;
  /// The loss of speed that "same" rules out.
  double margin() const { return options.fail_slower.value_or(stats::Rules().margin); }
};

/// Throws Error for sides that may never be compared: other suite versions, or other revisions of a model.
Comparison compare(const Side& a, const Side& b, const CompareOptions& options);

/// The fields that define the work and have different values.
FieldNames unlike_fields(const Spec& a, const Spec& b);

/// `format` is text, markdown or json.
std::string render(const std::vector<Comparison>& comparisons, const std::string& format);

}  // namespace bench::report

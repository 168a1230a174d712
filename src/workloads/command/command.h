// Any program as the work: `bench ab --metric` starts it, and has only its time and its output to go by.
#pragma once

#include "bench/results/result.h"
#include "bench/results/traits.h"
#include "metric.h"

namespace bench {

/// Null unless the Spec is such a command's.
const Traits* command_traits(const Spec& spec);

class Metric {
 public:
  /// `text` is "wall" or a regular expression. Throws Error.
  Metric(const std::string& text, bool lower_is_better);

  bool is_wall() const { return !pattern_; }
  /// None if the output has no match. Throws Error for a match that is no figure, or is in another unit than
  /// the first, which is the baseline's.
  std::optional<Result> result_of(double wall_s, std::string_view output);

 private:
  void check_unit(const Figure& figure);

  std::optional<Figure> first_;
  std::optional<FigurePattern> pattern_;
  Spec spec_;
};

}  // namespace bench

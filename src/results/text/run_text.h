#pragma once

#include <string>

#include "display.h"
#include "wording.h"

namespace bench::report {

/// One run for a person to read, in three parts so that it can be printed as it goes.
struct RunStyle {
  std::string (*header)(const Result& result, const Display& display);
  /// `loss_sum` is of the epochs' training losses up to this one.
  std::string (*epoch)(const Result& result, const Epoch& epoch, double loss_sum, const Display& display);
  std::string (*summary)(const Result& result, const Display& display);

  std::string whole(const std::vector<Result>& runs, const Display& display = {}) const;
};

extern const RunStyle kTextStyle;

/// A line for each fact, which --verbose adds to the summary.
std::string run_facts(const Result& result);

/// The log of the Python benchmark that bench replaces, for scripts that read it.
extern const RunStyle kClassicStyle;

}  // namespace bench::report

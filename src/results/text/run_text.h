#pragma once

#include <string>

#include "wording.h"

namespace bench::report {

/// One run for a person to read, in three parts so that it can be printed as it goes.
struct RunStyle {
  std::string (*header)(const Result& result);
  /// `loss_sum` is of the epochs' training losses up to this one.
  std::string (*epoch)(const Result& result, const Epoch& epoch, double loss_sum);
  std::string (*summary)(const Result& result);

  std::string whole(const std::vector<Result>& runs) const;
};

extern const RunStyle kTextStyle;

/// The log of the Python benchmark that bench replaces, for scripts that read it.
extern const RunStyle kClassicStyle;

}  // namespace bench::report

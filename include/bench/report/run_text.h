#pragma once

#include <string>

#include "bench/core/result.h"
#include "bench/core/traits.h"

namespace bench::report {

/// One run for a person to read, in three parts so that it can be printed as it goes.
struct RunStyle {
  std::string (*header)(const Result& result);
  /// `loss_sum` is of the epochs' training losses up to this one.
  std::string (*epoch)(const Result& result, const Epoch& epoch, double loss_sum);
  std::string (*summary)(const Result& result);

  std::string whole(const Result& result) const;
};

extern const RunStyle kTextStyle;

/// The log of the Python benchmark that bench replaces, for scripts that read it.
extern const RunStyle kClassicStyle;

/// "CPU (AMD EPYC, 2 threads)" or "NVIDIA H100 (cuda:0)".
std::string device_title(const Result& result);

/// For a run that has no figure to show: its status, or "paused".
std::string outcome_of(const Result& result);

/// How a model's metric is shown.
struct MetricStyle {
  std::string title;                // "PSNR"
  std::string mark;                 // for a heading: "dB"
  std::string unit;                 // after a value: " dB"
  std::optional<int> decimals = 2;  // none for four significant digits
  bool from_loss = false;           // it restates the loss, and a validation pass has it too
  std::string text(Reading value) const;
};
MetricStyle metric_style(const Result& result);

enum class Severity { note, warning, error };
Severity severity_of(const Note& note);
/// "warning: ..." or "note: ...", as one line.
std::string note_line(const Note& note);

}  // namespace bench::report

// How figures, devices and notes are put, wherever they are shown.
#pragma once

#include <set>

#include "base/stats/inference.h"
#include "bench/base/flag.h"
#include "bench/results/result.h"
#include "bench/results/traits.h"

namespace bench::report {

/// "12.35" and its suffix; "-" for a reading that is absent and "nan" for one that is not finite.
std::string figure(Reading value, int decimals, const std::string& suffix = "");

/// To three digits: "0.0123", "1.00", "1,230".
std::string ratio_text(double ratio);

/// "12,345" or "-".
std::string rate(Reading value);

/// " (warnings: drift, other_load)", or nothing.
std::string warnings_text(const std::set<std::string>& warnings);
/// "9,800 to 10,400", or "-".
std::string interval_text(const std::optional<stats::Interval>& interval);

// To three digits, in the unit that suits them.
std::string time_text(double seconds);           // 20.4 ms, 7.20 s
std::string count_text(int64_t count);           // 4.88M
std::string size_text(double bytes);             // 64 KiB, 5.60 GiB
std::string flops_text(double flops_per_s);      // 27.5 GFLOP/s, 665 TFLOP/s
std::string bandwidth_text(double bytes_per_s);  // 786 MB/s, 52.0 GB/s

/// "GPT-2 124M", by its real size, or "LeNet".
std::string model_title(const Result& result);
/// "weights 513 MiB, gradients 513 MiB, ...", without the kinds that there are none of.
std::string memory_text(const MemoryAccount& memory);
/// One for each kind: "all-gather: waited 12.0 ms a step, at 310 GB/s of bus bandwidth".
std::vector<std::string> collective_texts(const Result& result);
/// "4.88M of 139M parameters train".
std::string trainable_text(const ModelFacts& model);
/// In a description of the Spec, puts the sizes that are not the preset's in place of its name.
std::string with_real_sizes(const std::string& description, const Spec& spec);

/// "CPU (AMD EPYC, 2 threads)" or "NVIDIA H100 (cuda:0)".
std::string device_title(const Result& result);

/// "2 cores", or "a quota of 0.5 cores".
std::string cores_text(const Machine& machine);

/// "2.5 an hour", and the part of that which the run is charged, unless that is all.
std::string price_text(const Price& price, const Result& run);
/// The one that was saved with it.
std::optional<Price> price_of(const Result& run);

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

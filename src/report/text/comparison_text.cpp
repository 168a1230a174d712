#include <fmt/format.h>

#include <algorithm>

#include "bench/core/text.h"
#include "bench/report/comparison_text.h"
#include "bench/report/table.h"

namespace bench::report {
namespace {

using Row = Comparison::Row;

Reading centre(const std::vector<double>& speeds, const Traits& traits) {
  if (speeds.empty()) return std::nullopt;
  return traits.inverse ? 1 / stats::geometric_mean(speeds) : stats::geometric_mean(speeds);
}

std::string verdict_text(const Row& row, const Comparison& comparison) {
  const bool paired = comparison.paired;
  std::string text = outcome_text(row);
  if (!row.judgement) return text;
  if (row.judgement->verdict == stats::Verdict::same)
    text += fmt::format(" within {:g}%", 100 * comparison.margin());
  if (const auto more = row.judgement->more_repeats) {
    text += fmt::format(": about {} more {}{}", *more, paired ? "pair" : "repeat", *more == 1 ? "" : "s");
  } else if (!row.judgement->interval) {
    text += paired ? ": one pair" : ": a single run; use --repeat 5";
  }
  return text;
}

Table table_of(const Comparison& comparison) {
  const Traits& traits = comparison.traits;
  const std::string unit = traits.figure.empty() ? "samples/s" : traits.figure;
  Table table(
      {"case", "A " + unit, "B " + unit, "runs", traits.inverse ? "A/B" : "B/A", "interval", "verdict"}, 1,
      /*last_is_text=*/true);
  for (const Row& row : comparison.rows) {
    const auto interval = row.judgement ? row.judgement->interval : std::nullopt;
    table.add({row.name, rate(centre(row.a, traits)), rate(centre(row.b, traits)),
               fmt::format("{}+{}", row.a.size(), row.b.size()),
               row.judgement ? figure(row.judgement->ratio, 3) : "-",
               interval ? fmt::format("{:.3f} to {:.3f}", interval->low, interval->high) : "no interval",
               verdict_text(row, comparison) + (comparison.fails_gate(row) ? " (fails the gate)" : "") +
                   warnings_text(row.warnings)});
  }
  return table;
}

std::string gate_text(const Comparison& comparison) {
  const double percent = 100 * *comparison.options.fail_slower;
  const auto open = std::ranges::count(comparison.rows, Gate::not_ruled_out, &Row::gate);
  if (std::ranges::count(comparison.rows, Gate::failed, &Row::gate) > 0)
    return fmt::format("Gate failed: a case is at least {:g}% slower, failed or missing.", percent);
  if (comparison.fails_gate()) {
    return fmt::format("Gate failed: a slowdown of {:g}% is not ruled out for {}; raise {}.", percent,
                       counted(open, "case"), comparison.paired ? "--budget" : "--repeat");
  }
  if (const auto reason = why_undecided(comparison)) return "Gate not decided: " + *reason + ".";
  return fmt::format(
      "Gate passed: no case is shown to be {:g}% slower{}.", percent,
      open == 0 ? "" : fmt::format(", though that is not ruled out for {} (see --fail-inconclusive)", open));
}

}  // namespace

std::string outcome_text(const Row& row, const std::string& a, const std::string& b) {
  if (row.judgement) return to_string(row.judgement->verdict);
  return std::array<std::string, 10>{"",
                                     "failed in " + a,
                                     "failed in " + b,
                                     "missing in " + b,
                                     "only in " + b,
                                     "paused in " + a,
                                     "paused in " + b,
                                     "above the GPU's peak in " + a,
                                     "above the GPU's peak in " + b,
                                     "the same runs"}
      .at(static_cast<size_t>(row.problem));
}

std::optional<std::string> why_undecided(const Comparison& comparison) {
  const auto row = std::ranges::find(comparison.rows, Gate::undecided, &Row::gate);
  if (row == comparison.rows.end()) return std::nullopt;
  switch (row->problem) {
    case Problem::failed_in_a:
    case Problem::only_in_b:
      return fmt::format("the baseline failed or was interrupted, and has no figure for {}; measure it again",
                         row->name);
    case Problem::paused_in_a:
    case Problem::paused_in_b:
      return fmt::format("{} was {}; measure it again", row->name, outcome_text(*row));
    case Problem::exceeds_peak_in_a:
    case Problem::exceeds_peak_in_b:
      return fmt::format("{} was {}, so its timing is wrong; check that GPU with 'bench health'", row->name,
                         outcome_text(*row));
    case Problem::same_runs:
      return "A and B hold the same runs; give it two measurements";
    default:
      return fmt::format("there are too few runs; {}", comparison.paired
                                                           ? "raise --budget or shorten the runs"
                                                           : "measure both sides with --repeat 5");
  }
}

std::string unlike_text(const FieldNames& unlike) {
  const bool namesakes =
      std::ranges::any_of(unlike, [](const std::string& field) { return field.ends_with("_digest"); });
  return fmt::format("they differ in {}{}; to compare them anyway, give --vary {}", join(unlike, " and "),
                     namesakes ? ", as files of one name and other contents do" : "", join(unlike, ","));
}

std::string comparison_text(const Comparison& comparison, bool markdown) {
  const Table table = table_of(comparison);
  std::vector<std::string> lines;
  if (!comparison.unlike.empty()) {
    lines.push_back("No case matches: " + unlike_text(comparison.unlike) + ".");
  }
  for (const std::string& difference : comparison.differences) lines.push_back("differs in " + difference);
  for (const std::string& warning : comparison.warnings) lines.push_back("warning: " + warning);
  if (comparison.options.fail_slower) lines.push_back(gate_text(comparison));
  return paragraph({"A: " + comparison.name_a, "B: " + comparison.name_b, comparison.shared}, markdown) +
         "\n" + (markdown ? table.markdown() : table.text()) +
         (lines.empty() ? "" : "\n" + paragraph(lines, markdown));
}

}  // namespace bench::report

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "comparison_text.h"
#include "table.h"

namespace bench::report {
namespace {

using Row = Comparison::Row;

/// With a judgement, of the runs that its ratio is from.
std::string centre(const std::vector<double>& speeds, const Row& row, double stats::Judgement::* side,
                   const Traits& traits, const Display& display) {
  if (speeds.empty()) return rate(std::nullopt);
  const double speed = row.judgement ? *row.judgement.*side : stats::geometric_mean(speeds);
  return display.rate(traits.inverse ? 1 / speed : speed);
}

std::string verdict_text(const Row& row, const Comparison& comparison, const Display& display) {
  const bool paired = comparison.paired;
  std::string text = outcome_text(row);
  if (!row.judgement) return text;
  if (row.judgement->verdict == stats::Verdict::same)
    text += fmt::format(" within {:g}%", 100 * comparison.margin());
  if (const auto more = row.judgement->more_repeats) {
    text += fmt::format(": about {} more {}{}", *more, paired ? "pair" : "repeat", *more == 1 ? "" : "s");
  } else if (!row.judgement->interval && display.full()) {
    text += paired ? ": one pair" : ": a single run; use --repeat 5";
  }
  return text;
}

/// What the rows that are not ruled out do rule out, and what would have decided them.
std::string ways_to_decide(const Comparison& comparison) {
  double lowest = 1;
  double runs = 0;
  for (const Row& row : comparison.rows) {
    if (row.gate != Gate::not_ruled_out) continue;
    lowest = std::min(lowest, row.judgement->interval->low);
    const auto more = row.judgement->more_to_decide;
    runs =
        std::max(runs, more ? static_cast<double>(std::min(row.a.size(), row.b.size()) + *more) : INFINITY);
  }
  const double percent = std::floor(100 * (1 - lowest)) + 1;
  std::vector<std::string> ways;
  if (percent < 100) ways.push_back(fmt::format("--fail-slower {:.0f}%", percent));
  if (std::isfinite(runs)) {
    ways.push_back(!comparison.paired ? fmt::format("about --repeat {:.0f}", runs)
                   : comparison.pair_s
                       ? fmt::format("about --budget {:.0f}", std::ceil((runs + 1) * *comparison.pair_s))
                       : fmt::format("about {:.0f} pairs", runs));
  }
  return ways.empty() ? "" : fmt::format(" It would have been decided by {}.", join(ways, ", or by "));
}

std::string gate_text(const Comparison& comparison) {
  const double percent = 100 * *comparison.options.fail_slower;
  const auto open = std::ranges::count(comparison.rows, Gate::not_ruled_out, &Row::gate);
  if (std::ranges::any_of(comparison.rows,
                          [](const Row& row) { return row.stalled_in_b && row.gate == Gate::failed; }))
    return "Gate failed: A learned, and B stalled.";
  if (std::ranges::count(comparison.rows, Gate::failed, &Row::gate) > 0)
    return fmt::format("Gate failed: a case is at least {:g}% slower, failed or missing.", percent);
  if (comparison.fails_gate()) {
    return fmt::format("Gate failed: a slowdown of {:g}% is not ruled out for {}.{}", percent,
                       counted(open, "case"), ways_to_decide(comparison));
  }
  if (const auto reason = why_undecided(comparison)) return "Gate not decided: " + *reason + ".";
  if (open == 0) return fmt::format("Gate passed: a slowdown of {:g}% is ruled out.", percent);
  return fmt::format("Gate passed under --pass-inconclusive: a slowdown of {:g}% is not ruled out for {}.{}",
                     percent, counted(open, "case"), ways_to_decide(comparison));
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
  if (row->fell_back) {
    return fmt::format("{} fell back to the CPU; run it where there is a GPU, or with --device cpu",
                       row->name);
  }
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
      if (comparison.pair_s)
        return fmt::format("one pair gives no interval; give a --budget of {:.0f} or more, or none",
                           std::ceil(6 * *comparison.pair_s));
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

Table comparison_table(const Comparison& comparison, const Display& display) {
  const Traits& traits = comparison.traits;
  const std::string unit = traits.figure.empty() ? "samples/s" : traits.figure;
  const char* ratio = !display.full() ? "B's speed" : traits.inverse ? "A/B" : "B/A";
  Table table({"case", "A " + unit, "B " + unit, "runs", ratio, "interval", "verdict"}, 1,
              /*last_is_text=*/true);
  const auto times = [&](double value) { return display.full() ? figure(value, 3) : ratio_text(value); };
  for (const Row& row : comparison.rows) {
    const auto interval = row.judgement ? row.judgement->interval : std::nullopt;
    table.add({display.full() || row.short_name.empty() ? row.name : row.short_name,
               centre(row.a, row, &stats::Judgement::a, traits, display),
               centre(row.b, row, &stats::Judgement::b, traits, display),
               fmt::format("{}+{}", row.a.size(), row.b.size()),
               row.judgement ? times(row.judgement->ratio) + (display.full() ? "" : "x") : "-",
               interval ? times(interval->low) + " to " + times(interval->high) : "no interval",
               verdict_text(row, comparison, display) +
                   (comparison.fails_gate(row) ? " (fails the gate)" : "") +
                   (display.full()         ? warnings_text(row.warnings)
                    : row.warnings.empty() ? ""
                                           : " *")});
  }
  if (display.full()) return table;
  table.drop_empty_columns();
  table.spare = {"runs"};
  return table;
}

std::vector<std::string> comparison_notes(const Comparison& comparison, const Display& display) {
  std::vector<std::string> lines;
  if (!comparison.unlike.empty()) {
    lines.push_back("No case matches: " + unlike_text(comparison.unlike) + ".");
  }
  if (!comparison.left_out.empty())
    lines.push_back("Left out, since the other did not run it: " + listed(comparison.left_out) + ".");
  if (const auto& judgement = comparison.rows.back().judgement; judgement && judgement->trimmed > 0) {
    lines.push_back(
        fmt::format("The figures leave out the {} with the highest ratios, and as many with the lowest.",
                    counted(judgement->trimmed, "pair")));
  }
  if (display.full()) {
    for (const Difference& difference : comparison.differences)
      lines.push_back("differs in " + difference.text());
  } else if (!comparison.differences.empty()) {
    constexpr size_t kShortValues = 40;
    const auto names = mapped(comparison.differences, [](const Difference& one) {
      return one.a.size() + one.b.size() > kShortValues ? one.name
                                                        : fmt::format("{} ({}; {})", one.name, one.a, one.b);
    });
    lines.push_back("A and B differ in " + listed(names) + ".");
  }
  for (const std::string& warning : comparison.warnings)
    lines.push_back((display.full() ? "warning: " : "* ") + warning);
  if (comparison.options.fail_slower) lines.push_back(gate_text(comparison));
  return lines;
}

std::string comparison_text(const Comparison& comparison, const Display& display) {
  const bool markdown = display.markdown;
  const std::vector<std::string> lines = comparison_notes(comparison, display);
  const std::string shared =
      markdown ? comparison.shared : with_real_sizes(comparison.shared, comparison.spec);
  return paragraph({"A: " + comparison.name_a, "B: " + comparison.name_b, shared}, markdown) + "\n" +
         comparison_table(comparison, display).shown(display) +
         (lines.empty() ? "" : "\n" + paragraph(lines, markdown));
}

}  // namespace bench::report

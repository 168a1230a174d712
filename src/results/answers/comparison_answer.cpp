#include "answers.h"
#include "bench/base/ranges.h"
#include "results/text/comparison_text.h"
#include "results/text/sweep_text.h"
#include "tally.h"

namespace bench::report {
namespace {

std::string finding(const Comparison& comparison, const Tally& tally, const std::string& a,
                    const std::string& b) {
  using enum stats::Verdict;
  if (tally.ratios.empty()) return "No case has a figure in both";
  const double ratio = tally.ratio();
  const std::string& winner = ratio >= 1 ? b : a;
  const std::string& loser = ratio >= 1 ? a : b;
  std::string times = fmt::format("{}x as fast as {}", ratio_text(std::max(ratio, 1 / ratio)), loser);
  if (tally.has(faster) && tally.has(slower))
    return fmt::format("Whether {} or {} is faster depends on the case", winner, loser);
  if (tally.has(ratio >= 1 ? faster : slower)) {
    const auto range = tally.only != nullptr ? tally.only->judgement->interval : std::nullopt;
    if (!range) return fmt::format("{} is {}{}", winner, times, tally.ratios.size() > 1 ? " on average" : "");
    return fmt::format("{} is {} ({} to {})", winner, times,
                       ratio_text(ratio >= 1 ? range->low : 1 / range->high),
                       ratio_text(ratio >= 1 ? range->high : 1 / range->low));
  }
  if (tally.has(same) && !tally.has(inconclusive) && !tally.has(faster) && !tally.has(slower))
    return fmt::format("{} and {} are the same within {:g}%", a, b, 100 * comparison.margin());
  return fmt::format("{} measured {}, which may be noise", winner, times);
}

/// Without the sizes that a preset implies.
std::string shared_work(const Comparison& comparison) {
  const Spec& spec = comparison.spec;
  const FieldNames implied = without(parameter_names({spec}), shape_fields({spec}, {}));
  std::vector<std::string> words = split(comparison.shared, ' ');
  std::erase_if(words, [&](const std::string& word) { return contains(implied, split(word, '=')[0]); });
  return with_real_sizes(join(words, " "), spec);
}

}  // namespace

Tally::Tally(const Comparison& comparison) {
  for (const Comparison::Row& row : comparison.rows) {
    if (row.judgement && only == nullptr && (row.is_score || comparison.rows.size() == 1)) only = &row;
    warnings.insert(row.warnings.begin(), row.warnings.end());
    if (row.is_score) continue;
    ++cases;
    if (!row.judgement) continue;
    ratios.push_back(row.judgement->ratio);
    verdicts.insert(row.judgement->verdict);
  }
}

Answer comparison_answer(const Comparison& comparison, const std::string& a, const std::string& b) {
  const Tally tally(comparison);
  const bool in_part = !tally.ratios.empty() && tally.ratios.size() < tally.cases;
  Answer answer{finding(comparison, tally, a, b) +
                    (in_part ? fmt::format(", by {} of {} cases.", tally.ratios.size(), tally.cases) : "."),
                comparison_table(comparison, {})};
  std::vector<std::string>& lines = answer.lines;
  if (tally.only != nullptr && tally.only->is_score)
    lines.push_back("That ratio is of the " + tally.only->name + ".");
  const auto lacks_interval = [](const Comparison::Row& row) {
    return row.judgement && !row.judgement->interval;
  };
  if (std::ranges::any_of(comparison.rows, lacks_interval))
    lines.emplace_back(comparison.paired ? "One pair gives no interval."
                                         : "A single run gives no interval; use --repeat 5.");
  lines.insert(lines.end(), {"A: " + comparison.name_a, "B: " + comparison.name_b, shared_work(comparison)});
  if (!tally.warnings.empty() && comparison.warnings.empty())
    lines.push_back("* " + warnings_in_words(tally.warnings));
  std::ranges::move(comparison_notes(comparison, {}), std::back_inserter(lines));
  return answer;
}

}  // namespace bench::report

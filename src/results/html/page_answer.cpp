#include <algorithm>

#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "html.h"
#include "results/answers/tally.h"
#include "results/text/comparison_text.h"

namespace bench::report {
namespace {

/// Files that have cases in common with the first of them.
struct Contest {
  const Side* baseline;
  std::vector<Comparison> comparisons;
};

/// Why it could not, if so.
std::optional<std::string> enter(Contest& contest, const Side& side, const CompareOptions& options) {
  try {
    Comparison comparison = compare(*contest.baseline, side, options);
    if (Tally(comparison).ratios.empty()) {
      if (!comparison.unlike.empty()) return unlike_text(comparison.unlike);
      return comparison.rows[0].problem == Problem::same_runs ? "they hold the same runs"
                                                              : "no case has a figure in both";
    }
    contest.comparisons.push_back(std::move(comparison));
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

Answer pair_answer(Comparison comparison) {
  // The machines have a section of their own.
  const auto facts = mapped(fields_of(Machine()), &Field::name);
  std::erase_if(comparison.differences, [&](const Difference& one) { return contains(facts, one.name); });
  Answer answer = comparison_answer(comparison, comparison.name_a, comparison.name_b);
  if (answer.table) {  // a phone has room for the ratio alone
    for (const std::string& heading : answer.table->rows()[0]) {
      if (heading.starts_with("A ") || heading.starts_with("B ")) answer.table->spare.push_back(heading);
    }
  }
  const auto has_interval = [](const Comparison::Row& row) {
    return row.judgement && row.judgement->interval;
  };
  if (std::ranges::count_if(comparison.rows, has_interval) > 1)
    answer.lines.emplace_back(
        "These intervals hold all at once with 95% confidence, so each is wider than it would be alone.");
  return answer;
}

/// For several answers.
Answer overview(const std::vector<Contest>& contests, const std::vector<Answer>& answers, size_t files) {
  bool alike = contests.size() == 1 && contests[0].comparisons.size() == answers.size();
  std::pair<double, std::string> fastest = {1, contests.empty() ? "" : contests[0].baseline->name};
  for (const Comparison& comparison : alike ? contests[0].comparisons : std::vector<Comparison>()) {
    const Tally tally(comparison);
    alike = alike && tally.ratios.size() == tally.cases;
    fastest = std::max(fastest, {tally.ratio(), comparison.name_b});
  }
  return {alike ? fmt::format("Of {} files, {} measured fastest.", files, fastest.second)
                : fmt::format("These {} files do not all hold the same work.", files),
          std::nullopt, mapped(answers, &Answer::headline)};
}

}  // namespace

std::vector<Answer> file_answers(const std::vector<Side>& sides, const FieldNames& vary) {
  const auto is_rival = [](const Side& side) { return !traits_of(side.runs[0].spec).watched; };
  const auto rivals = std::ranges::count_if(sides, is_rival);
  std::vector<Contest> contests;
  std::vector<std::string> unanswered;
  std::set<std::string> compared;
  for (const Side& side : sides) {
    if (!is_rival(side)) continue;
    std::vector<std::string> reasons;
    for (Contest& contest : contests) {
      if (compared.contains(side.name) || contest.baseline->runs[0].spec.command != side.runs[0].spec.command)
        continue;
      if (const auto reason = enter(contest, side, {.vary = vary, .candidates = rivals - 1})) {
        reasons.push_back(
            fmt::format("{} and {} are not compared: {}.", contest.baseline->name, side.name, *reason));
      } else {
        compared.insert({contest.baseline->name, side.name});
      }
    }
    if (compared.contains(side.name)) continue;
    contests.push_back({&side});
    if (!reasons.empty()) unanswered.push_back(reasons[0]);
  }

  std::vector<Answer> answers;
  for (const Contest& contest : contests)
    std::ranges::transform(contest.comparisons, std::back_inserter(answers), pair_answer);
  for (const Side& side : sides) {
    if (compared.contains(side.name) || !is_rival(side)) continue;
    Answer& answer = answers.emplace_back(sweep_answer(cases_of(side.runs), side.price));
    if (sides.size() > 1) answer.headline.insert(0, side.name + ": ");
  }
  if (answers.size() > 1) answers.insert(answers.begin(), overview(contests, answers, rivals));
  if (!answers.empty()) answers[0].lines.insert(answers[0].lines.end(), unanswered.begin(), unanswered.end());
  for (const Side& side : sides) {
    if (is_rival(side)) continue;
    const Result& run = side.runs[0];
    answers.push_back(run.profile && !run.has_note(kExceedsPeak) ? profile_answer(run, {})
                                                                 : sweep_answer(cases_of(side.runs)));
  }
  return answers;
}

}  // namespace bench::report

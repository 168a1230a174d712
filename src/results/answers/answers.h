// What a person sees first, in the terminal and on the page: the answer, then its evidence.
#pragma once

#include "bench/results/layer_view.h"
#include "results/compare/ranking.h"
#include "results/plan.h"
#include "results/text/table.h"

namespace bench::report {

struct Answer {
  std::string headline;
  std::optional<Table> table;
  std::vector<std::string> lines;
  std::string problems;  // for the terminal, under the headline; the page has a grid in their place

  std::string text(size_t columns) const;
};

/// "Computing sets the pace. Try --engine tuned."
std::string advice_line(const Verdict& verdict);
/// The few lines after a run's epochs.
std::string run_answer(const Result& run);
Answer profile_answer(const Result& run, const LayerView& view);
/// Of one case or many. A `given` price is in place of the one that they were saved with.
Answer sweep_answer(const std::vector<Case>& cases, const std::optional<Price>& given = {});

/// The sides go by `a` and `b` in the headline.
Answer comparison_answer(const Comparison& comparison, const std::string& a, const std::string& b);

Answer ranking_answer(const Standings& standings, const Ranking& ranking);
/// The rankings, the trends, and the health that neither has, the most pressing first.
std::vector<Answer> standings_answers(const Standings& standings);

Answer plan_answer(const PlanReport& report);

/// `subject` is the machine's name, or empty.
Answer health_answer(const HealthReport& report, const std::string& subject);
/// That, with the suite or whatever else the machine ran.
Answer acceptance_answer(const HealthReport& report, const std::string& subject, const Runs& runs,
                         const std::optional<Price>& price = {});

}  // namespace bench::report

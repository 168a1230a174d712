#include <algorithm>

#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "html.h"
#include "results/formats/formats.h"
#include "results/text/comparison_text.h"
#include "results/text/wording.h"

namespace bench::report {
namespace {

struct Tally {
  std::vector<double> ratios;
  std::map<std::string, std::vector<const Comparison::Row*>> alike;  // by their outcome
  std::set<stats::Verdict> verdicts;
  const Comparison::Row* only = nullptr;  // the score, or the one case
  size_t cases = 0;
  std::set<std::string> warnings;

  double ratio() const { return only != nullptr ? only->judgement->ratio : stats::geometric_mean(ratios); }
  bool has(stats::Verdict verdict) const {
    return only != nullptr ? only->judgement->verdict == verdict : verdicts.contains(verdict);
  }
};

Tally tally_of(const Comparison& comparison) {
  Tally tally;
  for (const Comparison::Row& row : comparison.rows) {
    if (row.judgement && tally.only == nullptr && (row.is_score || comparison.rows.size() == 1))
      tally.only = &row;
    tally.warnings.insert(row.warnings.begin(), row.warnings.end());
    if (row.is_score) continue;
    ++tally.cases;
    tally.alike[outcome_text(row)].push_back(&row);
    if (!row.judgement) continue;
    tally.ratios.push_back(row.judgement->ratio);
    tally.verdicts.insert(row.judgement->verdict);
  }
  return tally;
}

std::string finding(const Comparison& comparison, const Tally& tally) {
  using enum stats::Verdict;
  const double ratio = tally.ratio();
  const std::string& winner = ratio >= 1 ? comparison.name_b : comparison.name_a;
  const std::string& loser = ratio >= 1 ? comparison.name_a : comparison.name_b;
  const std::string times = fmt::format("{}x as fast as {}", ratio_text(std::max(ratio, 1 / ratio)), loser);
  if (tally.has(faster) && tally.has(slower))
    return fmt::format("Whether {} or {} is faster depends on the case", winner, loser);
  if (tally.has(ratio >= 1 ? faster : slower))
    return fmt::format("{} is {}{}", winner, times, tally.only != nullptr ? "" : " on average");
  if (tally.has(same) && !tally.has(inconclusive) && !tally.has(faster) && !tally.has(slower))
    return fmt::format("{} and {} are the same within {:g}%", comparison.name_a, comparison.name_b,
                       100 * comparison.margin());
  return fmt::format("{} measured {}, which may be noise", winner, times);
}

std::string headline(const Comparison& comparison) {
  const Tally tally = tally_of(comparison);
  const bool one_of_two = tally.only != nullptr && tally.only->is_score && tally.only->name != "score";
  return finding(comparison, tally) + (one_of_two ? ", by the " + tally.only->name : "") +
         (tally.ratios.size() < tally.cases
              ? fmt::format(", going by {} of {} cases", tally.ratios.size(), tally.cases)
              : "") +
         warnings_text(tally.warnings);
}

std::string answer_of(const Comparison& comparison, const char* heading) {
  const auto named = [&](const Comparison::Row& row) {
    return outcome_text(row, comparison.name_a, comparison.name_b);
  };
  const Tally tally = tally_of(comparison);
  const auto counts = mapped(tally.alike, [&](const auto& rows) {
    return fmt::format("{} {}", rows.second.size(), named(*rows.second[0]));
  });
  std::string sureness =
      fmt::format("Cases of {} against {}: {}. ", comparison.name_b, comparison.name_a, join(counts, ", "));
  std::string rows = "<tr><th>case</th><th>ratio</th><th>interval</th><th>verdict</th></tr>\n";
  bool intervals = false;
  for (const Comparison::Row& row : comparison.rows) {
    const auto interval = row.judgement ? row.judgement->interval : std::nullopt;
    intervals = intervals || interval;
    rows +=
        "<tr>" + element("td", row.name) +
        element("td", row.judgement ? figure(row.judgement->ratio, 2) : "-") +
        element("td", interval ? fmt::format("{:.2f} to {:.2f}", interval->low, interval->high) : "none") +
        element("td", named(row) + warnings_text(row.warnings)) + "</tr>\n";
  }
  sureness += intervals ? "The intervals hold together with 95% confidence."
                        : "So few runs give no interval; measure with --repeat 5.";
  if (!comparison.warnings.empty()) sureness += " The notes below explain the warnings.";
  return card(element(heading, headline(comparison)) + element("p", sureness) +
              element("p", comparison.shared) + "<table>\n" + rows + "</table>\n");
}

/// What one file says by itself.
std::string answer_of(const Side& side, bool leads) {
  constexpr size_t kMostCases = 8;
  const std::vector<Case> cases = cases_of(side.runs);
  std::vector<std::string> lines = conclusions(cases, distinguishing_fields({specs_of(cases)}));
  const FieldNames fields = distinguishing_fields({specs_of(cases)}, {"model", "engine"});
  for (const Case& one : std::span(cases).first(lines.empty() ? std::min(cases.size(), kMostCases) : 0)) {
    const Result& run = one.typical();
    const std::string outcome =
        one.speed()
            ? fmt::format("{} {} ({}){}", rate(one.speed()), traits_of(run.spec).unit,
                          one.interval() ? "95% interval " + interval_text(one.interval()) : "one run",
                          warnings_text(one.warnings()))
            : outcome_of(run);
    lines.push_back(
        fmt::format("{}: {}", trim(describe(run.spec, fields) + " on " + device_title(run)), outcome));
    if (run.verdict)
      lines.push_back(
          fmt::format("Bound by {}: {}. Try {}.", *one.bound(), run.verdict->evidence, run.verdict->advice));
  }
  if (!leads) return card(element("h3", side.name) + bullets(lines));
  return card(element("h2", lines[0]) + bullets({lines.begin() + 1, lines.end()}));
}

/// Files that have cases in common with the first of them.
struct Contest {
  const Side* baseline;
  std::vector<Comparison> comparisons;
};

/// Why it could not, if so.
std::optional<std::string> enter(Contest& contest, const Side& side, const CompareOptions& options) {
  try {
    Comparison comparison = compare(*contest.baseline, side, options);
    if (tally_of(comparison).ratios.empty()) {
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

/// For several comparisons, or one that leaves files out.
std::string overview(const std::vector<Contest>& contests, size_t files) {
  std::set<std::string> warnings;
  std::vector<std::string> lines;
  bool alike = contests.size() == 1;
  std::pair<double, std::string> fastest = {1, contests[0].baseline->name};
  for (const Contest& contest : contests) {
    for (const Comparison& comparison : contest.comparisons) {
      const Tally tally = tally_of(comparison);
      alike = alike && tally.ratios.size() == tally.cases;
      fastest = std::max(fastest, {tally.ratio(), comparison.name_b});
      lines.push_back(headline(comparison) + ".");
      warnings.insert(tally.warnings.begin(), tally.warnings.end());
    }
  }
  const std::string heading =
      alike ? fmt::format("Of {} files, {} measured fastest; each is judged against {} below", files,
                          fastest.second, contests[0].baseline->name)
            : fmt::format("These {} files do not all hold the same work, so there is no one answer", files);
  return card(element("h2", heading + warnings_text(warnings)) + (alike ? "" : bullets(lines)));
}

}  // namespace

Answers answers_for(const std::vector<Side>& sides, const FieldNames& vary, bool leads) {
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

  Answers answers;
  if (leads && !compared.empty() && rivals > 2) answers.html = overview(contests, rivals);
  for (const Contest& contest : contests) {
    for (const Comparison& comparison : contest.comparisons) {
      answers.html += answer_of(comparison, rivals > 2 || !leads ? "h3" : "h2");
      if (comparison.differences.empty()) continue;
      answers.differences += card(
          element("h3", fmt::format("Where {} (A) and {} (B) differ", comparison.name_a, comparison.name_b)) +
          bullets(comparison.differences));
    }
  }
  for (const Side& side : sides) {
    if (!compared.contains(side.name)) answers.html += answer_of(side, leads && sides.size() == 1);
  }
  if (!unanswered.empty()) answers.html += card(bullets(unanswered));
  return answers;
}

}  // namespace bench::report

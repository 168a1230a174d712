#include "comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "matcher.h"
#include "results/suite.h"

namespace bench {
namespace {

/// One speed for each round that both sides have, in their order.
void pair_up(const Case& a, const Case& b, Comparison::Row& row) {
  std::map<int64_t, std::array<std::vector<double>, 2>> rounds;
  for (const size_t side : {0, 1}) {
    for (const Result* run : (side == 0 ? a : b).runs) {
      if (const auto speed = speed_of(*run)) rounds[run->repeat].at(side).push_back(*speed);
    }
  }
  row.a.clear();
  row.b.clear();
  for (const auto& [round, speeds] : rounds) {
    if (speeds[0].empty() || speeds[1].empty()) continue;
    row.a.push_back(stats::geometric_mean(speeds[0]));
    row.b.push_back(stats::geometric_mean(speeds[1]));
  }
}

bool are_paired(const Side& a, const Side& b) {
  const auto& id = a.runs.front().ab_id;
  const auto has_it = [&](const Result& run) { return run.ab_id == id; };
  return id && std::ranges::all_of(a.runs, has_it) && std::ranges::all_of(b.runs, has_it);
}

/// A run that both sides have says nothing about their difference, so it counts for A alone.
Case without_runs_of(const Case& a, Case b) {
  std::set<std::string> in_a;
  for (const Result* run : a.runs) in_a.insert(identity_of(*run));
  b.duplicates += static_cast<int64_t>(std::erase_if(
      b.runs, [&](const Result* run) { return speed_of(*run) && in_a.contains(identity_of(*run)); }));
  return b;
}

Problem problem_of(const Case& a, const Case& b, bool paired) {
  if (b.failed()) return Problem::failed_in_b;
  if (!a.speed() && a.warnings().contains(kExceedsPeak)) return Problem::exceeds_peak_in_a;
  if (!a.speed() || (paired && a.failed()))
    return a.failed() || !a.warnings().contains(kPaused) ? Problem::failed_in_a : Problem::paused_in_a;
  if (b.speed()) return Problem::none;
  if (b.warnings().contains(kExceedsPeak)) return Problem::exceeds_peak_in_b;
  if (b.duplicates > 0) return Problem::same_runs;
  return b.warnings().contains(kPaused) ? Problem::paused_in_b : Problem::missing_in_b;
}

bool any_run(const Case& one, const auto& holds) {
  return std::ranges::any_of(one.runs, [&](const Result* run) { return holds(*run); });
}

/// A run on the default device may fall back. Where a file does not say which it was, the other side tells.
bool fell_back(const Case& a, const Case& b) {
  const auto asked = [](const Result& run) { return run.has_note(kCpuFallback) && run.device_given == true; };
  const auto unknown = [](const Result& run) { return run.has_note(kCpuFallback) && !run.device_given; };
  return any_run(a, asked) || any_run(b, asked) || (any_run(a, unknown) && any_run(b, unknown));
}

/// A run that --steps or --time ends has no such status, so it must be far behind after about as many steps.
bool stalled_in_b(const Case& a, const Case& b) {
  const auto stalled = [](const Result& run) { return run.status == Status::stalled; };
  const auto learned = [](const Result& run) { return run.summary.learned; };
  if (any_run(a, stalled) || !any_run(a, learned)) return false;
  if (any_run(b, stalled)) return true;
  const double gap =
      a.median(&Summary::train_metric).value_or(NAN) / b.median(&Summary::train_metric).value_or(NAN);
  const auto had_time = [&](const Result& run) {
    return 5 * run.summary.steps >= 4 * a.typical().summary.steps;
  };
  return !any_run(b, learned) && any_run(b, had_time) && (gap > 2 || gap < 0.5);
}

/// `b` may have no runs.
Comparison::Row row_for(const Case& a, const Case& b, const std::string& name, Comparison& comparison) {
  Comparison::Row row{.name = name,
                      .a = a.speeds(),
                      .b = b.speeds(),
                      .problem = problem_of(a, b, comparison.paired),
                      .stalled_in_b = stalled_in_b(a, b),
                      .fell_back = fell_back(a, b),
                      .warnings = a.warnings()};
  row.warnings.merge(b.warnings());
  if (row.problem == Problem::none && comparison.paired) pair_up(a, b, row);
  if (row.problem == Problem::none && row.a.empty()) row.problem = Problem::paused_in_b;
  if (row.problem == Problem::none) {
    const Result& x = a.typical();
    const Result& y = b.typical();
    if (x.spec.model == y.spec.model && x.model.revision != y.model.revision) {
      throw Error(
          "{} is at revision {} in A and {} in B, which is other work; measure both with one version of "
          "bench",
          x.spec.model, x.model.revision, y.model.revision);
    }
    for (const Difference& one : differences_of(x, y)) add_once(comparison.differences, one);
  }
  return row;
}

void add_score_rows(const Side& a, const Side& b, Comparison& comparison) {
  const std::vector<Score> scores_b = scores_of(b.runs);
  for (const Score& score_a : scores_of(a.runs)) {
    const auto score_b = std::ranges::find(scores_b, score_a.title(), &Score::title);
    if (score_b == scores_b.end()) continue;
    Comparison::Row row{.name = score_a.title(), .is_score = true, .warnings = score_a.warnings};
    row.warnings.insert(score_b->warnings.begin(), score_b->warnings.end());
    for (const auto& [round, score] : score_a.rounds) {
      if (!comparison.paired || score_b->rounds.contains(round)) row.a.push_back(score);
    }
    for (const auto& [round, score] : score_b->rounds) {
      if (!comparison.paired || score_a.rounds.contains(round)) row.b.push_back(score);
    }
    row.fell_back = std::ranges::any_of(comparison.rows, &Comparison::Row::fell_back);
    if (!row.a.empty()) comparison.rows.push_back(row);
  }
}

/// A side's cases, without the parts of a suite that the other's GPU or build does not run. A side that was
/// cut short may have been about to run them, and a failure of B's always counts.
std::vector<Case> in_shared_parts(const Side& own, const Side& other, bool is_b,
                                  std::vector<std::string>& left_out) {
  std::vector<Case> cases = cases_of(own.runs);
  std::erase_if(cases, [&](const Case& one) {
    const Spec& spec = one.spec();
    if (!is_extra(spec) || other.cut_short || (is_b && one.failed())) return false;
    const auto is_of_suite = [&](const Result& run) { return run.spec.suite == spec.suite; };
    const auto is_of_part = [&](const Result& run) {
      return is_of_suite(run) && (spec.precision != Precision::fp8 || run.spec.precision == Precision::fp8);
    };
    if (std::ranges::any_of(other.runs, is_of_part)) return false;
    add_once(left_out,
             fmt::format("{}'s {}", is_b ? "B" : "A",
                         std::ranges::any_of(other.runs, is_of_suite) ? "fp8 case" : "suite " + *spec.suite));
    return true;
  });
  return cases;
}

Gate gate_of(const Comparison::Row& row, double limit, bool baseline_cut_short) {
  if (row.problem == Problem::failed_in_b || row.problem == Problem::missing_in_b) return Gate::failed;
  if (row.fell_back) return Gate::undecided;
  if (row.stalled_in_b) return Gate::failed;
  if (row.problem == Problem::only_in_b && !baseline_cut_short) return Gate::passed;  // a new case
  if (!row.judgement || !row.judgement->interval) return Gate::undecided;
  if (row.judgement->slower_by(limit)) return Gate::failed;
  return row.judgement->interval->low < 1 - limit ? Gate::not_ruled_out : Gate::passed;
}

void judge_rows(Comparison& comparison, bool baseline_cut_short) {
  const CompareOptions& options = comparison.options;
  const stats::Rules rules{
      options.candidates * std::ranges::count(comparison.rows, Problem::none, &Comparison::Row::problem),
      comparison.margin(), comparison.budget_ended};
  for (Comparison::Row& row : comparison.rows) {
    if (row.problem == Problem::none)
      row.judgement =
          (comparison.paired ? stats::judge_paired : stats::judge_independent)(row.a, row.b, rules);
    if (options.fail_slower) row.gate = gate_of(row, *options.fail_slower, baseline_cut_short);
  }
}

void list_warnings(const char* letter, const Side& side, Comparison& comparison) {
  std::map<std::string, std::pair<size_t, std::string>> by_code;
  for (const Result& run : side.runs) {
    for (const Note& note : run.notes) {
      if (note.doubtful) by_code[note.code] = {by_code[note.code].first + 1, note.text};
    }
  }
  for (const auto& [code, seen] : by_code) {
    comparison.warnings.push_back(fmt::format("{} of {}'s {}: {}", seen.first, letter,
                                              counted(std::ssize(side.runs), "run"), seen.second));
  }
}

}  // namespace

bool Comparison::fails_gate() const {
  return std::ranges::any_of(rows, [&](const Row& row) { return fails_gate(row); });
}

std::vector<Difference> differences_of(const Result& x, const Result& y) {
  const auto shown = [](const Field& field) {
    if (field.text().empty()) return std::string("none");
    return field.name.ends_with("_bytes") ? bytes_text(parse_real(field.text()).value_or(0)) : field.text();
  };
  std::vector<Difference> found;
  for (const auto& [a, b] :
       {std::pair(fields_of(x.machine), fields_of(y.machine)),
        {fields_of(with_keys_of(x.spec, {y.spec})), fields_of(with_keys_of(y.spec, {x.spec}))}}) {
    for (size_t i = 0; i < a.size(); ++i) {
      if (shown(a[i]) != shown(b[i]) && !a[i].name.ends_with("_id"))
        found.push_back({a[i].name, shown(a[i]), shown(b[i])});
    }
  }
  return found;
}

Comparison compare(const Side& a, const Side& b, const CompareOptions& options) {
  std::vector<std::string> left_out;
  const std::vector<Case> cases_a = in_shared_parts(a, b, /*is_b=*/false, left_out);
  const std::vector<Case> cases_b = in_shared_parts(b, a, /*is_b=*/true, left_out);
  if (cases_a.empty()) throw Error("'{}' holds no runs; measure it again", a.name);
  if (!cases_b.empty() && main_suite_of(cases_a[0].spec()) != main_suite_of(cases_b[0].spec())) {
    throw Error("A is of suite {} and B of suite {}, which are never compared; run the same suite on both",
                cases_a[0].spec().suite.value_or("none"), cases_b[0].spec().suite.value_or("none"));
  }
  const Matcher matcher({specs_of(cases_a), specs_of(cases_b)}, options.vary);
  Comparison comparison{.name_a = a.name,
                        .name_b = b.name,
                        .shared = matcher.shared(cases_a[0]),
                        .spec = cases_a[0].spec(),
                        .traits = traits_of(cases_a[0].spec()),
                        .left_out = left_out,
                        .options = options,
                        .paired = are_paired(a, b),
                        .budget_ended = a.runs.back().last_pair};

  std::map<std::string, const Case*> unmatched;
  for (const Case& one : cases_b) unmatched[matcher.key(one.spec())] = &one;
  const auto by_key = unmatched;
  const std::vector<std::string> short_names = matcher.short_names(specs_of(cases_a));
  for (const Case& one : cases_a) {
    auto match = by_key.find(matcher.key(one.spec()));
    if (match == by_key.end()) {  // the tuned engine has no workers, so it stands against any number of them
      Spec without_workers = one.spec();
      without_workers.num_workers = 0;
      match = by_key.find(matcher.key(without_workers));
      if (match != by_key.end() && !match->second->spec().tuned()) match = by_key.end();
    }
    if (match != by_key.end()) unmatched.erase(match->first);
    comparison.rows.push_back(row_for(one,
                                      match != by_key.end() ? without_runs_of(one, *match->second) : Case(),
                                      matcher.name(one), comparison));
    comparison.rows.back().short_name = short_names[comparison.rows.size() - 1];
  }
  const bool none_matched = unmatched.size() == cases_b.size();
  for (const auto& [key, one] : unmatched) {
    comparison.rows.push_back({.name = matcher.name(*one),
                               .b = one->speeds(),
                               .problem = one->failed() ? Problem::failed_in_b : Problem::only_in_b,
                               .warnings = one->warnings()});
    const FieldNames unlike = matcher.unlike(cases_a[0], *one);
    if (none_matched && (comparison.unlike.empty() || unlike.size() < comparison.unlike.size()))
      comparison.unlike = unlike;
  }
  if (std::ranges::any_of(comparison.rows,
                          [](const auto& row) { return row.warnings.contains("duplicate_runs"); })) {
    comparison.warnings.emplace_back("some runs are there twice, and count only once");
  } else if (!none_matched) {
    add_score_rows(a, b, comparison);
  }
  judge_rows(comparison, a.cut_short);
  list_warnings("A", a, comparison);
  list_warnings("B", b, comparison);
  return comparison;
}

}  // namespace bench

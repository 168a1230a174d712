#include "bench/compare/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "bench/core/error.h"
#include "bench/core/ranges.h"
#include "bench/core/text.h"

namespace bench {
namespace {

/// One GPU is as good as another for matching; which it was shows among the differences.
Spec without_gpu_number(Spec spec) {
  spec.device = split(spec.device, ':')[0];
  return spec;
}

bool has_several_gpus(std::vector<Spec> specs) {
  std::erase_if(specs, [](const Spec& spec) { return spec.device == "cpu"; });
  return !varying_fields(specs, {"device"}).empty();
}

/// Another file has another digest, and so has the same one when less of it is read.
FieldNames with_digests(FieldNames vary) {
  if (contains(vary, "model")) vary.emplace_back("model_digest");
  if (contains(vary, "data") || contains(vary, "limit") || contains(vary, "vocab_size"))
    vary.emplace_back("data_digest");
  return vary;
}

/// Without the digests that the other fields account for.
FieldNames without_implied(FieldNames fields) {
  const FieldNames all = with_digests(fields);
  for (const std::string& digest : std::span(all).subspan(fields.size())) std::erase(fields, digest);
  return fields;
}

/// Cases match on all that defines the work, and on whatever else a side's own cases differ in.
class Matcher {
 public:
  Matcher(const std::vector<Spec>& a, const std::vector<Spec>& b, const FieldNames& vary)
      : several_gpus_(has_several_gpus(a) || has_several_gpus(b)) {
    for (const auto* side : {&a, &b}) {
      if (const FieldNames swept = varying_fields(*side, vary); !swept.empty()) {
        throw Error(
            "--vary {} needs one value of it on each side; to compare within a sweep, give that file alone",
            swept[0]);
      }
    }
    std::vector<Spec> all = a;
    all.insert(all.end(), b.begin(), b.end());
    const FieldNames free = with_digests(vary);
    fields_ = distinguishing_fields({a, b}, without(work_fields(all), free), free);
    const FieldNames varying =
        varying_fields(mapped(all, [&](const Spec& spec) { return matched(spec); }), fields_);
    naming_ = without_implied(varying);
    shared_ = without(fields_, varying);
    std::erase_if(shared_,
                  [](const std::string& field) { return field == "command" || field.ends_with("_digest"); });
  }

  std::string key(const Spec& spec) const { return describe(matched(spec), fields_); }
  std::string name(const Case& one) const {
    return describe(matched(one.spec()), naming_.empty() ? FieldNames{"model"} : naming_);
  }
  std::string shared(const Case& one) const { return describe(matched(one.spec()), shared_); }

  FieldNames unlike(const Case& a, const Case& b) const {
    return without_implied(varying_fields({matched(a.spec()), matched(b.spec())}, fields_));
  }

 private:
  Spec matched(const Spec& spec) const { return several_gpus_ ? spec : without_gpu_number(spec); }

  FieldNames fields_, naming_, shared_;
  bool several_gpus_;
};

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
  if (!a.speed() || (paired && a.failed()))
    return a.failed() || !a.warnings().contains(kPaused) ? Problem::failed_in_a : Problem::paused_in_a;
  if (b.speed()) return Problem::none;
  if (b.duplicates > 0) return Problem::same_runs;
  return b.warnings().contains(kPaused) ? Problem::paused_in_b : Problem::missing_in_b;
}

void list_differences(const std::vector<Field>& a, const std::vector<Field>& b,
                      std::vector<std::string>& lines) {
  const auto shown = [](const Field& field) {
    if (field.text().empty()) return std::string("none");
    return field.name.ends_with("_bytes") ? bytes_text(parse_real(field.text()).value_or(0)) : field.text();
  };
  for (size_t i = 0; i < a.size(); ++i) {
    if (shown(a[i]) != shown(b[i]))
      add_once(lines, fmt::format("{}: {} in A, {} in B", a[i].name, shown(a[i]), shown(b[i])));
  }
}

/// `b` may have no runs.
Comparison::Row row_for(const Case& a, const Case& b, const std::string& name, Comparison& comparison) {
  Comparison::Row row{.name = name,
                      .a = a.speeds(),
                      .b = b.speeds(),
                      .problem = problem_of(a, b, comparison.paired),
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
    list_differences(fields_of(x.machine), fields_of(y.machine), comparison.differences);
    list_differences(fields_of(with_keys_of(x.spec, {y.spec})), fields_of(with_keys_of(y.spec, {x.spec})),
                     comparison.differences);
  }
  return row;
}

void add_score_row(const Side& a, const Side& b, Comparison& comparison) {
  auto score_a = score_of(a.runs);
  auto score_b = score_of(b.runs);
  if (!score_a || !score_b) return;
  Comparison::Row row{.name = "score", .is_score = true, .warnings = score_a->warnings};
  row.warnings.merge(score_b->warnings);
  for (const auto& [round, score] : score_a->rounds) {
    if (!comparison.paired || score_b->rounds.contains(round)) row.a.push_back(score);
  }
  for (const auto& [round, score] : score_b->rounds) {
    if (!comparison.paired || score_a->rounds.contains(round)) row.b.push_back(score);
  }
  if (!row.a.empty()) comparison.rows.push_back(row);
}

Gate gate_of(const Comparison::Row& row, double limit, bool baseline_cut_short) {
  if (row.problem == Problem::failed_in_b || row.problem == Problem::missing_in_b) return Gate::failed;
  if (row.problem == Problem::only_in_b && !baseline_cut_short) return Gate::passed;  // a new case
  if (!row.judgement || !row.judgement->interval) return Gate::undecided;
  if (row.judgement->slower_by(limit)) return Gate::failed;
  return row.judgement->interval->low < 1 - limit ? Gate::not_ruled_out : Gate::passed;
}

void judge_rows(Comparison& comparison, bool baseline_cut_short) {
  const CompareOptions& options = comparison.options;
  const stats::Rules rules{
      options.candidates * std::ranges::count(comparison.rows, Problem::none, &Comparison::Row::problem),
      comparison.margin()};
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

FieldNames unlike_fields(const Spec& a, const Spec& b) {
  return without_implied(varying_fields({without_gpu_number(a), without_gpu_number(b)}, work_fields({a, b})));
}

Comparison compare(const Side& a, const Side& b, const CompareOptions& options) {
  const std::vector<Case> cases_a = cases_of(a.runs);
  const std::vector<Case> cases_b = cases_of(b.runs);
  if (cases_a.empty()) throw Error("'{}' holds no runs; measure it again", a.name);
  if (!cases_b.empty() && cases_a[0].spec().suite != cases_b[0].spec().suite) {
    throw Error("A is of suite {} and B of suite {}, which are never compared; run the same suite on both",
                cases_a[0].spec().suite.value_or("none"), cases_b[0].spec().suite.value_or("none"));
  }
  const Matcher matcher(specs_of(cases_a), specs_of(cases_b), options.vary);
  Comparison comparison{.name_a = a.name,
                        .name_b = b.name,
                        .shared = matcher.shared(cases_a[0]),
                        .options = options,
                        .paired = are_paired(a, b)};

  std::map<std::string, const Case*> unmatched;
  for (const Case& one : cases_b) unmatched[matcher.key(one.spec())] = &one;
  const auto by_key = unmatched;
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
    add_score_row(a, b, comparison);
  }
  judge_rows(comparison, a.cut_short);
  list_warnings("A", a, comparison);
  list_warnings("B", b, comparison);
  return comparison;
}

}  // namespace bench

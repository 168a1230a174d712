#include "bench/report/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "bench/core/error.h"
#include "bench/core/text.h"

namespace bench::report {
namespace {

using Cases = std::vector<Case>;

bool contains(const FieldNames& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

void add_once(std::vector<std::string>& lines, const std::string& line) {
  if (!contains(lines, line)) lines.push_back(line);
}

/// One GPU is as good as another for matching; which it was shows among the differences.
Spec without_gpu_number(Spec spec) {
  spec.device = split(spec.device, ':')[0];
  return spec;
}

std::set<std::string> values_in(const Cases& cases, const std::string& field) {
  std::set<std::string> values;
  for (const Case& one : cases) values.insert(values_of(one.spec()).at(field));
  return values;
}

/// Cases match on all that defines the work, and on whatever else a side's own cases differ in.
class Matcher {
 public:
  Matcher(const Cases& a, const Cases& b, const FieldNames& vary) {
    for (const Field& field : fields_of(Spec())) {
      if (field.role == Role::work && !contains(vary, field.name)) fields_.push_back(field.name);
    }
    fields_ = distinguishing_fields({specs_of(a), specs_of(b)}, fields_, vary);
    for (const Cases* side : {&a, &b}) {
      const std::set<std::string> devices = values_in(*side, "device");
      several_gpus_ = several_gpus_ || devices.size() - devices.count("cpu") > 1;
      for (const std::string& field : vary) {
        if (values_in(*side, field).size() < 2) continue;
        throw Error(fmt::format(
            "--vary {} needs one value of it on each side; to compare within a sweep, give that file alone",
            field));
      }
    }
    for (const std::string& field : fields_) {
      std::set<std::string> values;
      for (const Cases* side : {&a, &b}) {
        for (const Case& one : *side) values.insert(values_of(matched(one.spec())).at(field));
      }
      (values.size() > 1 ? naming_ : shared_).push_back(field);
    }
    std::erase(shared_, "command");
  }

  std::string key(const Spec& spec) const { return describe(matched(spec), fields_); }
  std::string name(const Case& one) const {
    return describe(matched(one.spec()), naming_.empty() ? FieldNames{"model"} : naming_);
  }
  std::string shared(const Case& one) const { return describe(matched(one.spec()), shared_); }

  FieldNames unlike(const Case& a, const Case& b) const {
    FieldNames names = fields_;
    std::erase_if(names, [&, x = values_of(matched(a.spec())), y = values_of(matched(b.spec()))](
                             const std::string& field) { return x.at(field) == y.at(field); });
    return names;
  }

 private:
  Spec matched(const Spec& spec) const { return several_gpus_ ? spec : without_gpu_number(spec); }

  FieldNames fields_, naming_, shared_;
  bool several_gpus_ = false;
};

/// Paired, there is one speed for each round, in their order.
std::vector<double> samples_of(const Case& one, bool paired) {
  if (!paired) return one.speeds();
  std::map<int64_t, std::vector<double>> rounds;
  for (const Result* run : one.runs) {
    if (const auto speed = speed_of(*run)) rounds[run->repeat].push_back(*speed);
  }
  std::vector<double> speeds;
  speeds.reserve(rounds.size());
  for (const auto& [round, values] : rounds) speeds.push_back(stats::geometric_mean(values));
  return speeds;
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

Comparison::Row row_for(const Case& a, const Case* b, const std::string& name, Comparison& comparison) {
  Comparison::Row row{.name = name, .a = samples_of(a, comparison.options.paired)};
  if (b != nullptr) row.b = samples_of(*b, comparison.options.paired);
  if (b != nullptr && b->failed()) {
    row.problem = "failed in B";
  } else if (row.b.empty()) {
    row.problem = "missing in B";
  } else if (row.a.empty() || (comparison.options.paired && row.a.size() != row.b.size())) {
    row.problem = "failed in A";
  } else {
    const Result& x = a.typical();
    const Result& y = b->typical();
    if (x.spec.model == y.spec.model && x.model.revision != y.model.revision) {
      throw Error(
          fmt::format("{} is at revision {} in A and {} in B, which is other work; measure both with one "
                      "version of bench",
                      x.spec.model, x.model.revision, y.model.revision));
    }
    list_differences(fields_of(x.machine), fields_of(y.machine), comparison.differences);
    list_differences(fields_of(x.spec), fields_of(y.spec), comparison.differences);
  }
  return row;
}

void add_score_row(const Side& a, const Side& b, Comparison& comparison) {
  const auto score_a = score_of(a.runs);
  const auto score_b = score_of(b.runs);
  if (!score_a || !score_b) return;
  Comparison::Row& row = comparison.rows.emplace_back(Comparison::Row{.name = "score"});
  for (const auto& [round, score] : score_a->rounds) row.a.push_back(score);
  for (const auto& [round, score] : score_b->rounds) row.b.push_back(score);
}

void judge_rows(Comparison& comparison) {
  const CompareOptions& options = comparison.options;
  const stats::Rules rules{
      options.candidates * std::ranges::count(comparison.rows, "", &Comparison::Row::problem),
      comparison.margin()};
  for (Comparison::Row& row : comparison.rows) {
    if (row.problem.empty())
      row.judgement = (options.paired ? stats::judge_paired : stats::judge_independent)(row.a, row.b, rules);
    if (!options.fail_slower) continue;
    row.fails_gate = row.judgement ? row.judgement->slower_by(*options.fail_slower)
                                   : row.problem == "failed in B" || row.problem == "missing in B";
    if (row.problem == "failed in A")
      add_once(comparison.warnings, "the gate has no baseline for a case that failed in A");
  }
}

void add_warnings(const char* letter, const Side& side, Comparison& comparison) {
  std::map<std::string, std::pair<size_t, std::string>> by_code;
  for (const Result& run : side.runs) {
    for (const Note& note : run.notes) {
      if (note.doubtful) by_code[note.code] = {by_code[note.code].first + 1, note.text};
    }
  }
  for (const auto& [code, seen] : by_code) {
    comparison.warnings.push_back(
        fmt::format("{} of {}'s {} runs: {}", seen.first, letter, side.runs.size(), seen.second));
  }
}

}  // namespace

bool Comparison::fails_gate() const { return std::ranges::any_of(rows, &Row::fails_gate); }

bool Comparison::gate_undecided() const {
  return options.fail_slower &&
         std::ranges::any_of(rows, [](const Row& row) { return row.judgement && !row.judgement->interval; });
}

FieldNames unlike_fields(const Spec& a, const Spec& b) {
  FieldNames names;
  const auto others = values_of(without_gpu_number(b));
  for (const Field& field : fields_of(without_gpu_number(a))) {
    if (field.role == Role::work && field.text() != others.at(field.name)) names.push_back(field.name);
  }
  return names;
}

Comparison compare(const Side& a, const Side& b, const CompareOptions& options) {
  const Cases cases_a = cases_of(a.runs);
  const Cases cases_b = cases_of(b.runs);
  if (cases_a.empty()) throw Error(fmt::format("'{}' holds no runs; measure it again", a.name));
  if (!cases_b.empty() && cases_a[0].spec().suite != cases_b[0].spec().suite) {
    throw Error(fmt::format(
        "A is of suite {} and B of suite {}, which are never compared; run the same suite on both",
        cases_a[0].spec().suite.value_or("none"), cases_b[0].spec().suite.value_or("none")));
  }
  const Matcher matcher(cases_a, cases_b, options.vary);
  Comparison comparison{
      .name_a = a.name, .name_b = b.name, .shared = matcher.shared(cases_a[0]), .options = options};

  std::map<std::string, const Case*> unmatched;
  for (const Case& one : cases_b) unmatched[matcher.key(one.spec())] = &one;
  const auto by_key = unmatched;
  for (const Case& one : cases_a) {
    auto match = by_key.find(matcher.key(one.spec()));
    if (match == by_key.end()) {  // the tuned engine has no workers, so it stands against any number of them
      Spec without_workers = one.spec();
      without_workers.num_workers = 0;
      match = by_key.find(matcher.key(without_workers));
      if (match != by_key.end() && match->second->spec().engine != "tuned") match = by_key.end();
    }
    if (match != by_key.end()) unmatched.erase(match->first);
    comparison.rows.push_back(
        row_for(one, match != by_key.end() ? match->second : nullptr, matcher.name(one), comparison));
  }
  const bool none_matched = unmatched.size() == cases_b.size();
  for (const auto& [key, one] : unmatched) {
    comparison.rows.push_back({.name = matcher.name(*one),
                               .b = one->speeds(),
                               .problem = one->failed() ? "failed in B" : "only in B"});
    const FieldNames unlike = matcher.unlike(cases_a[0], *one);
    if (none_matched && (comparison.unlike.empty() || unlike.size() < comparison.unlike.size()))
      comparison.unlike = unlike;
  }
  if (!none_matched) add_score_row(a, b, comparison);
  judge_rows(comparison);
  add_warnings("A", a, comparison);
  add_warnings("B", b, comparison);
  return comparison;
}

}  // namespace bench::report

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "bench/core/text.h"
#include "bench/report/formats.h"
#include "bench/report/functions.h"
#include "bench/report/run_text.h"
#include "bench/report/table.h"
#include "bench/stats/summary.h"

namespace bench::report {
namespace {

bool learned(const Case& one) {
  return one.speed() && !one.failed() && std::ranges::all_of(one.runs, [](const Result* run) {
           return !speed_of(*run) || run->summary.learned || !run->spec.trains();
         });
}

std::string remarks(const Case& one) {
  const std::set<std::string> doubts = one.doubts();
  return join({doubts.begin(), doubts.end()}, ", ");
}

/// A column is left out if no case has a value for it.
struct Column {
  std::string heading;
  std::function<std::optional<std::string>(const Case&)> cell;
};

Column figure_column(const std::string& heading, Reading (Case::*centre)(Reading Summary::*) const,
                     Reading Summary::* member, const std::function<std::string(double)>& text) {
  return {heading, [=](const Case& one) {
            const Reading value = (one.*centre)(member);
            return value ? std::optional(text(*value)) : std::nullopt;
          }};
}

/// The figure that says how well a case learned.
Reading Summary::* quality_of(const Case& one) {
  const bool tested = one.spec().has_test_pass();
  if (one.typical().model.metric != "accuracy")
    return tested ? &Summary::test_metric : &Summary::train_metric;
  return tested ? &Summary::best_test_accuracy : &Summary::best_train_accuracy;
}

/// With one kind of metric, its mark is in the heading. With several, each value says what it is.
Column quality_column(const std::vector<Case>& cases) {
  const Result& first = cases[0].typical();
  const bool mixed = std::ranges::any_of(
      cases, [&](const Case& one) { return one.typical().model.metric != first.model.metric; });
  return {(first.spec.has_test_pass() ? "test" : "train") + (mixed ? "" : " " + metric_style(first).mark),
          [=](const Case& one) -> std::optional<std::string> {
            const Reading value = one.median(quality_of(one));
            const MetricStyle metric = metric_style(one.typical());
            if (!value) return std::nullopt;
            return metric.text(value) + (mixed ? " " + metric.mark : "");
          }};
}

std::vector<Column> figure_columns(const std::vector<Case>& cases) {
  const auto giga = [](double value) { return rate(value / 1e9); };
  const auto milliseconds = [](double value) { return figure(value, 3); };
  const auto scaling = [&](const char* heading, const std::function<std::string(Scaling)>& text) {
    return Column{heading, [&cases, text](const Case& one) {
                    const auto found = scaling_of(one, cases);
                    return found ? std::optional(text(*found)) : std::nullopt;
                  }};
  };
  std::vector<Column> columns = {
      {"runs", [](const Case& one) { return std::to_string(one.speeds().size()); }},
      {"samples/s", [](const Case& one) { return rate(one.speed()); }},
      {"95% interval", [](const Case& one) { return interval_text(one.interval()); }},
      {"ratio",
       [&](const Case& one) {
         return one.speed() && cases[0].speed() ? ratio_text(*one.speed() / *cases[0].speed()) : "-";
       }},
      scaling("speed-up", [](Scaling found) { return figure(found.speed_up, 2); }),
      scaling("efficiency", [](Scaling found) { return figure(100 * found.efficiency, 0, "%"); }),
      figure_column("tokens/s", &Case::rate, &Summary::tokens_per_s, rate),
      figure_column("p50 ms", &Case::median, &Summary::latency_ms_p50, milliseconds),
      figure_column("p95 ms", &Case::median, &Summary::latency_ms_p95, milliseconds),
      figure_column("p99 ms", &Case::median, &Summary::latency_ms_p99, milliseconds),
      quality_column(cases)};
  if (const auto target = cases[0].spec().target_accuracy) {
    columns.push_back({fmt::format("to {:g}%", *target), [](const Case& one) {
                         return figure(one.median(&Summary::time_to_target_s), 2, " s");
                       }});
  }
  columns.insert(columns.end(), {figure_column("GFLOP/s", &Case::rate, &Summary::flops_per_s, giga),
                                 figure_column("GB/s", &Case::rate, &Summary::modelled_bytes_per_s, giga),
                                 {"bound", [](const Case& one) { return one.bound().value_or("-"); }},
                                 {"notes", remarks}});
  std::erase_if(columns, [&](const Column& column) {
    return std::ranges::none_of(cases, [&](const Case& one) { return column.cell(one).has_value(); });
  });
  return columns;
}

Table table_of(const std::vector<Case>& cases, const FieldNames& fields) {
  const std::vector<Column> columns = figure_columns(cases);
  std::vector<std::string> headings = fields;
  for (const Column& column : columns) headings.push_back(column.heading);
  Table table(headings, fields.size(), /*last_is_text=*/true);
  for (const Case& one : cases) {
    const auto values = values_of(one.spec());
    std::vector<std::string> row(fields.size());
    std::ranges::transform(fields, row.begin(), [&](const std::string& field) { return values.at(field); });
    for (const Column& column : columns) row.push_back(column.cell(one).value_or("-"));
    table.add(row);
  }
  return table;
}

/// Among cases of one model and data set.
std::string recommendation(std::vector<Case> rivals, const FieldNames& fields) {
  const std::optional<double> target = rivals[0].spec().target_accuracy;
  FieldNames shape = {"model"};
  visit_model_flags([&](const char* name, auto /*member*/) {
    if (std::ranges::count(fields, name) > 0) shape.emplace_back(name);
  });
  const std::string model = describe(rivals[0].spec(), shape);
  const auto merits = [&](const Case& one) {  // the more the better
    std::vector<double> values;
    for (const Result* run : one.runs) {
      if (speed_of(*run))
        values.push_back(target ? 1 / run->summary.time_to_target_s.value_or(INFINITY) : *speed_of(*run));
    }
    return values;
  };
  std::erase_if(rivals, [&](const Case& one) {
    return !learned(one) || (target && !one.median(&Summary::time_to_target_s));
  });
  if (rivals.empty()) {
    return fmt::format("No {} case {}, so none is recommended.", model,
                       target ? fmt::format("reached {:g}%", *target) : "learned");
  }
  std::ranges::stable_sort(rivals, std::greater(),
                           [&](const Case& one) { return stats::geometric_mean(merits(one)); });
  std::string text = fmt::format("{}: {}",
                                 target                      ? fmt::format("First to {:g}%", *target)
                                 : rivals[0].spec().trains() ? "Fastest that learned"
                                                             : "Fastest",
                                 describe(rivals[0].spec(), fields) + doubts_text(rivals[0].doubts()));
  if (rivals.size() > 1) {
    const stats::Rules rules{.comparisons = std::ssize(rivals) - 1};
    if (stats::judge_independent(merits(rivals[1]), merits(rivals[0]), rules).verdict !=
        stats::Verdict::faster) {
      text += fmt::format(", but not clearly ahead of {} (a higher --repeat may tell)",
                          describe(rivals[1].spec(), fields));
    }
  }
  return text + ".";
}

/// One case for all that differ only in their seeds, since a lucky seed is nothing to recommend.
std::vector<Case> over_seeds(const std::vector<Case>& cases) {
  std::vector<Case> merged;
  std::map<std::string, size_t> positions;
  for (const Case& one : cases) {
    Spec spec = one.spec();
    spec.seed = 0;
    const auto [entry, added] = positions.emplace(to_json(spec), merged.size());
    Case& all = added ? merged.emplace_back() : merged[entry->second];
    all.runs.insert(all.runs.end(), one.runs.begin(), one.runs.end());
    all.duplicates += one.duplicates;
  }
  return merged;
}

/// Each seed counts once, however often it was repeated.
std::optional<std::string> spread_over_seeds(const Case& all, const FieldNames& fields) {
  std::map<int64_t, Case> by_seed;
  for (const Result* run : all.runs) by_seed[run->spec.seed].runs.push_back(run);
  if (by_seed.size() < 2 || !all.spec().trains()) return std::nullopt;
  std::vector<double> values;
  std::map<Status, int64_t> troubles = {{Status::stalled, 0}};
  for (const auto& [seed, one] : by_seed) {
    if (const Reading value = one.median(quality_of(one))) values.push_back(*value);
    if (one.typical().status != Status::ok) ++troubles[one.typical().status];
  }
  std::string text = trim(describe(all.spec(), fields.empty() ? FieldNames{"model"} : fields) +
                          fmt::format(" over {} seeds:", by_seed.size()));
  if (!values.empty()) {
    const MetricStyle metric = metric_style(all.typical());
    text += fmt::format(
        " median {}{} {} {}{} ({} to {}),", all.typical().model.metric == "accuracy" ? "best " : "",
        all.spec().has_test_pass() ? "test" : "train", metric.title, metric.text(stats::median(values)),
        metric.unit, metric.text(std::ranges::min(values)), metric.text(std::ranges::max(values)));
  }
  for (const auto& [status, count] : troubles) text += fmt::format(" {} {},", count, to_string(status));
  text.back() = '.';
  return text;
}

}  // namespace

std::vector<std::string> conclusions(const Runs& runs, const std::vector<Case>& cases,
                                     const FieldNames& fields) {
  if (cases[0].spec().method) return crossovers(cases);
  if (cases[0].spec().suite) {
    const std::optional<Score> score = score_of(runs);
    if (!score) return {"No score: it needs a whole round of the suite, and no failures."};
    return {fmt::format("Score {} (suite {}; 95% interval {}){}", rate(score->value), score->suite,
                        interval_text(score->interval), doubts_text(score->doubts))};
  }
  FieldNames task = {"command", "model",
                     "data"};  // a smaller network is not a faster way to run a larger one
  visit_model_flags([&](const char* name, auto /*member*/) { task.emplace_back(name); });
  std::map<std::string, std::vector<Case>> by_work;
  FieldNames others = fields;
  std::erase(others, "seed");
  std::vector<std::string> lines;
  for (const Case& one : over_seeds(cases)) {
    by_work[describe(one.spec(), task)].push_back(one);
    if (const auto line = spread_over_seeds(one, others)) lines.push_back(*line);
  }
  for (const auto& [work, rivals] : by_work) {
    if (rivals.size() > 1) lines.push_back(recommendation(rivals, others));
  }
  return lines;
}

namespace {

/// The settings that all cases share, and where they ran.
std::vector<std::string> preamble(const std::vector<Case>& cases) {
  FieldNames shared = {"model",      "data",    "device",  "engine",     "precision", "optimizer",
                       "batch_size", "threads", "epochs",  "steps",      "time",      "limit",
                       "label",      "ranks",   "scaling", "independent"};
  visit_model_flags([&](const char* name, auto /*member*/) { shared.emplace_back(name); });
  std::erase_if(shared, [&, first = values_of(cases[0].spec())](const std::string& field) {
    return std::ranges::any_of(
        cases, [&](const Case& one) { return values_of(one.spec()).at(field) != first.at(field); });
  });
  std::set<std::string> hardware;
  for (const Case& one : cases) {
    const Machine& machine = one.typical().machine;
    if (!machine.cpu.empty()) hardware.insert(machine.gpu.value_or("CPU: " + machine.cpu));
  }
  return {describe(cases[0].spec(), shared), join({hardware.begin(), hardware.end()}, "; ")};
}

}  // namespace

std::string sweep_table(const Runs& runs, bool markdown) {
  if (runs.empty()) return "There are no runs.\n";
  const std::vector<Case> cases = cases_of(runs);
  if (cases[0].spec().method) return function_tables(cases, markdown);
  // Every main setting that varies gets a column, even one that the others imply.
  FieldNames fields;
  const auto first = values_of(cases[0].spec());
  for (const char* field :
       {"model", "data", "device", "engine", "precision", "optimizer", "batch_size", "threads", "ranks"}) {
    if (std::ranges::any_of(
            cases, [&](const Case& one) { return values_of(one.spec()).at(field) != first.at(field); })) {
      fields.emplace_back(field);
    }
  }
  fields = distinguishing_fields({specs_of(cases)}, fields);
  const Table table = table_of(cases, fields);
  std::string text =
      paragraph(preamble(cases), markdown) + "\n" + (markdown ? table.markdown() : table.text());
  const std::vector<std::string> lines = conclusions(runs, cases, fields);
  return lines.empty() ? text : text + "\n" + paragraph(lines, markdown);
}

}  // namespace bench::report

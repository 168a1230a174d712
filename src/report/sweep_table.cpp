#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "bench/core/text.h"
#include "bench/report/formats.h"
#include "bench/report/run_text.h"
#include "bench/report/table.h"
#include "bench/stats/summary.h"

namespace bench::report {
namespace {

/// None unless every run that finished has the figure.
Reading median_of(const Case& one, Reading Summary::* figure) {
  std::vector<double> values;
  for (const Result* run : one.runs) {
    if (!speed_of(*run)) continue;
    if (!(run->summary.*figure)) return std::nullopt;
    values.push_back(*(run->summary.*figure));
  }
  return values.empty() ? Reading() : stats::median(values);
}

Reading speed(const Case& one) { return median_of(one, &Summary::samples_per_s); }

bool learned(const Case& one) {
  return speed(one) && !one.failed() && std::ranges::all_of(one.runs, [](const Result* run) {
           return !speed_of(*run) || run->summary.learned;
         });
}

std::string remarks(const Case& one) {
  std::set<std::string> words;
  for (const Result* run : one.runs) {
    if (run->status != Status::ok) words.insert(to_string(run->status));
    for (const Note& note : run->notes) {
      if (note.doubtful || note.code == "out_of_memory") words.insert(note.code);
    }
  }
  return join({words.begin(), words.end()}, ", ");
}

Table table_of(const std::vector<Case>& cases, const FieldNames& fields) {
  const bool timed_to_target = cases[0].spec().target_accuracy.has_value();
  const bool tested = cases[0].spec().has_test_pass();
  std::vector<std::string> headings = fields;
  headings.insert(headings.end(),
                  {"runs", "samples/s", "95% interval", "ratio", tested ? "test %" : "train %"});
  if (timed_to_target) headings.push_back(fmt::format("to {:g}%", *cases[0].spec().target_accuracy));
  headings.insert(headings.end(), {"GFLOP/s", "bound", "notes"});
  Table table(headings, fields.size(), /*last_is_text=*/true);
  for (const Case& one : cases) {
    const auto values = values_of(one.spec());
    std::vector<std::string> row(fields.size());
    std::ranges::transform(fields, row.begin(), [&](const std::string& field) { return values.at(field); });
    row.insert(
        row.end(),
        {std::to_string(one.speeds().size()), rate(speed(one)),
         interval_text(stats::median_interval(one.speeds())),
         speed(one) && speed(cases[0]) ? fmt::format("{:#.3g}", *speed(one) / *speed(cases[0])) : "-",
         figure(median_of(one, tested ? &Summary::best_test_accuracy : &Summary::best_train_accuracy), 2)});
    if (timed_to_target) row.push_back(figure(median_of(one, &Summary::time_to_target_s), 2, " s"));
    const Reading flops_per_s = median_of(one, &Summary::flops_per_s);
    const std::optional<Verdict>& verdict = one.typical().verdict;
    row.insert(row.end(),
               {flops_per_s ? rate(*flops_per_s / 1e9) : "-", verdict ? verdict->bound : "-", remarks(one)});
    table.add(row);
  }
  return table;
}

/// Among cases of one model and data set.
std::string recommendation(std::vector<Case> rivals, const FieldNames& fields) {
  const std::optional<double> target = rivals[0].spec().target_accuracy;
  const std::string model = rivals[0].spec().model;
  const auto merits = [&](const Case& one) {  // the more the better
    std::vector<double> values;
    for (const Result* run : one.runs) {
      if (speed_of(*run)) values.push_back(target ? 1 / *run->summary.time_to_target_s : *speed_of(*run));
    }
    return values;
  };
  std::erase_if(rivals, [&](const Case& one) {
    return !learned(one) || (target && !median_of(one, &Summary::time_to_target_s));
  });
  if (rivals.empty()) {
    return fmt::format("No {} case {}, so none is recommended.", model,
                       target ? fmt::format("reached {:g}%", *target) : "learned");
  }
  std::ranges::stable_sort(rivals, std::greater(),
                           [&](const Case& one) { return stats::median(merits(one)); });
  std::string text =
      fmt::format("{}: {}", target ? fmt::format("First to {:g}%", *target) : "Fastest that learned",
                  describe(rivals[0].spec(), fields));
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

std::vector<std::string> conclusions(const Runs& runs, const std::vector<Case>& cases,
                                     const FieldNames& fields) {
  if (cases[0].spec().suite) {
    const std::optional<Score> score = score_of(runs);
    if (!score) return {"No score: it needs a whole round of the suite, and no failures."};
    return {fmt::format("Score {} (suite {}; 95% interval {})", rate(score->value), score->suite,
                        interval_text(score->interval))};
  }
  std::map<std::pair<std::string, std::string>, std::vector<Case>> by_work;
  for (const Case& one : cases) by_work[{one.spec().model, one.spec().data}].push_back(one);
  std::vector<std::string> lines;
  for (const auto& [work, rivals] : by_work) {
    if (rivals.size() > 1) lines.push_back(recommendation(rivals, fields));
  }
  return lines;
}

/// The settings that all cases share, and where they ran.
std::vector<std::string> preamble(const std::vector<Case>& cases, const FieldNames& columns) {
  FieldNames shared = {"model",   "data",   "device", "engine", "precision", "optimizer", "batch_size",
                       "threads", "epochs", "steps",  "time",   "limit",     "label"};
  std::erase_if(shared, [&](const std::string& field) { return std::ranges::count(columns, field) > 0; });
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
  // Every main setting that varies gets a column, even one that the others imply.
  FieldNames fields;
  const auto first = values_of(cases[0].spec());
  for (const char* field :
       {"model", "data", "device", "engine", "precision", "optimizer", "batch_size", "threads"}) {
    if (std::ranges::any_of(
            cases, [&](const Case& one) { return values_of(one.spec()).at(field) != first.at(field); })) {
      fields.emplace_back(field);
    }
  }
  fields = distinguishing_fields({specs_of(cases)}, fields);
  const Table table = table_of(cases, fields);
  std::string text =
      paragraph(preamble(cases, fields), markdown) + "\n" + (markdown ? table.markdown() : table.text());
  const std::vector<std::string> lines = conclusions(runs, cases, fields);
  return lines.empty() ? text : text + "\n" + paragraph(lines, markdown);
}

}  // namespace bench::report

#include "bench/report/formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench/core/ranges.h"
#include "bench/core/text.h"
#include "bench/report/comparison_text.h"
#include "bench/report/run_text.h"

namespace bench::report {
namespace {

using Json = nlohmann::ordered_json;

std::string csv_cell(const Field& field) {
  if (!std::holds_alternative<std::string>(field.value)) return field.text();
  // Quotes do not stop a spreadsheet from running a formula. An apostrophe does.
  const std::string text = printable(field.text());
  const bool formula = trim(text).find_first_of("=+-@") == 0;
  return (formula ? "\"'" : "\"") + replace_all(text, "\"", "\"\"") + "\"";
}

std::vector<Field> csv_fields(const Result& run, const Spec& all) {
  std::vector<Field> fields = {{"status", to_string(run.status)}, {"repeat", run.repeat}};
  for (const auto& part : {fields_of(with_keys_of(run.spec, {all})), fields_of(run.summary),
                           fields_of(run.model), fields_of(run.machine)}) {
    const size_t first = fields.size();
    for (Field field : part) {
      // `steps` is both what was asked for and what was done.
      if (std::ranges::count(fields.begin(), fields.begin() + first, field.name, &Field::name) > 0)
        field.name = "total_" + field.name;
      fields.push_back(field);
    }
  }
  fields.push_back({"bound", run.verdict ? Value(run.verdict->bound) : Value()});
  fields.push_back({"energy_j", run.telemetry.energy_j ? Value(*run.telemetry.energy_j) : Value()});
  fields.push_back({"notes", join(mapped(run.notes, &Note::code), " ")});
  return fields;
}

/// For github-action-benchmark's `customBiggerIsBetter`.
std::string github_json(const Runs& runs) {
  auto entries = Json::array();
  const auto add = [&](const std::string& name, const std::string& unit, double value,
                       const std::optional<stats::Interval>& interval, const std::string& extra) {
    auto& entry = entries.emplace_back(Json{{"name", printable(name)}, {"unit", unit}, {"value", value}});
    if (interval) entry["range"] = fmt::format("± {:.1f}", (interval->high - interval->low) / 2);
    entry["extra"] = printable(extra);
  };
  // The action follows a series by its name, so a name holds all that defines the work, and no label. It
  // has no digest either, since a series is there to follow a file as it changes.
  const std::vector<Case> cases = cases_of(runs);
  FieldNames fields = work_fields(specs_of(cases));
  std::erase_if(fields, [](const std::string& field) { return field.ends_with("_digest"); });
  fields = distinguishing_fields({specs_of(cases)}, fields);
  for (const Case& one : cases) {
    if (!one.speed()) continue;
    add(describe(one.spec(), fields), traits_of(one.spec()).unit, *one.speed(), one.interval(),
        trim(fmt::format("geometric mean of {} on {} {}", one.speeds().size(), device_title(one.typical()),
                         one.spec().label)) +
            warnings_text(one.warnings()));
  }
  if (const auto score = score_of(runs)) {
    add(fmt::format("suite {} score {}", score->suite, runs[0].spec.device), "points", score->value,
        score->interval, device_title(runs[0]) + warnings_text(score->warnings));
  }
  return entries.dump(2) + "\n";
}

Json json_of(const Comparison& comparison) {
  Json cases = Json::array();
  for (const Comparison::Row& row : comparison.rows) {
    const stats::Judgement judgement = row.judgement.value_or(stats::Judgement{.ratio = NAN});
    cases.push_back(
        {{"name", row.name},
         {"a", row.a},
         {"b", row.b},
         {"ratio", judgement.ratio},
         {"interval", judgement.interval ? Json{judgement.interval->low, judgement.interval->high} : Json()},
         {"verdict", outcome_text(row)},
         {"more_repeats", judgement.more_repeats ? Json(*judgement.more_repeats) : Json()},
         {"fails_gate", comparison.fails_gate(row)},
         {"warnings", row.warnings}});
  }
  return {{"a", comparison.name_a},
          {"b", comparison.name_b},
          {"shared", comparison.shared},
          {"margin", comparison.margin()},
          {"cases", cases},
          {"differences", comparison.differences},
          {"warnings", comparison.warnings},
          {"fails_gate", comparison.fails_gate()}};
}

}  // namespace

std::string csv(const Runs& runs) {
  const Spec all = with_keys_of({}, specs_of(cases_of(runs)));
  std::string text = join(mapped(csv_fields({}, all), &Field::name), ",") + "\n";
  for (const Result& run : runs) text += join(mapped(csv_fields(run, all), csv_cell), ",") + "\n";
  return text;
}

const std::vector<std::string>& format_names() {
  static const std::vector<std::string> names = {"text", "classic", "json", "csv", "markdown", "github"};
  return names;
}

std::string render(const ResultFile& file, const std::string& format, const LayerView& view) {
  const Runs& runs = file.runs();
  if (format == "json") return file.json();
  if (format == "csv") return csv(runs);
  if (format == "github") return github_json(runs);
  if (format == "classic") return kClassicStyle.whole(runs);
  const bool markdown = format == "markdown";
  const bool by_epoch = !markdown && runs.size() == 1 && traits_of(runs[0].spec).epochs;
  return (by_epoch ? kTextStyle.whole(runs) : sweep_table(runs, markdown)) +
         layer_tables(runs, view, markdown);
}

std::string render(const std::vector<Comparison>& comparisons, const std::string& format) {
  if (format == "json") {
    const Json all = {{"comparisons", mapped(comparisons, json_of)}};
    return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  }
  const auto text_of = [&](const Comparison& one) { return comparison_text(one, format == "markdown"); };
  return join(mapped(comparisons, text_of), "\n");
}

}  // namespace bench::report

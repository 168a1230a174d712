#include "bench/report/formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench/core/ranges.h"
#include "bench/core/text.h"
#include "bench/report/run_text.h"

namespace bench::report {
namespace {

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
  auto codes = mapped(run.notes, &Note::code);
  const auto or_null = [](const auto& value) { return value ? Value(*value) : std::monostate(); };
  fields.push_back({"bound", or_null(run.verdict ? std::optional(run.verdict->bound) : std::nullopt)});
  fields.push_back({"energy_j", or_null(run.telemetry.energy_j)});
  fields.push_back({"notes", join(codes, " ")});
  return fields;
}

}  // namespace

std::string csv(const Runs& runs) {
  const Spec all = with_keys_of({}, specs_of(cases_of(runs)));
  std::vector<std::string> cells;
  for (const Field& field : csv_fields({}, all)) cells.push_back(field.name);
  std::string text = join(cells, ",") + "\n";
  for (const Result& run : runs) {
    std::ranges::transform(csv_fields(run, all), cells.begin(), csv_cell);
    text += join(cells, ",") + "\n";
  }
  return text;
}

std::string github_json(const Runs& runs) {
  auto entries = nlohmann::ordered_json::array();
  const auto add = [&](const std::string& name, const std::string& unit, double value,
                       const std::optional<stats::Interval>& interval, const std::string& extra) {
    auto& entry = entries.emplace_back(
        nlohmann::ordered_json{{"name", printable(name)}, {"unit", unit}, {"value", value}});
    if (interval) entry["range"] = fmt::format("± {:.1f}", (interval->high - interval->low) / 2);
    entry["extra"] = printable(extra);
  };
  // The action follows a series by its name, so a name holds all that defines the work, and no label. It
  // has no digest either, since a series is there to follow a file as it changes.
  const std::vector<Case> cases = cases_of(runs);
  FieldNames fields;
  for (const Field& field : fields_of(with_keys_of({}, specs_of(cases)))) {
    if (field.role == Role::work && !field.name.ends_with("_digest")) fields.push_back(field.name);
  }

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

const std::vector<std::string>& format_names() {
  static const std::vector<std::string> names = {"text", "classic", "json", "csv", "markdown", "github"};
  return names;
}

std::string render(const ResultFile& file, const std::string& format, const LayerView& view) {
  const Runs& runs = file.runs();
  if (format == "json") return file.json();
  if (format == "csv") return csv(runs);
  if (format == "github") return github_json(runs);
  if (format == "classic") {
    std::string text;
    for (const Result& run : runs) text += kClassicStyle.whole(run);
    return text;
  }
  const bool markdown = format == "markdown";
  return (!markdown && runs.size() == 1 && traits_of(runs[0].spec).epochs ? kTextStyle.whole(runs[0])
                                                                          : sweep_table(runs, markdown)) +
         layer_tables(runs, view, markdown);
}

}  // namespace bench::report

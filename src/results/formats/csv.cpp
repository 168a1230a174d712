#include <algorithm>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "formats.h"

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
  fields.push_back({"bound", run.verdict ? Value(run.verdict->bound) : Value()});
  fields.push_back({"energy_j", run.telemetry.energy_j ? Value(*run.telemetry.energy_j) : Value()});
  fields.push_back({"notes", join(mapped(run.notes, &Note::code), " ")});
  fields.push_back({"date", run.date ? Value(*run.date) : Value()});
  fields.push_back({"price", run.price ? Value(*run.price) : Value()});
  fields.push_back({"currency", run.currency ? Value(*run.currency) : Value()});
  // Newer columns come last, so that the others keep their places.
  static const std::vector<std::set<std::string>> later = {
      {"accumulate", "mfu", "peak_flops_per_s", "peak_source", "attention", "vocabulary"},
      {"samples_per_price", "host_id", "quota_cores", "date", "price"},
      {"figure"},
      {"checkpointing"},
      {"currency"},
      {"lora", "weights", "trainable_parameters", "memory_weights", "memory_gradients",
       "memory_optimizer_state", "memory_activations"},
      {"shard", "exchange"}};
  for (const std::set<std::string>& names : later)
    std::ranges::stable_partition(fields, [&](const Field& field) { return !names.contains(field.name); });
  return fields;
}

}  // namespace

std::string csv(const Runs& runs) {
  const Spec all = with_keys_of({}, specs_of(cases_of(runs)));
  std::string text = join(mapped(csv_fields({}, all), &Field::name), ",") + "\n";
  for (const Result& run : runs) text += join(mapped(csv_fields(run, all), csv_cell), ",") + "\n";
  return text;
}

}  // namespace bench::report

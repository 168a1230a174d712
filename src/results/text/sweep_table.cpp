#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <set>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "published_text.h"
#include "sweep_text.h"
#include "table.h"
#include "view.h"

namespace bench::report {
namespace {

std::string remarks(const Case& one) { return fmt::to_string(fmt::join(one.warnings(), ", ")); }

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

std::optional<std::string> peak_memory(const Case& one) {
  const std::optional<int64_t> most = peak_memory_of(one);
  return most ? std::optional(bytes_text(static_cast<double>(*most))) : std::nullopt;
}

std::optional<std::string> trainable_with_lora(const Case& one) {
  const std::optional<int64_t> count = one.typical().model.trainable_parameters;
  return count && one.spec().lora > 0 ? std::optional(count_text(*count)) : std::nullopt;
}

std::vector<Column> figure_columns(const std::vector<Case>& cases, const Display& display) {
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
      {traits_of(cases[0].spec()).unit, [](const Case& one) { return rate(one.speed()); }},
      {"95% interval", [](const Case& one) { return interval_text(one.interval()); }},
      {"ratio",
       [&](const Case& one) {
         const Case& first = display.markdown ? cases[0] : first_rival_of(one, cases);
         return one.speed() && first.speed() ? ratio_text(*one.speed() / *first.speed()) : "-";
       }},
      scaling("speed-up", [](Scaling found) { return figure(found.speed_up, 2); }),
      scaling("efficiency", [](Scaling found) { return figure(100 * found.efficiency, 0, "%"); }),
      figure_column("tokens/s", &Case::rate, &Summary::tokens_per_s, rate),
      figure_column("samples/price", &Case::rate, &Summary::samples_per_price, rate),
      figure_column("p50 ms", &Case::median, &Summary::latency_ms_p50, milliseconds),
      figure_column("p95 ms", &Case::median, &Summary::latency_ms_p95, milliseconds),
      figure_column("p99 ms", &Case::median, &Summary::latency_ms_p99, milliseconds),
      {quality_heading(cases),
       [mixed = has_mixed_metrics(cases)](const Case& one) { return quality_cell(one, mixed); }}};
  if (const auto target = cases[0].spec().target_accuracy) {
    columns.push_back({fmt::format("to {:g}%", *target), [](const Case& one) {
                         return figure(one.median(&Summary::time_to_target_s), 2, " s");
                       }});
  }
  columns.insert(columns.end(), {figure_column("GFLOP/s", &Case::rate, &Summary::flops_per_s, giga),
                                 figure_column("MFU", &Case::rate, &Summary::mfu,
                                               [](double share) { return figure(100 * share, 1, "%"); }),
                                 figure_column("GB/s", &Case::rate, &Summary::modelled_bytes_per_s, giga),
                                 {"memory", peak_memory},
                                 {"trainable", trainable_with_lora},
                                 {"bound", [](const Case& one) { return one.bound().value_or("-"); }},
                                 {"notes", remarks}});
  std::erase_if(columns, [&](const Column& column) {
    return std::ranges::none_of(cases, [&](const Case& one) { return column.cell(one).has_value(); });
  });
  return columns;
}

Table table_of(const std::vector<Case>& cases, const FieldNames& fields, const Display& display) {
  const std::vector<Column> columns = figure_columns(cases, display);
  std::vector<std::string> headings = fields;
  for (const Column& column : columns) headings.push_back(column.heading);
  Table table(headings, fields.size(), /*last_is_text=*/true);
  for (const Case& one : cases) {
    auto values = values_of(one.spec());
    auto row = mapped(fields, [&](const std::string& field) { return values[field]; });
    for (const Column& column : columns) row.push_back(column.cell(one).value_or("-"));
    table.add(row);
  }
  return table;
}

}  // namespace

bool has_mixed_metrics(const std::vector<Case>& cases) {
  const std::string& first = cases[0].typical().model.metric;
  return std::ranges::any_of(cases, [&](const Case& one) { return one.typical().model.metric != first; });
}

std::string quality_heading(const std::vector<Case>& cases) {
  const Result& first = cases[0].typical();
  return (has_test_pass(first.spec) ? "test" : "train") +
         (has_mixed_metrics(cases) ? "" : " " + metric_style(first).mark);
}

std::optional<std::string> quality_cell(const Case& one, bool mixed) {
  const Reading value = one.median(quality_of(one));
  const MetricStyle metric = metric_style(one.typical());
  return value ? std::optional(metric.text(value) + (mixed ? " " + metric.mark : "")) : std::nullopt;
}

const Case& first_rival_of(const Case& one, const std::vector<Case>& cases) {
  return *std::ranges::find_if(cases, [&](const Case& other) {
    return other.spec().model == one.spec().model && other.spec().data == one.spec().data &&
           other.spec().suite == one.spec().suite;
  });
}

std::optional<int64_t> peak_memory_of(const Case& one) {
  std::optional<int64_t> most;
  for (const Result* run : one.runs) {
    const Summary& summary = run->summary;
    most = std::max(most, summary.peak_device_memory_bytes ? summary.peak_device_memory_bytes
                                                           : summary.peak_memory_bytes);
  }
  return most;
}

FieldNames shape_fields(const std::vector<Spec>& specs, const Display& display) {
  constexpr size_t kFew = 4;
  const Values& parameters = specs[0].parameters;
  const bool named = parameters.contains("preset") || parameters.contains("model_type");
  if (display.full() || !named || parameters.size() <= kFew) return parameter_names(specs);
  return {"preset", "seq_len", "num_steps", "image_size"};
}

std::vector<std::string> shared_settings(const std::vector<Case>& cases, const Display& display) {
  const std::vector<Spec> specs = specs_of(cases);
  FieldNames shared = shape_fields(specs, display);
  shared.insert(shared.end(),
                {"model",      "data",        "device",        "engine",  "precision", "optimizer",
                 "batch_size", "accumulate",  "checkpointing", "lora",    "weights",   "threads",
                 "epochs",     "steps",       "time",          "limit",   "label",     "ranks",
                 "scaling",    "independent", "shard",         "exchange"});
  shared = without(shared, varying_fields(specs, shared));
  std::set<std::string> hardware;
  for (const Case& one : cases) {
    const Machine& machine = one.typical().machine;
    if (!machine.cpu.empty()) hardware.insert(machine.gpu.value_or("CPU: " + machine.cpu));
  }
  std::string settings = describe(specs[0], shared);
  const auto resized =
      std::ranges::find_if(specs, [](const Spec& spec) { return !naming_of(spec).resized.empty(); });
  if (!display.markdown && resized != specs.end() && contains(shared, "preset")) {
    const FieldNames sizes = naming_of(*resized).resized;
    for (const std::string& size : without(sizes, varying_fields(specs, sizes))) add_once(shared, size);
    settings = describe(specs[0], without(shared, {"preset"}));
  }
  return {settings, fmt::to_string(fmt::join(hardware, "; "))};
}

std::string sweep_table(const Runs& runs, const Display& display) {
  const bool markdown = display.markdown;
  if (runs.empty()) return "There are no runs.\n";
  const std::vector<Case> cases = cases_of(runs);
  if (const View* view = traits_of(cases[0].spec()).view) return view->tables(cases, display);
  // Every main setting that varies gets a column, even one that the others imply.
  const std::vector<Spec> specs = specs_of(cases);
  const FieldNames main_settings = {
      "model",         "data", "device",  "engine",  "precision", "optimizer", "batch_size", "accumulate",
      "checkpointing", "lora", "weights", "threads", "ranks",     "shard",     "exchange",   "suite"};
  const FieldNames fields = distinguishing_fields({specs}, varying_fields(specs, main_settings));
  const Table table = table_of(cases, fields, display);
  std::string text = paragraph(shared_settings(cases, display), markdown) + "\n" + table.shown(display);
  std::vector<std::string> lines = conclusions(cases, fields, display);
  for (const std::string& beside : published_lines(cases)) lines.push_back("Published " + beside + ".");
  return lines.empty() ? text : text + "\n" + paragraph(lines, markdown);
}

}  // namespace bench::report

#include "layers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "bench/base/shard.h"
#include "bench/base/text.h"
#include "results/answers/answers.h"
#include "results/compare/cases.h"
#include "table.h"

namespace bench::report {
namespace {

constexpr size_t kTopOperators = 15;

double sort_key(const LayerTime& layer, const std::string& sort) {
  if (sort == "flops") return static_cast<double>(layer.flops_per_sample);
  return (sort == "time" || sort == "forward" ? layer.forward_s : 0) +
         (sort == "time" || sort == "backward" ? layer.backward_s : 0);
}

std::string count(int64_t value) { return value > 0 ? rate(static_cast<double>(value)) : ""; }

double sample_s_of(const LayerTime& layer, const Result& run) {
  return (layer.forward_s + layer.backward_s) /
         static_cast<double>(Shard{0, run.spec.ranks}.count(run.spec.global_batch()) * run.spec.accumulate);
}

std::vector<std::string> cells_of(const LayerTime& layer, const std::string& name, const Result& run,
                                  const Display& display) {
  const Reading flops_per_s = flops_per_s_of(layer, run);
  std::vector<std::string> cells = {
      name,
      layer.type == LayerTime::kPhase ? "" : layer.type,
      figure(1e3 * layer.forward_s, 3),
      layer.backward_s > 0 ? figure(1e3 * layer.backward_s, 3) : "",
      figure(100 * (layer.forward_s + layer.backward_s) / run.profile->step_s, 1, "%"),
      figure(1e6 * sample_s_of(layer, run), 2),
      count(layer.flops_per_sample),
      flops_per_s ? rate(*flops_per_s / 1e9) : "",
      fmt::format("{}", fmt::join(layer.output_shape, "x")),
      count(layer.parameters)};
  if (!display.markdown) cells.push_back(count(layer.saved_bytes.value_or(0)));
  return cells;
}

void add_rows(Table& table, const std::vector<LayerTime>& layers, const Result& run, const LayerView& view,
              const Display& display, int64_t level) {
  for (const LayerTime& layer : sorted_layers(layers, view)) {
    std::string name;
    for (int64_t i = 1; i < level; ++i) name += display.markdown ? "\u00a0\u00a0" : "  ";
    table.add(cells_of(layer, name + layer.name, run, display));
    if (level < view.depth) add_rows(table, layer.children, run, view, display, level + 1);
  }
}

std::string layer_table(const Result& run, const LayerView& view, const Display& display) {
  if (run.has_note(kExceedsPeak)) return "The layers' times are withheld, since the timing is wrong.\n";
  if (!display.full()) return profile_answer(run, view).text(display.columns);
  std::vector<std::string> headings = {"layer",  "type",      "forward ms",   "backward ms",
                                       "share",  "us/sample", "FLOPs/sample", "GFLOP/s",
                                       "output", "parameters"};
  if (!display.markdown) headings.emplace_back("bytes kept");
  Table table(headings, 2);
  add_rows(table, run.layers, run, view, display, 1);
  table.add(cells_of(whole_step(run), "step", run, display));
  const Profile& profile = *run.profile;
  const std::string overhead =
      profile.overhead ? fmt::format("unprofiled {}; overhead {:+.1f}% by the medians",
                                     figure(1e3 * profile.unprofiled_step_s.value_or(0), 3, " ms"),
                                     100 * *profile.overhead)
                       : "no step was left unprofiled, so the overhead is unknown";
  return table.shown(display) + (display.markdown ? "\n" : "") +
         fmt::format("mean of {} {}, {}\n", counted(profile.steps, "profiled step"),
                     figure(1e3 * profile.step_s, 3, " ms"), overhead) +
         (profile.host_bound
              ? "the host set the pace, so these rows show launch time rather than the GPU's work\n"
              : "");
}

std::string operator_table(const std::vector<Operator>& operators, const Display& display) {
  double total_s = 0;
  for (const Operator& one : operators) total_s += one.self_s;
  Table table({"operator (traced)", "calls/step", "own ms/step", "share"}, 1);
  for (const Operator& one : std::span(operators).first(std::min(operators.size(), kTopOperators))) {
    std::string name =
        replace_all(one.name, "autograd::engine::evaluate_function: ", "autograd: ").substr(0, 100);
    // A GPU kernel's name can be one word of any length.
    const size_t room = std::max<size_t>(display.columns, 60) - (display.verbose ? 0 : 33);
    if (column_count(name) > room) name = fitted(name, room - 3) + "...";
    table.add({name, figure(one.calls, 0), figure(1e3 * one.self_s, 3),
               figure(100 * one.self_s / total_s, 1, "%")});
  }
  return table.shown(display);
}

}  // namespace

std::vector<LayerTime> sorted_layers(std::vector<LayerTime> layers, const LayerView& view) {
  std::ranges::stable_sort(layers, std::greater(),
                           [&](const LayerTime& layer) { return sort_key(layer, view.sort); });
  return layers;
}

LayerTime whole_step(const Result& run) {
  LayerTime whole{.name = "step", .type = LayerTime::kPhase};
  for (const LayerTime& layer : run.layers) whole.add(layer);
  whole.parameters = std::max(whole.parameters, run.model.parameters);  // some may be in no layer
  return whole;
}

Reading flops_per_s_of(const LayerTime& layer, const Result& run) {
  const auto flops = static_cast<double>(layer.flops_per_sample);
  return flops > 0 ? Reading(flops / sample_s_of(layer, run)) : std::nullopt;
}

std::string layer_tables(const std::vector<Result>& runs, const LayerView& view, const Display& display) {
  std::string text;
  const FieldNames fields = distinguishing_fields({specs_of(cases_of(runs))}, {"model"});
  for (const Result& run : runs) {
    if (!run.profile) continue;
    if (runs.size() > 1) text += "\n" + paragraph({describe(run.spec, fields)}, display.markdown);
    text += "\n" + layer_table(run, view, display);
    if (!run.operators.empty() && !run.has_note(kExceedsPeak))
      text += "\n" + operator_table(run.operators, display);
  }
  return wrapped(text, display.columns);
}

}  // namespace bench::report

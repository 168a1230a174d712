#include "layers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "bench/base/shard.h"
#include "bench/base/text.h"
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

std::vector<std::string> cells_of(const LayerTime& layer, const std::string& name, const Result& run) {
  const double total_s = layer.forward_s + layer.backward_s;
  const double sample_s =
      total_s /
      static_cast<double>(Shard{0, run.spec.ranks}.count(run.spec.global_batch()) * run.spec.accumulate);
  const bool has_backward = layer.backward_s > 0;
  return {
      name,
      layer.type == LayerTime::kPhase ? "" : layer.type,
      figure(1e3 * layer.forward_s, 3),
      has_backward ? figure(1e3 * layer.backward_s, 3) : "",
      figure(100 * total_s / run.profile->step_s, 1, "%"),
      figure(1e6 * sample_s, 2),
      count(layer.flops_per_sample),
      layer.flops_per_sample > 0 ? rate(static_cast<double>(layer.flops_per_sample) / sample_s / 1e9) : "",
      fmt::format("{}", fmt::join(layer.output_shape, "x")),
      count(layer.parameters)};
}

void add_rows(Table& table, std::vector<LayerTime> layers, const Result& run, const LayerView& view,
              const std::string& indent, int64_t level) {
  std::ranges::stable_sort(layers, std::greater(),
                           [&](const LayerTime& layer) { return sort_key(layer, view.sort); });
  for (const LayerTime& layer : layers) {
    std::string name;
    for (int64_t i = 1; i < level; ++i) name += indent;
    table.add(cells_of(layer, name + layer.name, run));
    if (level < view.depth) add_rows(table, layer.children, run, view, indent, level + 1);
  }
}

std::string layer_table(const Result& run, const LayerView& view, bool markdown) {
  if (run.has_note(kExceedsPeak)) return "The layers' times are withheld, since the timing is wrong.\n";
  Table table({"layer", "type", "forward ms", "backward ms", "share", "us/sample", "FLOPs/sample", "GFLOP/s",
               "output", "parameters"},
              2);
  add_rows(table, run.layers, run, view, markdown ? "\u00a0\u00a0" : "  ", 1);
  LayerTime whole{.type = LayerTime::kPhase};
  for (const LayerTime& layer : run.layers) {
    whole.forward_s += layer.forward_s;
    whole.backward_s += layer.backward_s;
    whole.flops_per_sample += layer.flops_per_sample;
    whole.parameters += layer.parameters;
  }
  whole.parameters = std::max(whole.parameters, run.model.parameters);  // some may be in no layer
  table.add(cells_of(whole, "step", run));
  const Profile& profile = *run.profile;
  const std::string overhead =
      profile.overhead ? fmt::format("unprofiled {}; overhead {:+.1f}% by the medians",
                                     figure(1e3 * profile.unprofiled_step_s.value_or(0), 3, " ms"),
                                     100 * *profile.overhead)
                       : "no step was left unprofiled, so the overhead is unknown";
  return (markdown ? table.markdown() + "\n" : table.text()) +
         fmt::format("mean of {} {}, {}\n", counted(profile.steps, "profiled step"),
                     figure(1e3 * profile.step_s, 3, " ms"), overhead) +
         (profile.host_bound
              ? "the host set the pace, so these rows show launch time rather than the GPU's work\n"
              : "");
}

std::string operator_table(const std::vector<Operator>& operators, bool markdown) {
  double total_s = 0;
  for (const Operator& one : operators) total_s += one.self_s;
  Table table({"operator (traced)", "calls/step", "own ms/step", "share"}, 1);
  for (const Operator& one : std::span(operators).first(std::min(operators.size(), kTopOperators))) {
    table.add({replace_all(one.name, "autograd::engine::evaluate_function: ", "autograd: ").substr(0, 100),
               figure(one.calls, 0), figure(1e3 * one.self_s, 3),
               figure(100 * one.self_s / total_s, 1, "%")});
  }
  return markdown ? table.markdown() : table.text();
}

}  // namespace

std::string layer_tables(const std::vector<Result>& runs, const LayerView& view, bool markdown) {
  std::string text;
  const FieldNames fields = distinguishing_fields({specs_of(cases_of(runs))}, {"model"});
  for (const Result& run : runs) {
    if (!run.profile) continue;
    if (runs.size() > 1) text += "\n" + paragraph({describe(run.spec, fields)}, markdown);
    text += "\n" + layer_table(run, view, markdown);
    if (!run.operators.empty() && !run.has_note(kExceedsPeak))
      text += "\n" + operator_table(run.operators, markdown);
  }
  return text;
}

}  // namespace bench::report

#include <fmt/ranges.h>

#include <algorithm>

#include "answers.h"
#include "results/text/layers.h"

namespace bench::report {
namespace {

/// A layer's own part of its name, without the numbers.
std::string stem_of(std::string name) {
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return name;
}

/// A block that repeats another does the same work in the same parts. A plain layer must be in a numbered
/// list too, since fc1 and fc2 are different things to their author.
bool repeats(const LayerTime& a, const LayerTime& b) {
  const auto alike = [](const auto& self, const LayerTime& x, const LayerTime& y) -> bool {
    return stem_of(x.name) == stem_of(y.name) && x.type == y.type && x.parameters == y.parameters &&
           x.flops_per_sample == y.flops_per_sample && x.output_shape == y.output_shape &&
           std::ranges::equal(x.children, y.children,
                              [&](const auto& p, const auto& q) { return self(self, p, q); });
  };
  return a.type != LayerTime::kPhase && alike(alike, a, b) &&
         (!a.children.empty() || parse_integer(split(a.name, '.').back()));
}

void add_tree(LayerTime& sum, const LayerTime& layer) {
  sum.add(layer);
  for (size_t i = 0; i < sum.children.size(); ++i) add_tree(sum.children[i], layer.children[i]);
}

/// Neighbours that repeat become one row with their sums, and names lose their parent's.
std::vector<LayerTime> folded(const std::vector<LayerTime>& layers, const std::string& parent) {
  std::vector<LayerTime> rows;
  for (auto first = layers.begin(); first != layers.end();) {
    const auto end =
        std::find_if(first + 1, layers.end(), [&](const LayerTime& one) { return !repeats(*first, one); });
    LayerTime& row = rows.emplace_back(*first);
    for (auto repeat = first + 1; repeat != end; ++repeat) add_tree(row, *repeat);
    row.children = folded(row.children, row.name + ".");
    if (row.name.starts_with(parent)) row.name.erase(0, parent.size());
    if (end - first > 1) {
      const std::string& last = end[-1].name;
      row.name += fmt::format("-{} (x{})", last.substr(last.find_last_not_of("0123456789") + 1), end - first);
      row.name = replace_all(row.name, "- (", " (");
    }
    first = end;
  }
  return rows;
}

double seconds_of(const LayerTime& layer) { return layer.forward_s + layer.backward_s; }

std::vector<std::string> cells_of(const LayerTime& layer, int64_t level, const Result& run) {
  const auto time = [](double seconds) { return seconds >= 5e-7 ? time_text(seconds) : ""; };
  const Reading flops_per_s = flops_per_s_of(layer, run);
  return {std::string(2 * level, ' ') + layer.name,
          layer.type == LayerTime::kPhase ? "" : layer.type,
          figure(std::max(0.0, 100 * seconds_of(layer) / run.profile->step_s), 1, "%"),
          time(layer.forward_s),
          time(layer.backward_s),
          layer.saved_bytes > 0 ? size_text(static_cast<double>(*layer.saved_bytes)) : "",
          flops_per_s ? flops_text(*flops_per_s) : "",
          fmt::format("{}", fmt::join(layer.output_shape, "x"))};
}

struct Rows {
  void add(const std::vector<LayerTime>& layers, int64_t level, const std::string& parent) {
    for (const LayerTime& layer : sorted_layers(layers, view)) {
      table.add(cells_of(layer, level, run));
      if (level + 1 < view.depth && !layer.children.empty()) {
        add(layer.children, level + 1, level == 0 && layer.type == LayerTime::kPhase ? "" : layer.name);
      } else if (seconds_of(layer) > slowest_s) {
        slowest_s = seconds_of(layer);
        slowest = parent.empty() ? layer.name : layer.name + " in " + parent;
      }
    }
  }

  const Result& run;
  const LayerView& view;
  Table table{{"layer", "type", "share", "forward", "backward", "kept", "arithmetic", "output"}, 2};
  std::string slowest;
  double slowest_s = 0;
};

}  // namespace

Answer profile_answer(const Result& run, const LayerView& view) {
  const Profile& profile = *run.profile;
  const LayerTime whole = whole_step(run);
  Rows rows{run, view};
  rows.add(folded(run.layers, ""), 0, "");
  rows.table.add(cells_of(whole, 0, run));
  rows.table.drop_empty_columns();
  rows.table.spare = {"output", "type", "arithmetic"};
  Answer answer{fmt::format("Slowest: {}, with {:.0f}% of a step of {}.", rows.slowest,
                            100 * rows.slowest_s / profile.step_s, time_text(profile.step_s)),
                rows.table};
  answer.lines.push_back(fmt::format("Times are means of {}{}.", counted(profile.steps, "profiled step"),
                                     profile.overhead ? fmt::format(", which took {:.1f}% {} than the others",
                                                                    100 * std::abs(*profile.overhead),
                                                                    *profile.overhead < 0 ? "less" : "longer")
                                                      : ""));
  if (whole.saved_bytes)
    answer.lines.emplace_back("Kept is the memory that a batch holds for the backward pass.");
  if (profile.host_bound)
    answer.lines.emplace_back(
        "The host set the pace, so these rows show launch time rather than the GPU's work.");
  return answer;
}

}  // namespace bench::report

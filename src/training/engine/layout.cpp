#include <fmt/format.h>

#include <algorithm>

#include "bench/base/text.h"
#include "engine.h"

namespace bench {

const char* name_of(Layout layout) {
  return layout == Layout::channels_last ? "channels-last" : "channels-first";
}

std::vector<Layout> candidate_layouts(const Network& network, const Spec& spec, const Device& device) {
  const bool convolves = std::ranges::any_of(network.parameters(),
                                             [](const torch::Tensor& weights) { return weights.dim() == 4; });
  if (spec.tuned() && convolves && network.facts.takes_channels_last) return device.layouts();
  return {Layout::channels_last};
}

Layout choose_layout(Network& network, const Data& data, const Spec& spec, Device& device, Group& group,
                     const Recipe* recipe, std::vector<Note>& notes) {
  const std::vector<Layout> layouts = candidate_layouts(network, spec, device);
  // Without races, it is the one that all of the kernels take.
  if (layouts.size() == 1 || !selection_for(spec, device).target().races) return layouts[0];

  // One rank's part of one batch, by itself.
  Spec timed = spec;
  timed.batch_size = Shard{0, spec.ranks}.count(spec.global_batch());
  timed.ranks = timed.accumulate = 1;
  timed.shard = ShardMode::none;
  timed.steps = 1;
  timed.warmup = 1;
  const Data batch{.train = data.train.first(timed.batch_size)};
  Group alone;
  std::vector<double> steps_s;
  for (const Layout layout : layouts) {
    steps_s.push_back(
        Engine(network, batch, timed, device, alone, {.recipe = recipe, .layout = layout}).time_step_s());
    group.attend();
  }
  group.sum(steps_s);

  std::vector<std::string> times(layouts.size());
  const auto ranks = static_cast<double>(group.shard().ranks);
  for (size_t i = 0; i < layouts.size(); ++i)
    times[i] = fmt::format("{:.3f} ms {}", 1e3 * steps_s[i] / ranks, name_of(layouts[i]));
  const Layout fastest = layouts[std::ranges::min_element(steps_s) - steps_s.begin()];
  add_note(notes, "layout", "in warm-up a step took {}, so the run is {}", join(times, " and "),
           name_of(fastest));
  return fastest;
}

}  // namespace bench

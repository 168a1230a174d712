#include "profile.h"

#include <algorithm>

#include "base/stats/summary.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "saved_memory.h"
#include "step_watcher.h"

namespace bench {
namespace {

/// The class's name without its namespaces and template arguments.
std::string type_of(const torch::nn::Module& module) {
  const std::string name = split(module.name(), '<').front();
  return replace_all(split(name, ':').back(), "Impl", "");
}

/// Every moment of a step belongs to one row, so one mark at each change of row is all that it takes.
class LayerTimer : public StepWatcher {
 public:
  LayerTimer(const Network& network, Device& device, Wanted wanted)
      : StepWatcher(network, device, std::move(wanted)),
        timeline_(device.make_timeline()),
        memory_(network, [this] { return open_rows_.back(); }) {
    timeline_->reset(kPreparedMarks);
    changes_.reserve(kPreparedMarks);
  }

  /// Every whole batch keeps as much, so the first stands for them all.
  void begin_step() override {
    if (!std::exchange(counted_, true)) counting_.emplace(ops::save_handler, &memory_);
  }

  void end_step() override {
    counting_.reset();
    change_to(std::nullopt);
  }

  void pass_ended() override {
    for (size_t i = 0; i + 1 < changes_.size(); ++i) {
      if (changes_[i].owner)
        seconds_[*changes_[i].owner] += timeline_->seconds(changes_[i].mark, changes_[i + 1].mark);
    }
    changes_.clear();
    timeline_->reset(kPreparedMarks);
  }

  std::vector<LayerTime> layers(const LayerShapes& shapes, int64_t steps) {
    std::vector<LayerTime> list;
    for (const char* name : {"data", "forward", "loss", "communication", "optimizer", "metrics"}) {
      const size_t row = row_named(name);
      if (row == rows().size() && name != std::string("loss")) continue;
      // A kernel may have taken the loss in.
      LayerTime layer = row < rows().size() ? tree_from(row, shapes, static_cast<double>(steps))
                                            : LayerTime{name, LayerTime::kPhase};
      // The backward pass starts at the loss, and is there until it reaches a layer.
      if (layer.name == "loss")
        layer.backward_s = seconds_[{row_named("backward"), false}] / static_cast<double>(steps);
      if (layer.name == "forward") {
        list.insert(list.end(), layer.children.begin(), layer.children.end());
      } else {
        list.push_back(layer);
      }
    }
    return list;
  }

 private:
  using Owner = std::pair<size_t, bool>;  // a row, and whether backward
  struct Change {
    Timeline::Mark mark;
    std::optional<Owner> owner;
  };
  static constexpr size_t kPreparedMarks = 30000;

  void open(size_t row, bool backward) override {
    if (!backward) open_rows_.push_back(row);
    if (counting_ && !backward && row == row_named("backward")) counting_.reset();
    change_to(Owner(row, backward));
  }

  /// After a backward node its row goes on, to take in the summing and storing of the gradients that it made.
  void close(bool backward) override {
    if (backward) return;
    open_rows_.pop_back();
    if (!open_rows_.empty()) change_to(Owner(open_rows_.back(), false));
  }

  void change_to(std::optional<Owner> owner) {
    if (changes_.empty() || changes_.back().owner != owner) changes_.push_back({timeline_->mark(), owner});
  }

  size_t row_named(const std::string& name) const {
    return std::ranges::find_if(rows(),
                                [&](const Row& row) { return row.modules.empty() && row.name == name; }) -
           rows().begin();
  }

  LayerTime tree_from(size_t index, const LayerShapes& shapes, double steps) {
    const Row& row = rows().at(index);
    LayerTime layer{.name = row.name,
                    .forward_s = seconds_[{index, false}] / steps,
                    .backward_s = seconds_[{index, true}] / steps,
                    .saved_bytes = memory_.bytes_of(index)};
    std::vector<std::string> types;
    for (const torch::nn::Module* module : row.modules) {
      add_once(types, type_of(*module));
      for (const torch::Tensor& parameter : module->parameters()) layer.parameters += parameter.numel();
      if (!shapes.contains(module)) continue;  // only some batches reach it
      layer.flops_per_sample += shapes.at(module).flops_per_sample;
      layer.output_shape = shapes.at(module).output_shape;
    }
    layer.type = types.empty() ? LayerTime::kPhase : join(types, "+");
    for (size_t child = 0; child < rows().size(); ++child) {
      if (rows()[child].parent != index) continue;
      const LayerTime& part = layer.children.emplace_back(tree_from(child, shapes, steps));
      layer.forward_s += part.forward_s;
      layer.backward_s += part.backward_s;
      layer.flops_per_sample += part.flops_per_sample;
      *layer.saved_bytes += *part.saved_bytes;
    }
    return layer;
  }

  std::unique_ptr<Timeline> timeline_;
  std::vector<Change> changes_;
  std::vector<size_t> open_rows_;
  std::map<Owner, double> seconds_;
  SavedMemory memory_;
  bool counted_ = false;
  std::optional<Scoped<ops::SaveHandler*>> counting_;
};

}  // namespace

void profile_layers(const Network& network, const LayerShapes& shapes, Device& device, const RunEpochs& run,
                    Result& result) {
  const Spec& spec = result.spec;
  const auto begin = spec.parameter<int64_t>("window_begin");
  const auto end = spec.parameter<int64_t>("window_end");
  std::vector<int64_t> profiled;
  std::vector<int64_t> plain;
  LayerTimer timer(network, device, [&](int64_t number, int64_t size) {
    if (size != spec.step_samples())
      return false;  // a short batch would not be the step that the rows describe
    // A B B A, so that a steady drift falls on both kinds alike.
    const size_t turn = (profiled.size() + plain.size()) % 4;
    const bool wanted = end ? number >= begin && number < end : turn == 0 || turn == 3;
    (wanted ? profiled : plain).push_back(number);
    return wanted;
  });
  run(&timer);
  if (profiled.empty()) {
    result.notes.push_back(
        {"not_profiled", "no step with a whole batch was profiled; choose another --window", true});
    return;
  }

  const auto steps_ms = [&](const std::vector<int64_t>& numbers) {
    return mapped(numbers, [&](int64_t number) { return result.step_ms.at(number); });
  };
  Profile& profile =
      result.profile.emplace(Profile{std::ssize(profiled), stats::mean(steps_ms(profiled)) / 1e3});
  if (!plain.empty()) {
    profile.unprofiled_step_s = stats::mean(steps_ms(plain)) / 1e3;
    profile.overhead = stats::median(steps_ms(profiled)) / stats::median(steps_ms(plain)) - 1;
  }
  result.layers = timer.layers(shapes, profile.steps);
  // The step is the measuring loop's own figure, so this row shows whatever the timer missed.
  LayerTime rest{.name = "unattributed", .type = LayerTime::kPhase, .forward_s = profile.step_s};
  for (const LayerTime& layer : result.layers) rest.forward_s -= layer.forward_s + layer.backward_s;
  result.layers.push_back(rest);
}

}  // namespace bench

// What --save may replace, and with what.
#include <cmath>

#include "base/stats/summary.h"
#include "bench/base/text.h"
#include "measure/failure_note.h"
#include "run.h"
#include "training/adaptations/sharding.h"
#include "workloads/sweep/outputs.h"

namespace bench {
namespace {

/// Of this rank's. NaN if one is.
double largest_weight(const Network& network) {
  double largest = 0;
  for (const torch::Tensor& parameter : trained_parameters(network)) {
    const torch::Tensor values = own_values(network, parameter);
    if (values.numel() == 0 || values.is_complex()) continue;
    const auto [least, most] = torch::aminmax(values);
    const auto size = torch::maximum(-least, most).item<double>();
    if (std::isnan(size)) return size;
    largest = std::max(largest, size);
  }
  return largest;
}

/// No loss shows what the last update did. Every rank calls it.
bool weights_exploded(const Setup& setup, Group& group) {
  constexpr double kMostGrowth = 100;
  std::vector<double> first(group.shard().ranks);
  first[group.shard().rank] = setup.largest_first_weight;
  group.sum(first);
  const bool sound = largest_weight(*setup.network) <= kMostGrowth * std::max(1.0, std::ranges::max(first));
  return group.any(!sound);
}

/// The first loss is that of the weights as they were. The bounds leave room for a batch's luck.
bool loss_exploded(const Result& result) {
  const std::vector<double>& losses = result.step_loss;
  if (losses.empty()) return false;
  const double first = losses[0];
  const double end = stats::mean(std::span(losses).last(std::max<size_t>(1, losses.size() / 10)));
  const double rise = std::max(std::abs(first) / 2, 0.25);
  const bool has_no_scale = result.model.metric != "accuracy" && first > 0;
  return end > first + rise || (has_no_scale && end > 10 * first) ||
         (!result.summary.learned && std::ranges::max(losses) > first + 4 * rise);
}

/// Why the run's weights are not to replace others, if they are not.
std::optional<std::string> flaw_of(const Setup& setup, const Result& result, bool exploded) {
  if (result.status == Status::interrupted) return "was interrupted";
  if (result.status != Status::ok) return to_string(result.status);
  if (result.has_note(kTimeLimit)) return "was stopped early";
  const bool had_time = result.summary.steps >= 100 || result.epochs.size() > 3;
  if (loss_exploded(result)) return "exploded";
  if (had_time && !result.summary.learned && !std::isnan(setup.data.chance) && setup.spec.data != "synthetic")
    return "learned nothing";
  return exploded ? std::optional("exploded") : std::nullopt;
}

io::SavedModel description_of(const Setup& setup) {
  io::SavedModel saved{.model = setup.model.name, .vocabulary = setup.data.vocabulary};
  for (const Default& one : setup.model.recipe(setup.spec).parameters) {
    const auto found = setup.spec.parameters.find(one.parameter.key());
    if (one.parameter.shapes && found != setup.spec.parameters.end()) saved.shape.insert(*found);
  }
  if (setup.model.reads == Reads::tokens) saved.shape["vocab_size"] = setup.data.classes;
  // GPT-2's table of positions is as long as the preset or the window, whichever is longer.
  if (const auto weights = setup.network->named_parameters();
      setup.model.config_of != nullptr && weights.contains("wpe.weight"))
    saved.shape[kPositionsKey] = weights["wpe.weight"].size(0);
  return saved;
}

}  // namespace

void prepare_saving(Setup& setup, const Run& run) {
  const Paths& paths = run.request.paths;
  setup.largest_first_weight = largest_weight(*setup.network);
  if (!run.group.leads() || !has_content(paths.save) || io::saved_model(paths.save)) return;
  if (!paths.init.empty() && io::identity(paths.init) == io::identity(paths.save)) return;
  const auto alike = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.dtype == b.second.dtype && a.second.shape == b.second.shape;
  };
  if (std::ranges::equal(io::read_safetensors_header(paths.save).tensors,
                         saved_tensors(*setup.network, setup.model.weight_names), alike))
    return;
  throw Error(
      "'{}' holds other tensors than this model's, and bench did not write it, so it is not replaced; "
      "choose another name, or delete it",
      paths.save);
}

namespace {

void write_weights(const Setup& setup, const Paths& paths, bool exploded, Result& result) {
  const io::Path save = paths.save;
  if (result.status == Status::diverged || result.epochs.empty())
    return add_note(result.notes, "not_saved",
                    "there are no trained weights to keep, so --save wrote nothing");
  attempt(result, kOutputFailed, "the weights", [&] {
    const std::optional<std::string> flaw =
        has_content(save) ? flaw_of(setup, result, exploded) : std::nullopt;
    const io::Path path = flaw ? unused_partial_path(save) : io::save_target(save);
    save_weights(*setup.network, setup.model.weight_names, path, description_of(setup), save);
    if (setup.spec.lora > 0 && paths.init.empty())
      add_note(result.notes, "base_not_saved",
               "--save holds only the adapter, and the random weights that it was trained on are not kept");
    if (flaw) {
      add_note(result.notes, "saved_beside", "'{}' is kept, since this run {}; its weights are in '{}'",
               save.string(), *flaw, path.string());
    } else if (paths.saves_folder) {
      complete_folder(setup, paths);
    }
  });
}

}  // namespace

void save_trained(const Setup& setup, const Run& run) {
  const bool exploded = weights_exploded(setup, run.group);
  const Sharding* sharding = setup.network->sharding.get();
  if (run.group.leads()) write_weights(setup, run.request.paths, exploded, run.result);
  if (sharding != nullptr) run.group.leads() ? sharding->shards().dismiss() : sharding->shards().serve();
}

}  // namespace bench

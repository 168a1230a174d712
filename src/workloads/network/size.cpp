#include "size.h"

#include <utility>

#include "account.h"
#include "bench/models/catalogue.h"
#include "bench/results/traits.h"

namespace bench {
namespace {

/// Halves the batch until it surely fits, and accumulates to keep the step's size. Null if it never does.
std::optional<std::string> smaller_batch(const Model& model, const Spec& spec, const Room& room) {
  const int64_t least = spec.scaling == "weak" ? 1 : spec.ranks;
  Spec smaller = spec;
  for (smaller.batch_size = std::max(spec.batch_size, least); smaller.batch_size >= least;
       smaller.batch_size /= 2) {
    const bool accumulates = traits_of(spec).trains && spec.batch_size != kLargestBatch;
    smaller.accumulate =
        accumulates ? spec.batch_size / smaller.batch_size * spec.accumulate : spec.accumulate;
    if (!room.surely_holds(model, smaller)) continue;
    if (smaller.batch_size == spec.batch_size || spec.batch_size == kLargestBatch) return "";
    return fmt::format(" --batch_size {}{}", smaller.batch_size,
                       accumulates ? fmt::format(" --accumulate {}", smaller.accumulate) : "");
  }
  return std::nullopt;
}

/// For a decoder that is not just a preset with other sizes: flags that save memory, the least drastic first.
std::optional<std::string> leaner_recipe(const Model& model, Spec spec, const Room& room) {
  constexpr int64_t kUsualRank = 16;
  if (model.config_of == nullptr || !naming_of(spec).resized.empty()) return std::nullopt;
  const bool trains = traits_of(spec).trains;
  std::string flags;
  const auto fits_with = [&](auto& field, auto value, const char* flag) {
    if (std::exchange(field, value) != value) flags += flag;
    return smaller_batch(model, spec, room).has_value();
  };
  const bool may_shard = trains && spec.ranks > 1 && !spec.independent;
  if ((may_shard && fits_with(spec.shard, ShardMode::full, " --shard full")) ||
      (trains && fits_with(spec.checkpointing, Checkpointing::on, " --checkpointing on")) ||
      (trains && spec.lora == 0 && fits_with(spec.lora, kUsualRank, " --lora 16")) ||
      fits_with(spec.weights, WeightType::bf16, " --weights bf16"))
    return flags + *smaller_batch(model, spec, room);
  return std::nullopt;
}

/// From the largest down.
std::vector<Spec> presets_like(const Model& model, const Spec& spec) {
  std::vector<Spec> presets;
  for (const Recipe& recipe : model.recipes) {
    if (recipe.find(kPreset) != nullptr) presets.push_back(with_defaults(spec, model.name, recipe));
  }
  std::ranges::sort(presets, std::greater(),
                    [&](const Spec& one) { return model.footprint(one).parameters; });
  return presets;
}

std::string remedy_for(const Model& model, const Spec& spec, const Room& room) {
  if (const auto batch = smaller_batch(model, spec, room)) return "try" + *batch;
  if (const auto recipe = leaner_recipe(model, spec, room)) return "try" + *recipe;
  for (Spec preset : presets_like(model, spec)) {
    const bool overridden = preset.parameter<std::string>(kPreset) == spec.parameter<std::string>(kPreset);
    const int64_t usual = std::exchange(preset.batch_size, spec.batch_size);
    const auto batch = smaller_batch(model, preset, room);
    if (!batch) continue;
    if (overridden) return "try the preset's own sizes" + (batch->empty() ? "" : " with" + *batch);
    const bool differs = batch->empty() && usual != spec.batch_size && spec.batch_size != kLargestBatch;
    return "try --preset " + *preset.parameter<std::string>(kPreset) +
           (differs ? fmt::format(" --batch_size {}", spec.batch_size) : *batch);
  }
  return "try a smaller --model, or free some memory";
}

Room room_for(const Spec& spec, const Host& host) {
  if (spec.device.is_gpu()) return Room::of(host.gpus().gpus.at(spec.device.gpus.at(0)));
  // A launcher may have put the ranks on other machines.
  return {static_cast<double>(host.available_bytes) /
          static_cast<double>(host.launched_ranks ? 1 : spec.ranks)};
}

std::optional<Note> size_problem(const Model& model, const Spec& spec, const Host& host) {
  const Room room = room_for(spec, host);
  const std::string where =
      spec.device.is_gpu() ? "is all that the " + host.gpus().gpus.at(spec.device.gpus.at(0)).name + " has"
      : spec.ranks > 1     ? "is free for each rank"
                           : "is free";
  Spec fitted = spec;  // a batch is no larger than the data
  if (spec.limit)
    fitted.batch_size = std::min(
        spec.batch_size, std::max<int64_t>(1, *spec.limit / (spec.scaling == "weak" ? spec.ranks : 1)));
  const double least = need_of(model, fitted, room).least;
  if (room.bytes <= 0 || least <= room.bytes) return std::nullopt;
  const std::string preset = spec.parameter<std::string>(kPreset).value_or("");
  return Note{kOutOfMemory,
              fmt::format("{} at batch size {} needs at least {} of memory, and {} {}; {}",
                          trim(spec.model + " " + preset), std::max<int64_t>(1, spec.batch_size),
                          bytes_text(least), bytes_text(room.bytes), where, remedy_for(model, spec, room))};
}

}  // namespace

void note_sizes(std::vector<Request>& cases, const Host& host) {
  for (Request& request : cases) {
    const Spec& spec = request.spec;
    const Model& model = find_model(spec.model);
    if (model.footprint == nullptr) continue;
    if (const std::optional<Note> problem = size_problem(model, spec, host))
      request.notes.push_back(*problem);
    if (spec.batch_size == kLargestBatch)
      request.first_batch = largest_batch(model, spec, room_for(spec, host));
  }
}

std::string smallest_preset(const Model& model) {
  const std::vector<Spec> presets = presets_like(model, {});
  return presets.empty() ? "" : *presets.back().parameter<std::string>(kPreset);
}

}  // namespace bench

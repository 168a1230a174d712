#pragma once

#include <algorithm>
#include <memory>

#include "bench/data/source.h"
#include "bench/results/request.h"
#include "bench/training/parameter.h"
#include "bench/training/weight_names.h"

namespace bench {

namespace io {
struct Config;
}
class Network;
struct Data;

/// Weights that the optimizer treats otherwise than the rest.
struct ParamGroup {
  bool (*takes)(const std::string& name, int64_t dimensions);
  double lr_factor = 1;
  std::optional<double> weight_decay;  // SGD's or AdamW's; the recipe's by default

  bool operator==(const ParamGroup&) const = default;
};

/// One way to train a model: what its flags default to, and the rest of its recipe.
struct Recipe {
  /// Gives the data, the optimizer, the batch size, the epochs and whether to shuffle.
  Spec defaults{.epochs = 10};
  double sgd_lr = 0.1;
  double adam_lr = 0.001;
  double momentum = 0.9;  // these two are SGD's
  double weight_decay = 5e-4;
  double beta2 = 0.999;  // Adam's and AdamW's
  double adamw_decay = 0.01;
  std::optional<double> clip;  // the most that the gradients' joint norm may be

  struct Decay {
    int64_t after_epochs;
    double factor;
  };
  std::optional<Decay> decay;  // each epoch, in place of the cosine

  int64_t cpu_warmup = 20;
  int64_t cpu_profile_steps = 400;
  int64_t verify_batch_size = 7;

  std::vector<Default> parameters;
  std::vector<ParamGroup> groups;  // a weight is in the first that takes it

  /// In place of a rate for each epoch: a linear rise, then a cosine over --steps or else --t_max epochs.
  struct ByStep {
    int64_t rising_steps;
    double final_factor;
  };
  std::optional<ByStep> by_step;

  /// Null if it does not take that parameter.
  const Default* find(const std::string& key) const {
    const auto found =
        std::ranges::find(parameters, key, [](const Default& one) { return one.parameter.key(); });
    return found != parameters.end() ? &*found : nullptr;
  }
  /// With its weight decay filled in.
  ParamGroup group_of(const std::string& name, int64_t dimensions, const std::string& optimizer) const {
    const auto found =
        std::ranges::find_if(groups, [&](const ParamGroup& one) { return one.takes(name, dimensions); });
    const ParamGroup group = found != groups.end() ? *found : ParamGroup{};
    const double usual = optimizer == "adamw" ? adamw_decay : weight_decay;
    return {group.takes, group.lr_factor, optimizer == "adam" ? 0 : group.weight_decay.value_or(usual)};
  }
  double lr_for(const std::string& optimizer) const { return optimizer == "sgd" ? sgd_lr : adam_lr; }
};

/// The least that a network holds, in values, as far as a Spec tells.
struct Footprint {
  double parameters = 0;
  double kept = 0;     // for the backward pass, by a sample
  double outputs = 0;  // of a sample
  double kept_with_checkpointing = 0;
  double vectors = 0;   // of the parameters, those that are in float32 whatever the others are
  double adapters = 0;  // LoRA's, beside the parameters
  double blocks = 0;
  double block = 0;  // of the parameters, the matrices in one of those
  // Of a sample's forward pass: the blocks' linear layers, their attention, and the output layer.
  double block_flops = 0;
  double attention_flops = 0;
  double output_flops = 0;
};

/// The bytes that a rank's training takes on a GPU.
struct PeakMemory {
  double allocated = 0;  // the most that its tensors hold at once
  double reserved = 0;   // the most that CUDA's caching allocator takes for them
};

/// Of most values that are kept for the backward pass.
double activation_bytes(const Spec& spec);
/// The first rank's part of a batch.
double rank_samples(const Spec& spec);

/// Of one rank, for a model whose file says which it takes.
struct BatchSizes {
  int64_t usual = 1;
  int64_t least = 1;
  int64_t most = INT64_MAX;
  std::string remedy;  // for wanting another
};

struct Model {
  std::string name;
  std::string title;
  std::vector<std::string> aliases;
  int64_t revision;  // goes up when the work in a step changes, after which old results are not compared
  Reads reads = Reads::images;
  std::string metric = "accuracy";
  bool draws = false;                        // its Data has a picture
  std::vector<Recipe> recipes = {Recipe()};  // the first is the default

  /// Both throw Error for input that does not fit. The data may be longer than the Spec's limit. The Spec
  /// outlives what they return.
  Data (*load)(const Spec& spec, const Paths& paths);
  std::shared_ptr<Network> (*build)(const Spec& spec, const Paths& paths, const Data& data);

  std::vector<Default> verified;      // what `verify` changes: to a small preset, and to nothing random
  std::optional<Note> bf16_gpu_note;  // where a difference in speed is not that precision's alone

  /// For a model that can be too large for a machine. It throws Error for parameters that do not go together.
  Footprint (*footprint)(const Spec& spec) = nullptr;
  /// Throws Error for a file that it cannot use.
  BatchSizes (*batch_sizes)(const Spec& spec, const Paths& paths) = nullptr;

  /// People train it in 16 bits, so on a GPU that is its default precision.
  bool large = false;
  /// Its network has a Stack of blocks that --checkpointing can recompute.
  bool has_blocks = false;
  /// Of a classifier. --init leaves it new if the weights are for other classes.
  std::string last_layer;
  /// Its parameters as Hugging Face's config.json has them. Throws Error for a setting that it cannot honour.
  Values (*shape_in)(const io::Config& config) = nullptr;
  /// The reverse. A model that has this is a decoder: it takes --lora and --weights, and is saved as a
  /// folder.
  Values (*config_of)(const Spec& spec) = nullptr;
  WeightNames weight_names;
  /// For `verify`: takes out of a new network what is random, and what would magnify rounding beyond any
  /// tolerance that can find a fault.
  void (*make_checkable)(Network& network) = nullptr;
  /// For a model whose step is known tensor by tensor, on a GPU of that compute capability.
  PeakMemory (*peak_memory)(const Spec& spec, int64_t capability) = nullptr;

  /// The Spec's preset.
  const Recipe& recipe(const Spec& spec) const {
    const auto found = std::ranges::find_if(recipes, [&](const Recipe& one) {
      return one.find(kPreset) != nullptr &&
             one.find(kPreset)->value == Value(spec.parameter<std::string>(kPreset).value_or(""));
    });
    return found != recipes.end() ? *found : recipes.front();
  }
};

/// `step` counts from the start of the run.
double learning_rate(const Recipe& recipe, const Spec& spec, int64_t epoch, int64_t step,
                     int64_t epoch_steps);

/// `spec` as that recipe of that model has it when no flag says otherwise.
Spec with_defaults(Spec spec, const std::string& model, const Recipe& recipe);

}  // namespace bench

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "bench/core/spec.h"

namespace bench {

class Network;
struct Data;

/// One way to train a model: what its flags default to, and the rest of its recipe.
struct Recipe {
  /// Gives the preset's name, the data, the optimizer, the batch size, the epochs and whether to shuffle.
  /// Of the model flags, the model takes those that have a value here.
  Spec defaults{.epochs = 10};
  double sgd_lr = 0.1;
  double adam_lr = 0.001;
  double momentum = 0.9;  // these two are SGD's
  double weight_decay = 5e-4;
  std::optional<double> clip;  // the most that the gradients' joint norm may be
  struct Decay {
    int64_t after_epochs;
    double factor;
  };
  std::optional<Decay> decay;  // each epoch, in place of the cosine
  int64_t cpu_warmup = 20;
  int64_t cpu_profile_steps = 400;
  int64_t verify_batch_size = 7;
};

/// What --data can be for a model, beside synthetic.
enum class Reads { images, text, picture, nothing };

struct Model {
  std::string name;
  std::string title;
  std::vector<std::string> aliases;
  int64_t revision;  // goes up when the work in a step changes, after which old results are not compared
  Reads reads = Reads::images;
  std::string metric = "accuracy";
  bool draws = false;                        // its Data has a picture
  std::vector<std::string> activations;      // that --activation may name
  std::vector<Recipe> recipes = {Recipe()};  // the first is the default
  /// Both throw Error for input that does not fit. The data may be longer than the Spec's limit.
  Data (*load)(const Spec& spec, const Places& places);
  std::shared_ptr<Network> (*build)(const Spec& spec, const Places& places, const Data& data);
};

const std::vector<Model>& catalogue();
/// A name with a dot in it is the user's TorchScript file.
const Model& find_model(const std::string& name);
const Recipe& recipe_of(const Spec& spec);

/// `spec` as that recipe of that model has it when no flag says otherwise.
Spec with_defaults(Spec spec, const std::string& model, const Recipe& recipe);

}  // namespace bench

#include "bench/training/model.h"

namespace bench {

Spec with_defaults(Spec spec, const std::string& model, const Recipe& recipe) {
  spec.model = model;
  spec.data = recipe.defaults.data;
  spec.optimizer = recipe.defaults.optimizer;
  spec.batch_size = recipe.defaults.batch_size;
  spec.shuffle = spec.shuffle && recipe.defaults.shuffle;
  spec.parameters.clear();
  for (const auto& [parameter, value] : recipe.parameters) {
    if (value != Value()) spec.parameters[parameter.key()] = value;
  }
  return spec;
}

}  // namespace bench

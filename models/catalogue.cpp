#include "bench/models/catalogue.h"

#include <algorithm>

#include "bench/core/error.h"

namespace bench {

Model resnet();
Model lenet();

const std::vector<Model>& catalogue() {
  static const std::vector<Model> models = {resnet(), lenet()};
  return models;
}

const Model& find_model(const std::string& name) {
  const auto found = std::ranges::find(catalogue(), name, &Model::name);
  if (found == catalogue().end()) throw Error("unknown model '" + name + "'; see 'bench --help'");
  return *found;
}

}  // namespace bench

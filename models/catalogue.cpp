#include "bench/models/catalogue.h"

#include <algorithm>

#include "bench/core/error.h"

namespace bench {

Model resnet();
Model lenet();
Model lstm();
Model mlp();
Model deep();
Model image();
Model pinn();
Model nerf();
Model script();

const std::vector<Model>& catalogue() {
  static const std::vector<Model> models = {resnet(), lenet(), lstm(), mlp(),
                                            deep(),   image(), pinn(), nerf()};
  return models;
}

const Model& find_model(const std::string& name) {
  static const Model own = script();
  if (name.find('.') != std::string::npos) return own;
  const auto found = std::ranges::find(catalogue(), name, &Model::name);
  if (found == catalogue().end()) throw Error("unknown model '" + name + "'; see 'bench --help'");
  return *found;
}

const Recipe& recipe_of(const Spec& spec) {
  const std::vector<Recipe>& recipes = find_model(spec.model).recipes;
  const auto found =
      std::ranges::find(recipes, spec.preset, [](const Recipe& one) { return one.defaults.preset; });
  return found == recipes.end() ? recipes.front() : *found;
}

Spec with_defaults(Spec spec, const std::string& model, const Recipe& recipe) {
  spec.model = model;
  spec.data = recipe.defaults.data;
  spec.optimizer = recipe.defaults.optimizer;
  spec.batch_size = recipe.defaults.batch_size;
  spec.shuffle = spec.shuffle && recipe.defaults.shuffle;
  visit_model_flags([&](const char* /*name*/, auto member) { spec.*member = recipe.defaults.*member; });
  return spec;
}

}  // namespace bench

#include "bench/training/model.h"

namespace bench {
namespace {

Parameter declared(const std::string& key, const Model& model, const std::vector<Model>& models) {
  std::vector<std::string> words = model.activations;
  if (key == kPreset) {
    words.clear();
    for (const Recipe& recipe : model.recipes) words.push_back(recipe.defaults.preset.value_or(""));
  }
  if (key == kPreset || (key == "activation" && !words.empty())) {
    std::vector<Choice> choices = choices_of(words);
    if (choices.back().name == "linear") choices.back().aliases = {"none", "identity"};
    return word_parameter(key, choices, model.name + ": " + one_of(words));
  }
  for (const Model& other : models) {
    if (const Default* found = other.recipes[0].find(key)) return found->parameter;
  }
  throw std::logic_error("no model declares " + key);
}

}  // namespace

std::vector<Model> with_parameters(std::vector<Model> models) {
  for (Model& model : models) {
    for (Recipe& recipe : model.recipes) {
      visit_released_parameters([&](const char* key, auto member) {
        if (const auto& value = recipe.defaults.*member)
          recipe.parameters.push_back(
              {declared(key, model, models), Value(*value) != Value("") ? *value : Value()});
      });
    }
    const Recipe& smallest = *std::ranges::min_element(
        model.recipes, {}, [](const Recipe& one) { return one.defaults.hidden_size; });
    if (smallest.defaults.preset) model.verified.push_back(*smallest.find(kPreset));
    if (smallest.defaults.dropout) model.verified.push_back({smallest.find("dropout")->parameter, 0.0});
  }
  return models;
}

Spec with_members(Spec spec) {
  visit_released_parameters([&]<class T>(const char* key, std::optional<T> Spec::* member) {
    spec.*member = spec.parameter<T>(key);
  });
  return spec;
}

}  // namespace bench

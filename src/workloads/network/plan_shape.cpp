// The part of planning that --init decides: the shape of the model that its weights are for.
#include "data/readers/weight_files.h"
#include "plan.h"
#include "results/json.h"

namespace bench {
namespace {

struct Shape {
  Values values;
  io::Path file;
};

/// What --save wrote into the file goes before a config.json.
std::optional<Shape> shape_of(const io::Path& init, const Model& model) {
  if (const auto saved = io::saved_model(init)) {
    if (saved->model != model.name) return std::nullopt;
    Shape shape{saved->shape, init};
    for (const Default& one : model.recipes[0].parameters) {
      if (one.parameter.shapes) shape.values.try_emplace(one.parameter.key());
    }
    return shape;
  }
  const auto config = model.shape_in != nullptr ? io::config_beside(init) : std::nullopt;
  return config ? std::optional(Shape{model.shape_in(*config), config->path}) : std::nullopt;
}

/// As if it had been typed, so that it is within the flag's limits.
Value checked(const Parameter& parameter, const Value& value, const Model& model, const io::Path& file) try {
  return value == Value()
             ? value
             : parameter.read({parameter.flag, Field{"", value}.text(), false, true}, model.name).at(0);
} catch (const Error& error) {
  throw Error("'{}' gives a shape that bench cannot build: {}", file.string(), error.what());
}

/// GPT-2's table of positions bounds the window. One of the preset's own length goes without saying.
void settle_positions(Spec& spec, const Recipe& recipe, bool length_given) {
  const auto positions = spec.parameter<int64_t>(kPositionsKey);
  if (!positions) return;
  if (!length_given) spec.parameters["seq_len"] = std::min(*positions, *spec.parameter<int64_t>("seq_len"));
  const int64_t length = *spec.parameter<int64_t>("seq_len");
  if (*positions == std::max(length, std::get<int64_t>(recipe.find("seq_len")->value)))
    spec.parameters.erase(kPositionsKey);
}

}  // namespace

void adopt_shape(std::vector<Request>& cases, const CaseOptions& options) {
  const Model& model = find_model(cases[0].spec.model);
  const std::optional<Shape> shape = options.init.given ? shape_of(cases[0].paths.init, model) : std::nullopt;
  if (!shape) return;
  const auto is_given = [&](const std::string& key) {
    return std::ranges::find(options.parameters, key, &ParameterFlags::value_type::first)->second->given;
  };
  for (Request& request : cases) {
    Spec& spec = request.spec;
    for (const auto& [key, stored] : shape->values) {
      const Default* usual = model.recipes[0].find(key);
      if (usual == nullptr) continue;
      const Value value = checked(usual->parameter, stored, model, shape->file);
      if (is_given(key)) {
        // People change these on purpose, as to stretch a context. One that is null shows in the tensors'
        // shapes.
        if (key.starts_with("rope_") || key == "norm_eps" || value == Value() ||
            spec.parameters.at(key) == value)
          continue;
        throw Error("--{} is {} in '{}', and the weights fit no other; drop it", usual->parameter.flag,
                    Field{key, value}.text(), shape->file.string());
      }
      spec.parameters.erase(key);
      if (value != Value()) spec.parameters[key] = value;
    }
    if (shape->values.contains(kPositionsKey))
      settle_positions(spec, model.recipe(spec), is_given("seq_len"));
  }
}

}  // namespace bench

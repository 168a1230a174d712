#include "bench/models/catalogue.h"
#include "run.h"

namespace bench {

Naming network_naming(const Spec& spec) {
  const auto model = std::ranges::find(catalogue(), spec.model, &Model::name);
  if (model == catalogue().end()) return {};
  Naming naming{.images = model->reads == Reads::images};
  if (!spec.parameters.contains(kPreset)) return naming;
  for (const Default& usual : model->recipe(spec).parameters) {
    const std::string key = usual.parameter.key();
    if (usual.parameter.shapes && spec.parameter<int64_t>(key) && spec.parameters.at(key) != usual.value)
      naming.resized.push_back(key);
  }
  return naming;
}

}  // namespace bench

#pragma once

#include <span>

#include "bench/nn/model.h"

namespace bench {

/// The built-in ones.
std::span<const Model> catalogue();
/// What any name with a dot in it stands for: the user's TorchScript file.
const Model& own_model();
const Model& find_model(const std::string& name);

}  // namespace bench

#pragma once

#include <span>

#include "bench/training/model.h"

namespace bench {

/// The built-in ones.
std::span<const Model> catalogue();
/// For the user's files: TorchScript, and torch.export archives.
std::span<const Model> own_models();
/// A name with a dot in it is a file's.
const Model& find_model(const std::string& name);

}  // namespace bench

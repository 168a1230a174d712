#pragma once

#include "program.h"

namespace bench::exported {

struct Archive {
  Program program;
  /// One for each of the program's weights. Those that are tied are one tensor.
  std::vector<Tensor> weights;
  /// One for each input, where the values that it was exported with can be told; else undefined. Inputs that
  /// were one tensor are one.
  std::vector<Tensor> examples;
};

enum class With { graph, weights };

/// Nothing in the file is executed. Throws Error with what follows the file's name in a message.
Archive parse_archive(std::string_view bytes, With with);
/// Throws Error.
Archive read_archive(const std::string& path, With with);

}  // namespace bench::exported

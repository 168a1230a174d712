#pragma once

#include <map>
#include <string>

namespace bench {

class Network;

/// How a file of weights has a parameter or a buffer.
struct Stored {
  std::string name;
  bool transposed = false;
};

/// How a model's files name its weights. Each function goes by the names of the network's own modules, which
/// a file may use too. The defaults suit PyTorch's state_dict.
struct WeightNames {
  using Aliases = std::map<std::string, std::string>;

  Stored (*stored_as)(const std::string& name) = [](const std::string& name) { return Stored{name}; };
  /// Further names that a file may have, as for tied weights, each with the network's own.
  Aliases (*aliases)(const Network& network) = [](const Network& /*network*/) { return Aliases(); };
  /// Constants that the network makes itself are not saved, and a file's are passed over.
  bool (*is_constant)(const Network& network, const std::string& name) =
      [](const Network& /*network*/, const std::string& /*name*/) { return false; };
};

}  // namespace bench

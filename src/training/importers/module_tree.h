#pragma once

#include "bench/training/network.h"
#include "bench/training/weight_names.h"

namespace bench {

/// The row of a profile for what a model from a file does outside its modules.
inline constexpr const char* kOwnRow = "(model)";

/// A network whose modules are only names: they hold a file's tensors, and stand for its rows in a profile.
class ModuleTree : public Network {
 public:
  /// For the Model of such a network.
  static WeightNames weight_names();

 protected:
  /// Made if need be, as are those above it. `types` has the classes' names by the modules' paths.
  torch::nn::Module& module_at(const std::string& path);
  /// A tensor that comes a second time is tied to its first name.
  void hold(const std::string& name, const torch::Tensor& tensor, bool is_parameter);

  std::map<std::string, std::string> types_;
  std::set<std::string> constants_;  // of the tensors held

 private:
  std::map<std::string, torch::nn::Module*> modules_;
  std::map<const void*, std::string> first_names_;
  std::map<std::string, std::string> tied_names_;
};

/// Training keeps its weights in float32. Casts those of the tensors that are not, and says so.
void widen_for_training(const std::vector<torch::Tensor>& tensors, std::vector<Note>& notes);

Precision precision_of(torch::ScalarType type);

}  // namespace bench

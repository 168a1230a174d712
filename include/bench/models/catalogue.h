#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace bench {

class Network;

/// What a model's flags default to.
struct Recipe {
  std::string data = "mnist";
  int64_t batch_size = 128;
  int64_t epochs = 10;
  std::string optimizer = "sgd";
  double sgd_lr = 0.1;
  double adam_lr = 0.001;
  int64_t cpu_warmup = 20;
  int64_t cpu_profile_steps = 400;
  int64_t verify_batch_size = 7;
};

struct Model {
  std::string name;
  std::string title;
  std::vector<std::string> aliases;
  int64_t revision;  // goes up when the work in a step changes, after which old results are not compared
  Recipe recipe;
  std::shared_ptr<Network> (*build)(int64_t classes);
};

const std::vector<Model>& catalogue();
const Model& find_model(const std::string& name);

}  // namespace bench

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

namespace bench {

/// `std::monostate` is null.
using Value = std::variant<std::monostate, bool, int64_t, double, std::string>;
using Values = std::map<std::string, Value>;

/// For --batch_size max, until trials have found the number.
inline constexpr int64_t kLargestBatch = 0;

/// The device of another program, which bench cannot know.
inline constexpr const char* kHostDevice = "host";

/// One case as it was planned: what all runs share, and its model's or workload's own `parameters`.
struct Spec {
  std::string command = "train";
  std::string model = "resnet";
  std::string data = "mnist";
  // Only for models that were written against release 0.1, which name their parameters as members.
  std::optional<std::string> preset;
  std::optional<int64_t> hidden_size, num_steps, num_layers;
  std::optional<double> dropout, init_scale;
  std::optional<int64_t> vocab_size, width, depth;
  std::optional<std::string> activation, input_shape;
  std::optional<std::string> model_digest, data_digest;  // in a Result, of the user's own files
  std::string device = "cpu";                            // cpu, or cuda:N
  std::string engine = "eager";
  std::string precision = "fp32";
  std::string optimizer = "sgd";
  double lr = 0.1;
  int64_t batch_size = 128;  // of one forward pass; in a plan, it may be kLargestBatch
  int64_t accumulate = 1;    // forward passes to an update
  int64_t num_workers = 2;
  int64_t threads = 1;
  int64_t ranks = 1;
  std::string scaling = "strong";  // or weak, where batch_size is each rank's
  bool independent = false;
  std::optional<int64_t> epochs;  // none: as many as `steps` or `time` take
  int64_t t_max = 10;
  std::optional<int64_t> steps;
  std::optional<double> time;
  std::optional<int64_t> limit;
  int64_t warmup = 0;
  int64_t seed = 0;
  bool shuffle = true;
  std::optional<std::string> init;  // the file's name without its folder

  std::optional<double> target_accuracy;
  std::optional<std::string> suite;  // its version
  std::string label;
  Values parameters;

  bool operator==(const Spec&) const = default;
  bool tuned() const { return engine == "tuned"; }
  /// `Type` is one of Value's.
  template <class Type>
  std::optional<Type> parameter(const std::string& name) const;
  /// The samples in a forward pass, over all ranks.
  int64_t global_batch() const { return scaling == "weak" ? batch_size * ranks : batch_size; }
  int64_t step_samples() const { return global_batch() * accumulate; }
};

/// Those members of release 0.1. Schema 1 gives each a key in every result, in this order.
void visit_released_parameters(auto&& visit) {
  visit("preset", &Spec::preset);
  visit("hidden_size", &Spec::hidden_size);
  visit("num_steps", &Spec::num_steps);
  visit("num_layers", &Spec::num_layers);
  visit("dropout", &Spec::dropout);
  visit("init_scale", &Spec::init_scale);
  visit("vocab_size", &Spec::vocab_size);
  visit("width", &Spec::width);
  visit("depth", &Spec::depth);
  visit("activation", &Spec::activation);
  visit("input_shape", &Spec::input_shape);
}

template <class Type>
std::optional<Type> Spec::parameter(const std::string& name) const {
  const auto found = parameters.find(name);
  Value value = found != parameters.end() ? found->second : Value();
  visit_released_parameters([&](const char* key, auto member) {
    if (this->*member && name == key) value = *(this->*member);
  });
  return std::holds_alternative<Type>(value) ? std::optional(std::get<Type>(value)) : std::nullopt;
}

}  // namespace bench

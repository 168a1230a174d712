#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bench {

/// One case, with every default resolved. Members have the flags' names.
struct Spec {
  std::string command = "train";
  std::string model = "resnet";
  std::string data = "mnist";
  // A model's own flags. Each has a value only for a model that takes it.
  std::optional<std::string> preset;
  std::optional<int64_t> hidden_size;
  std::optional<int64_t> num_steps;
  std::optional<int64_t> num_layers;
  std::optional<double> dropout;
  std::optional<double> init_scale;
  std::optional<int64_t> vocab_size;
  std::optional<int64_t> width;
  std::optional<int64_t> depth;
  std::optional<std::string> activation;
  std::optional<std::string> input_shape;
  // Of the user's own model and data, whose names say little.
  std::optional<std::string> model_digest;
  std::optional<std::string> data_digest;
  std::optional<std::string> method;  // of `bench function`
  std::string device = "cpu";         // cpu, or cuda:N
  std::string engine = "eager";
  std::string precision = "fp32";
  std::string optimizer = "sgd";
  double lr = 0.1;
  int64_t batch_size = 128;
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
  std::optional<std::string> init;      // the file's name without its folder
  std::optional<int64_t> window_begin;  // the steps to profile
  std::optional<int64_t> window_end;
  std::optional<double> target_accuracy;
  std::optional<std::string> suite;  // its version
  std::string label;

  bool operator==(const Spec&) const = default;
  bool trains() const { return command == "train" || command == "profile"; }
  bool has_test_pass() const { return trains() && !steps && !time; }
  /// The samples in a step, over all ranks.
  int64_t global_batch() const { return scaling == "weak" ? batch_size * ranks : batch_size; }
};

/// Where a run reads and writes. Kept out of Spec, because results must hold no paths.
struct Places {
  std::string data_dir;
  std::string mirror;
  bool offline = false;
  std::string init;
  std::string save;
  std::string trace;
  std::string model;         // the user's own
  std::string data;          // the user's own
  std::string pictures;      // a folder
  int64_t label_column = 0;  // of a CSV, from 1; -1 for the last, and 0 to go by its header
};

/// What a Spec field means when two runs are set side by side.
enum class Role {
  work,     // other values are other work: part of the key that matches cases
  setting,  // the same work done with other resources, or for longer: reported when it differs
  name,     // changes nothing that is measured
};

/// The flags that only some models take.
template <class Visit>
void visit_model_flags(Visit&& visit) {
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

/// The one list of Spec's fields, which drives JSON, CSV and the matching of cases.
template <class S, class Visit>
void visit_spec(S& spec, Visit&& visit) {
  visit("command", spec.command, Role::work);
  visit("model", spec.model, Role::work);
  visit("data", spec.data, Role::work);
  visit_model_flags([&](const char* name, auto member) { visit(name, spec.*member, Role::work); });
  visit("model_digest", spec.model_digest, Role::work);
  visit("data_digest", spec.data_digest, Role::work);
  visit("method", spec.method, Role::work);
  visit("device", spec.device, Role::work);
  visit("engine", spec.engine, Role::work);
  visit("precision", spec.precision, Role::work);
  visit("optimizer", spec.optimizer, Role::work);
  visit("lr", spec.lr, Role::setting);
  visit("batch_size", spec.batch_size, Role::work);
  visit("num_workers", spec.num_workers, Role::setting);
  visit("threads", spec.threads, Role::setting);
  visit("ranks", spec.ranks, Role::work);
  visit("scaling", spec.scaling, Role::work);
  visit("independent", spec.independent, Role::work);
  visit("epochs", spec.epochs, Role::setting);
  visit("t_max", spec.t_max, Role::setting);
  visit("steps", spec.steps, Role::setting);
  visit("time", spec.time, Role::setting);
  visit("limit", spec.limit, Role::work);
  visit("warmup", spec.warmup, Role::setting);
  visit("seed", spec.seed, Role::setting);
  visit("shuffle", spec.shuffle, Role::setting);
  visit("init", spec.init, Role::setting);
  visit("window_begin", spec.window_begin, Role::setting);
  visit("window_end", spec.window_end, Role::setting);
  visit("target_accuracy", spec.target_accuracy, Role::name);
  visit("suite", spec.suite, Role::work);
  visit("label", spec.label, Role::name);
}

}  // namespace bench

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
  std::string device = "cpu";  // cpu, or cuda:N
  std::string engine = "eager";
  std::string precision = "fp32";
  std::string optimizer = "sgd";
  double lr = 0.1;
  int64_t batch_size = 128;
  int64_t num_workers = 2;
  int64_t threads = 1;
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
  bool has_test_pass() const { return !steps && !time; }
};

/// Where a run reads and writes. Kept out of Spec, because results must hold no paths.
struct Places {
  std::string data_dir;
  std::string mirror;
  bool offline = false;
  std::string init;
  std::string save;
  std::string trace;
};

/// What a Spec field means when two runs are set side by side.
enum class Role {
  work,     // other values are other work: part of the key that matches cases
  setting,  // the same work done with other resources, or for longer: reported when it differs
  name,     // changes nothing that is measured
};

/// The one list of Spec's fields, which drives JSON, CSV and the matching of cases.
template <class S, class Visit>
void visit_spec(S& spec, Visit&& visit) {
  visit("command", spec.command, Role::work);
  visit("model", spec.model, Role::work);
  visit("data", spec.data, Role::work);
  visit("device", spec.device, Role::work);
  visit("engine", spec.engine, Role::work);
  visit("precision", spec.precision, Role::work);
  visit("optimizer", spec.optimizer, Role::work);
  visit("lr", spec.lr, Role::setting);
  visit("batch_size", spec.batch_size, Role::work);
  visit("num_workers", spec.num_workers, Role::setting);
  visit("threads", spec.threads, Role::setting);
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

#include "plan.h"

#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <set>

#include "bench/core/json.h"
#include "bench/core/text.h"
#include "bench/io/datasets.h"
#include "bench/models/catalogue.h"

namespace bench::cli {
namespace {

constexpr int64_t kMost = 1'000'000'000;
constexpr int64_t kMostThreads = 1024;
constexpr int64_t kGpuWarmup = 20;

/// Replaces each case by one for every value.
template <class Value, class Apply>
void expand(std::vector<Request>& cases, const std::vector<Value>& values, const Apply& apply) {
  if (cases.size() * values.size() > kMaxRuns) {
    throw Error(fmt::format("the lists make more than {} cases; shorten them", kMaxRuns));
  }
  std::vector<Request> expanded;
  for (const Request& request : cases) {
    for (const Value& value : values) apply(expanded.emplace_back(request), value);
  }
  cases = std::move(expanded);
}

template <class Value>
void vary(std::vector<Request>& cases, Value Spec::* field, const std::vector<Value>& values) {
  expand(cases, values, [&](Request& request, const Value& value) { request.spec.*field = value; });
}

/// The flags that take one value.
Request common_request(const CaseOptions& options, const Places& places, const Host& host) {
  Request request{.places = places};
  request.places.init = options.init.path();
  request.places.save = options.save.path();
  Spec& spec = request.spec;
  spec.threads = host.cores;
  spec.steps = options.steps.optional_integer(1, kMost);
  spec.time = options.time.optional_positive();
  spec.limit = options.limit.optional_integer(1, kMost);
  spec.seed = options.seed.integer(0, int64_t{1} << 53);  // JSON readers keep no more bits
  spec.shuffle = !options.no_shuffle.on();
  spec.target_accuracy = options.target_accuracy.percentage();
  if (spec.target_accuracy && !spec.has_test_pass()) {
    throw Error(
        "--target-accuracy needs the test pass, which --steps and --time skip; use --epochs or --limit");
  }
  spec.label = options.label.text;
  if (options.init.given) spec.init = std::filesystem::path(request.places.init).filename().string();
  return request;
}

void check_precision(Request& request, const Placement& placement, const Host& host) {
  const std::string& precision = request.spec.precision;
  const std::string device = placement.gpu ? "the " + placement.gpu->name : "this CPU";
  const Support support = support_for(precision, placement, host);
  if (support == Support::absent) {
    throw Error(fmt::format("{} has no {}, which needs an NVIDIA GPU from Ampere on; use --precision fp32",
                            device, precision));
  }
  if (support == Support::emulated) {
    request.notes.push_back(
        {"precision_emulated",
         fmt::format("{} has no {} arithmetic, so it is emulated and may be far slower than fp32", device,
                     precision),
         true});
  }
}

int64_t train_samples(const Spec& spec) { return std::min(spec.limit.value_or(kMost), io::kTrainSamples); }

/// The values that depend on others.
void resolve(Request& request, const CaseOptions& options) {
  Spec& spec = request.spec;
  const Recipe& recipe = find_model(spec.model).recipe;
  spec.lr =
      options.lr.optional_positive().value_or(spec.optimizer == "adam" ? recipe.adam_lr : recipe.sgd_lr);
  spec.epochs = options.epochs.optional_integer(1, kMost);
  if (!spec.epochs && spec.has_test_pass()) spec.epochs = recipe.epochs;
  spec.t_max = options.t_max.optional_integer(1, kMost).value_or(spec.epochs.value_or(recipe.epochs));
  spec.warmup = options.warmup.optional_integer(0, kMost).value_or(spec.device == "cpu" ? recipe.cpu_warmup
                                                                                        : kGpuWarmup);
  if (spec.engine == "tuned") spec.num_workers = 0;  // it has no loader
  if (spec.lr > 1e30) throw options.lr.unfit("at most 1e30, to fit float32");
  if (const int64_t samples = train_samples(spec); spec.batch_size > samples) {
    request.notes.push_back(
        {"batch_reduced", fmt::format("a --batch_size above the {0} training samples runs as {0}", samples),
         true});
    spec.batch_size = samples;
  }
  if (const int64_t steps = most_steps(spec); spec.steps > steps) {
    request.notes.push_back(
        {"ended_by_epochs",
         fmt::format("--epochs ends the run after {} of the {} --steps", steps, *spec.steps)});
  }
}

}  // namespace

Places DataOptions::places() const {
  const char* variable = std::getenv("BENCH_OFFLINE");
  const std::set<std::string> off = {"", "0", "false", "no", "off"};
  Places places{data_dir.path(), mirror.path(),
                offline.on() || (variable != nullptr && !off.contains(lower(variable)))};
  const std::string scheme = lower(places.mirror.substr(0, places.mirror.find("://")));
  if (mirror.given && scheme != "http" && scheme != "https" && scheme != "file") {
    throw mirror.unfit("a URL that starts with https://, http:// or file://");
  }
  return places;
}

int64_t most_steps(const Spec& spec) {
  const int64_t epoch_steps = (train_samples(spec) + spec.batch_size - 1) / spec.batch_size;
  return std::min(spec.steps.value_or(INT64_MAX), spec.epochs ? *spec.epochs * epoch_steps : INT64_MAX);
}

std::vector<Choice> precision_choices() {
  return {{"fp32", {"float32"}}, {"tf32"}, {"bf16", {"bfloat16"}}, {"fp16", {"float16", "half"}}};
}

std::vector<Choice> model_choices() {
  std::vector<Choice> choices;
  for (const Model& model : catalogue()) choices.push_back({model.name, model.aliases});
  return choices;
}

std::vector<Choice> dataset_choices() {
  std::vector<Choice> choices;
  for (const io::Dataset& set : io::datasets())
    choices.push_back({set.name, {lower(set.title), lower(set.torchvision)}});
  return choices;
}

std::vector<Request> plan(const CaseOptions& options, const Places& places, const Host& host) {
  std::vector<Request> cases = {common_request(options, places, host)};
  expand(cases, options.model.choices(model_choices()), [](Request& request, const std::string& name) {
    const Recipe& recipe = find_model(name).recipe;
    request.spec.model = name;
    request.spec.data = recipe.data;
    request.spec.optimizer = recipe.optimizer;
    request.spec.batch_size = recipe.batch_size;
  });
  if (options.init.given && cases.front().spec.model != cases.back().spec.model) {
    throw Error("--init holds one model's weights; give a single --model");
  }
  if (options.data.text.find('/') != std::string::npos)
    throw options.data.unfit("a data set's name; its folder goes in --data-dir");
  std::vector<Choice> data = dataset_choices();
  data.push_back({"synthetic"});
  if (options.data.given) vary(cases, &Spec::data, options.data.choices(data));

  std::map<std::string, Placement> placements;
  expand(cases, options.device.items(), [&](Request& request, const Flag& device) {
    const Placement placement = place(device, host);
    request.spec.device = placement.device;
    request.notes = placement.notes;
    placements[placement.device] = placement;
  });
  vary(cases, &Spec::engine, options.engine.choices({{"eager"}, {"tuned"}}));
  expand(cases, options.precision.choices(precision_choices()),
         [&](Request& request, const std::string& precision) {
           request.spec.precision = precision;
           check_precision(request, placements.at(request.spec.device), host);
         });
  if (options.optimizer.given) vary(cases, &Spec::optimizer, options.optimizer.choices({{"sgd"}, {"adam"}}));
  if (!options.batch_size.automatic()) vary(cases, &Spec::batch_size, options.batch_size.integers(1, kMost));
  vary(cases, &Spec::num_workers, options.num_workers.integers(0, kMostThreads));
  if (!options.threads.automatic()) vary(cases, &Spec::threads, options.threads.integers(1, kMostThreads));

  // Cases can coincide, as cpu and cuda do on a machine without a GPU. The one that stays gets both's notes.
  std::vector<Request> distinct;
  std::map<std::string, size_t> positions;
  for (Request& request : cases) {
    resolve(request, options);
    const auto [entry, added] = positions.emplace(to_json(request.spec), distinct.size());
    if (added) {
      distinct.push_back(request);
    } else if (request.notes.size() > distinct[entry->second].notes.size()) {
      distinct[entry->second].notes = request.notes;
    }
  }
  return distinct;
}

}  // namespace bench::cli

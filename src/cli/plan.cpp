#include "plan.h"

#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <set>

#include "bench/core/json.h"
#include "bench/core/text.h"
#include "bench/device/group.h"
#include "bench/io/datasets.h"
#include "bench/models/catalogue.h"
#include "expand.h"

namespace bench::cli {
namespace {

constexpr int64_t kMost = 1'000'000'000;
constexpr int64_t kMostThreads = 1024;
constexpr int64_t kGpuWarmup = 20;

constexpr int64_t kMostRanks = 256;
constexpr double kInferSeconds = 3;
constexpr int64_t kMostSeed = int64_t{1} << 53;  // JSON readers keep no more bits
constexpr double kModelsLr = 0;                  // until the optimizer is known

/// The flags that take one value.
Request common_request(const CaseOptions& options, const Places& places, const std::string& command) {
  Request request{.spec = {.command = command}, .places = places};
  request.log_every = options.log_every.optional_integer(1, kMost).value_or(0);
  request.timeout_s = options.timeout.positive();
  request.places.pictures = options.pictures.path();
  if (options.picture_steps.given && !options.pictures.given)
    throw Error("--picture-steps needs a folder; add --pictures DIR");
  if (options.pictures.given) request.picture_steps = options.picture_steps.integers(0, kMost);
  if (request.picture_steps.size() > 1000) throw options.picture_steps.unfit("at most 1000 steps");
  request.places.init = options.init.path();
  request.places.save = options.save.path();
  if (const Flag& column = options.label_column; column.given) {
    const auto end = column.match({{"first"}, {"last", {"-1"}}});
    request.places.label_column = end ? (end == "first" ? 1 : -1) : column.integer(1, kMost);
  }
  Spec& spec = request.spec;
  spec.scaling = options.scaling.choice({{"strong"}, {"weak"}});
  spec.independent = options.independent.on();
  spec.steps = options.steps.optional_integer(1, kMost);
  spec.time = options.time.optional_positive();
  if (!spec.trains() && !spec.steps && !spec.time && !options.epochs.given) spec.time = kInferSeconds;
  spec.limit = options.limit.optional_integer(1, kMost);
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

/// None unless it is known without reading anything.
std::optional<int64_t> train_samples(const Spec& spec) {
  const bool fixed = find_model(spec.model).reads == Reads::images && !spec.input_shape &&
                     (spec.data == "synthetic" || io::find_dataset(spec.data) != nullptr);
  return fixed ? std::optional(std::min(spec.limit.value_or(kMost), io::kTrainSamples)) : std::nullopt;
}

/// Gives the ranks their devices and their threads.
void seat_ranks(Request& request, int64_t ranks, const io::ThreadCount& threads, const Placement& placement,
                const Host& host) {
  Spec& spec = request.spec;
  spec.ranks = ranks;
  spec.threads = threads.threads;
  request.threads_from = threads.source;
  if (ranks == 1) return;
  if (const std::string problem = mpi_problem(); !problem.empty())
    throw Error(fmt::format("cannot run {} ranks: {}", ranks, problem));
  if (!placement.gpu) return;
  request.rank_devices = placement.gpus;
  if (ranks > std::ssize(placement.gpus) && !host.launched_ranks) {
    throw Error(
        fmt::format("{} ranks need a GPU each, and --device gives {}; lower --ranks, or use --device cpu",
                    ranks, placement.gpus.size()));
  }
  request.rank_devices.resize(std::min<size_t>(ranks, placement.gpus.size()));
  spec.device = replace_all(join(request.rank_devices, "+"), "+cuda:", "+");
}

/// Where a setting changes which implementation runs, a difference in speed is not that setting's alone.
void note_gpu_caveats(Request& request) {
  const Spec& spec = request.spec;
  if (spec.precision == "bf16" && spec.model == "lstm") {
    request.notes.push_back({"lstm_without_cudnn",
                             "in bf16 the LSTM runs as plain products, since cuDNN's would compute in fp16; "
                             "fp16 and fp32 use cuDNN",
                             true});
  } else if (spec.precision == "bf16" && !request.places.model.empty()) {
    request.notes.push_back(
        {"rnn_in_fp16", "any recurrent layers in this model run in fp16, whatever --precision says"});
  }
}

std::vector<int64_t> rank_counts(const Flag& ranks, const Placement& placement, const Host& host) {
  if (ranks.automatic())
    return {host.launched_ranks.value_or(placement.all_wanted ? std::ssize(placement.gpus) : 1)};
  std::vector<int64_t> counts = ranks.integers(1, host.launched_ranks.value_or(kMostRanks));
  if (host.launched_ranks && counts != std::vector{*host.launched_ranks})
    throw ranks.unfit(fmt::format("left out, since the launcher has started {} ranks", *host.launched_ranks));
  return counts;
}

void plan_devices(std::vector<Request>& cases, const CaseOptions& options, const Host& host) {
  std::vector<Request> placed;
  for (const Flag& device : options.device.items()) {
    const Placement placement = place(device, host);
    std::vector<Request> here = cases;
    const std::vector<int64_t> counts = rank_counts(options.ranks, placement, host);
    // The largest count in the sweep decides everyone's threads, so that more ranks also means more cores.
    const io::ThreadCount threads = host.threads(std::ranges::max(counts));
    expand(here, counts, [&](Request& request, int64_t ranks) {
      request.spec.device = placement.device;
      request.notes = placement.notes;
      request.share_cores = host.launched_ranks && options.threads.automatic();
      seat_ranks(request, ranks, threads, placement, host);
    });
    vary(here, &Spec::engine, options.engine.choices({{"eager"}, {"tuned"}}));
    expand(here, options.precision.choices(precision_choices()),
           [&](Request& request, const std::string& precision) {
             request.spec.precision = precision;
             check_precision(request, placement, host);
             if (placement.gpu) note_gpu_caveats(request);
           });
    placed.insert(placed.end(), here.begin(), here.end());
  }
  // A model's cases stay together, in the order of --model.
  std::map<std::string, size_t> order;
  for (const Request& request : cases) order.emplace(request.spec.model, order.size());
  std::ranges::stable_sort(placed, {}, [&](const Request& request) { return order.at(request.spec.model); });
  cases = std::move(placed);
  if (options.independent.on() && options.save.given && cases[0].spec.ranks > 1)
    throw Error(
        "--independent ranks each train a model of their own, so there is no one to --save; drop one of the "
        "two");
}

/// The values that depend on others.
void resolve(Request& request, const CaseOptions& options) {
  Spec& spec = request.spec;
  const Recipe& recipe = recipe_of(spec);
  if (spec.lr == kModelsLr) spec.lr = spec.optimizer == "adam" ? recipe.adam_lr : recipe.sgd_lr;
  spec.epochs = options.epochs.optional_integer(1, kMost);
  if (!spec.epochs && spec.has_test_pass()) spec.epochs = recipe.defaults.epochs;
  spec.t_max =
      options.t_max.optional_integer(1, kMost).value_or(spec.epochs.value_or(*recipe.defaults.epochs));
  spec.warmup = options.warmup.optional_integer(0, kMost).value_or(spec.device == "cpu" ? recipe.cpu_warmup
                                                                                        : kGpuWarmup);
  if (!options.threads.automatic()) request.threads_from = "--threads";
  if (spec.engine == "tuned") spec.num_workers = 0;  // it has no loader
  if (spec.lr > 1e30) throw options.lr.unfit("at most 1e30, to fit float32");
  fit_batch(spec, train_samples(spec).value_or(INT64_MAX), request.notes);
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
  const int64_t epoch_steps =
      (train_samples(spec).value_or(kMost) + spec.global_batch() - 1) / spec.global_batch();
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
    choices.push_back({set.name, {replace_all(lower(set.title), " ", "-"), lower(set.torchvision)}});
  return choices;
}

std::vector<Request> distinct(const std::vector<Request>& cases) {
  std::vector<Request> kept;
  std::map<std::string, size_t> positions;
  for (const Request& request : cases) {
    const auto [entry, added] = positions.emplace(to_json(request.spec), kept.size());
    if (added) {
      kept.push_back(request);
      continue;
    }
    Request& first = kept[entry->second];
    if (io::identity(first.places.model + "/.") != io::identity(request.places.model + "/.") ||
        io::identity(first.places.data + "/.") != io::identity(request.places.data + "/.")) {
      throw Error("two of the files have the same name, so results could not tell them apart; rename one");
    }
    if (request.notes.size() > first.notes.size()) first.notes = request.notes;
  }
  return kept;
}

std::vector<Request> plan(const CaseOptions& options, const Places& places, const Host& host,
                          const std::string& command) {
  std::vector<Request> cases = {common_request(options, places, command)};
  plan_models(cases, options);
  plan_devices(cases, options, host);
  if (options.optimizer.given) vary(cases, &Spec::optimizer, options.optimizer.choices({{"sgd"}, {"adam"}}));
  if (!options.batch_size.automatic()) vary(cases, &Spec::batch_size, options.batch_size.integers(1, kMost));
  vary(cases, &Spec::num_workers, options.num_workers.integers(0, kMostThreads));
  if (!options.threads.automatic()) vary(cases, &Spec::threads, options.threads.integers(1, kMostThreads));
  expand(cases, options.lr.items(), [](Request& request, const Flag& lr) {
    request.spec.lr = lr.optional_positive().value_or(kModelsLr);
  });
  vary(cases, &Spec::seed, options.seed.integers(0, kMostSeed));

  for (Request& request : cases) resolve(request, options);
  return distinct(cases);
}

}  // namespace bench::cli

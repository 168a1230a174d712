#include "plan.h"

#include <fmt/format.h>

#include <map>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/models/catalogue.h"
#include "bench/plan/expand.h"
#include "bench/results/traits.h"
#include "data/readers/class_folders.h"
#include "data/readers/weight_files.h"
#include "size.h"

namespace bench {
namespace {

constexpr int64_t kMost = 1'000'000'000;
constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostAccumulated = 65536;
constexpr int64_t kGpuWarmup = 20;

constexpr double kInferSeconds = 3;
constexpr int64_t kMostSeed = int64_t{1} << 53;  // JSON readers keep no more bits
constexpr double kModelsLr = 0;                  // until the optimizer is known

/// The flags that take one value.
Request common_request(const CaseOptions& options, const Paths& paths, const std::string& command) {
  Request request{.spec = {.command = command}, .paths = paths};
  request.log_every = options.log_every.optional_integer(1, kMost).value_or(0);
  request.timeout_s = options.timeout.positive();
  request.paths.pictures = options.pictures.path();
  if (options.picture_steps.given && !options.pictures.given)
    throw Error("--picture-steps needs a folder; add --pictures DIR");
  if (options.pictures.given) request.picture_steps = options.picture_steps.integers(0, kMost);
  if (request.picture_steps.size() > 1000) throw options.picture_steps.unfit("at most 1000 steps");
  if (const Flag& column = options.label_column; column.given) {
    const auto end = column.match({{"first"}, {"last", {"-1"}}});
    request.paths.label_column = end ? (end == "first" ? 1 : -1) : column.integer(1, kMost);
  }
  if (options.token_bits.given)
    request.paths.token_bits = *parse_integer(options.token_bits.choice({{"16"}, {"32"}, {"64"}}));
  Spec& spec = request.spec;
  spec.scaling = options.scaling.choice({{"strong"}, {"weak"}});
  spec.independent = options.independent.on();
  spec.steps = options.steps.optional_integer(1, kMost);
  spec.time = options.time.optional_positive();
  if (!traits_of(spec).trains && !spec.steps && !spec.time && !options.epochs.given)
    spec.time = kInferSeconds;
  spec.limit = options.limit.optional_integer(1, kMost);
  spec.shuffle = !options.no_shuffle.on();
  spec.target_accuracy = options.target_accuracy.percentage();
  if (spec.target_accuracy && !has_test_pass(spec)) {
    throw Error(
        "--target-accuracy needs the test pass, which --steps and --time skip; use --epochs or --limit");
  }
  spec.label = options.label.text;
  return request;
}

/// None unless it is known without reading anything.
std::optional<int64_t> train_samples(const Spec& spec) {
  const Model& model = find_model(spec.model);
  const auto known =
      data_maker(model, spec) == nullptr ? known_train_samples(model.reads, spec) : std::nullopt;
  return known ? std::optional(std::min(spec.limit.value_or(kMost), *known)) : std::nullopt;
}

std::vector<int64_t> batch_sizes(const Flag& flag, const Host& host) {
  std::vector<std::string> numbers;
  for (const Flag& item : flag.items()) {
    if (!item.match({{"max"}})) numbers.push_back(item.text);
  }
  if (numbers.size() == flag.items().size()) return flag.integers(1, kMost);
  if (host.launched_ranks)
    throw Error(
        "--batch_size max needs fresh processes, which a launcher does not allow; find it with --ranks, and "
        "give the number");
  std::vector<int64_t> sizes;
  if (!numbers.empty()) sizes = Flag{flag.name, join(numbers, ",")}.integers(1, kMost);
  sizes.push_back(kLargestBatch);
  return sizes;
}

/// A model whose file says which batches it takes gets its usual one, or is held to those.
void settle_batches(std::vector<Request>& cases, const Flag& batch_size) {
  std::map<std::pair<std::string, Values>, BatchSizes> known;
  for (Request& request : cases) {
    Spec& spec = request.spec;
    const auto read = find_model(spec.model).batch_sizes;
    if (read == nullptr) continue;
    const std::pair key(request.paths.model, spec.parameters);
    if (!known.contains(key)) known[key] = read(spec, request.paths);
    const BatchSizes& sizes = known.at(key);
    const int64_t sharers = spec.scaling == "weak" ? 1 : spec.ranks;
    if (batch_size.automatic()) spec.batch_size = std::max(sizes.usual, sizes.least * sharers);
    const bool bounded = sizes.most < kMost;
    const bool too_small = spec.batch_size != kLargestBatch && spec.batch_size / sharers < sizes.least;
    const bool too_large =
        bounded && (spec.batch_size == kLargestBatch || spec.batch_size > sizes.most * sharers);
    if (!too_small && !too_large) continue;
    throw Error("'{}' takes only batches of {}{}{}; for another --batch_size, {}", spec.model, sizes.least,
                !bounded                    ? " or more"
                : sizes.most == sizes.least ? ""
                                            : fmt::format(" to {}", sizes.most),
                sharers > 1 ? " on each rank" : "", sizes.remedy);
  }
}

/// The values that depend on others.
void resolve(Request& request, const CaseOptions& options, bool in_folders) {
  Spec& spec = request.spec;
  const Recipe& recipe = find_model(spec.model).recipe(spec);
  if (spec.lr == kModelsLr) spec.lr = recipe.lr_for(spec.optimizer);
  spec.epochs = options.epochs.optional_integer(1, kMost);
  if (!spec.epochs && has_test_pass(spec)) spec.epochs = recipe.defaults.epochs;
  spec.t_max =
      options.t_max.optional_integer(1, kMost).value_or(spec.epochs.value_or(*recipe.defaults.epochs));
  spec.warmup = options.warmup.optional_integer(0, kMost).value_or(spec.device.is_cpu() ? recipe.cpu_warmup
                                                                                        : kGpuWarmup);
  if (Paths& paths = request.paths; paths.saves_folder)
    paths.save = io::Path(paths.save) / (spec.lora > 0 ? io::kAdapterFile : io::kWeightsFile);
  if (!options.threads.automatic()) request.threads_from = "--threads";
  const bool own_tokens = find_model(spec.model).reads == Reads::tokens && !request.paths.data.empty();
  if (spec.tuned() && !in_folders && !own_tokens) spec.num_workers = 0;  // it streams only those from disk
  if (spec.lr > 1e30) throw options.lr.unfit("at most 1e30, to fit float32");
  if (spec.batch_size == kLargestBatch) return;
  spec = fit_batch(spec, train_samples(spec).value_or(INT64_MAX), request.notes);
  if (const int64_t steps = most_steps(spec); spec.steps > steps) {
    add_note(request.notes, "ended_by_epochs", "--epochs ends the run after {} of the {} --steps", steps,
             *spec.steps);
  }
}

}  // namespace

Spec fit_batch(Spec spec, int64_t samples, std::vector<Note>& notes) {
  if (spec.global_batch() > samples) {
    spec.batch_size = std::max<int64_t>(1, samples / (spec.global_batch() / spec.batch_size));
    add_warning(notes, "batch_reduced", "a --batch_size above the {} runs as {}",
                counted(samples, "training sample"), spec.batch_size);
  }
  if (std::min(spec.global_batch(), samples) < spec.ranks) {
    throw Error("a batch of {} leaves some of {} ranks nothing to do; raise it, or use fewer --ranks",
                std::min(spec.global_batch(), samples), spec.ranks);
  }
  return spec;
}

int64_t most_steps(const Spec& spec) {
  const int64_t step = std::max<int64_t>(1, spec.step_samples());
  const int64_t epoch_steps = (train_samples(spec).value_or(kMost) + step - 1) / step;
  return std::min(spec.steps.value_or(INT64_MAX), spec.epochs ? *spec.epochs * epoch_steps : INT64_MAX);
}

std::vector<Request> plan(const CaseOptions& options, const Paths& paths, const Host& host,
                          const std::string& command, const std::string& exempt) {
  std::vector<Request> cases = plan_any_size(options, paths, host, command, exempt);
  const auto too_large = [](const Request& request) {
    return std::ranges::count(request.notes, kOutOfMemory, &Note::code) > 0;
  };
  if (std::ranges::all_of(cases, too_large)) throw Error(cases[0].notes.back().text);
  return fetch_models(cases) ? plan_any_size(options, paths, host, command, exempt) : cases;
}

std::vector<Request> plan_any_size(const CaseOptions& options, const Paths& paths, const Host& host,
                                   const std::string& command, const std::string& exempt) {
  std::vector<Request> cases = {common_request(options, paths, command)};
  plan_models(cases, options, exempt);
  plan_devices(cases, options, host);
  if (options.optimizer.given)
    vary(cases, &Spec::optimizer, options.optimizer.choices(choices_of(kOptimizers)));
  if (!options.batch_size.automatic()) vary(cases, &Spec::batch_size, batch_sizes(options.batch_size, host));
  settle_batches(cases, options.batch_size);
  vary(cases, &Spec::accumulate, options.accumulate.integers(1, kMostAccumulated));
  plan_recipes(cases, options.checkpointing, options.lora, options.weights);
  plan_sharding(cases, options);
  vary(cases, &Spec::num_workers, options.num_workers.integers(0, kMostThreads));
  if (!options.threads.automatic()) vary(cases, &Spec::threads, options.threads.integers(1, kMostThreads));
  expand(cases, options.lr.items(), [](Request& request, const Flag& lr) {
    request.spec.lr = lr.optional_positive().value_or(kModelsLr);
  });
  vary(cases, &Spec::seed, options.seed.integers(0, kMostSeed));

  std::map<std::string, bool> in_folders;
  for (Request& request : cases) {
    const std::string& data = request.paths.data;
    if (!in_folders.contains(data)) in_folders[data] = io::has_class_folders(data);
    resolve(request, options, in_folders[data]);
  }
  cases = distinct(cases);
  note_sizes(cases, host);
  return cases;
}

}  // namespace bench

#include <re2/re2.h>

#include <cmath>
#include <utility>

#include "bench/base/ranges.h"
#include "commands.h"
#include "results/answers/answers.h"
#include "results/json.h"
#include "workloads/network/plan.h"
#include "workloads/planner/planner.h"

namespace bench::cli {
namespace {

constexpr int64_t kMostGpus = 256;
constexpr size_t kMostPlans = 1000;

struct PlanOptions {
  Flags flags{"bench plan",
              "Says what fits on which GPUs, and estimates the time and the cost. It runs nothing.",
              "It takes a decoder as --model, with its usual flags, and plans for the tuned\n"
              "engine. --lora, --checkpointing, --shard and --batch_size fix their column.\n\n"
              "Examples:\n"
              "  bench plan --model llama --preset 8b --gpu h100 --gpus 1,8\n"
              "  bench plan --model Qwen/Qwen2.5-7B --lora 0 --tokens 1B --price '$2.50'\n"
              "  bench plan --model llama --preset 1b --from run.json --tokens 20B\n"};
  bool section = flags.section("What to plan for");
  const Flag& gpu = flags.add("gpu", "NAME", "h100", "Such as h100, a100, l40s or rtx4090",
                              mapped(published::cards(), &published::Card::word));
  const Flag& gpus = flags.add("gpus", "LIST", "1,2,4,8", "Counts of them");
  const Flag& memory = flags.add("memory", "GIB", "", "A GPU's memory [that GPU's]");
  const Flag& tokens = flags.add("tokens", "N", "", "To train on, such as 1e9, 500M or 1B");
  const Flag& price = flags.add("price", "P", "", "Of one GPU for an hour, such as '$2.50'");
  const Flag& from = flags.add("from", "RESULT", "", "Take the GPU, its speed and the links' from this run");
  const Flag& format = flags.add("format", "NAME", "text", "text or json", {"text", "json"});
  CaseOptions cases{flags};
  DataOptions data{flags};
  const Flag& config = flags.add("config", "FILE", "", "Defaults for the other flags");
};

Reading token_count(const Flag& flag) {
  if (!flag.given) return std::nullopt;
  static const RE2 pattern(R"(\s*(\d{1,3}(?:[,_]\d{3})+|[\d.]+(?:e\+?\d+)?)\s*([kmbgt]?)\s*)");
  std::string number;
  std::string unit;
  RE2::FullMatch(lower(flag.text), pattern, &number, &unit);
  const size_t thousands = unit.empty() ? 0 : 1 + std::string("kmbt").find(unit == "g" ? "b" : unit);
  const double count = parse_real(replace_all(replace_all(number, ",", ""), "_", "")).value_or(0) *
                       std::pow(1e3, static_cast<double>(thousands));
  if (count < 1 || count > 1e18) throw flag.unfit("a count of tokens, such as 1e9, 500M or 1B");
  return count;
}

Rental rental_of(const PlanOptions& options) {
  Rental rental = options.from.given ? Rental::measured(options.from.path()) : Rental::listed(options.gpu);
  if (options.from.given && options.gpu.given && !rental.may_be(options.gpu.text))
    throw Error("--from was measured on {}, which is not --gpu {}; drop one of them", rental.title,
                options.gpu.text);
  const Flag& device = options.cases.device;
  if (device.given && !device.match(rental.gpu ? choices_of({"cuda", "gpu", "auto"}) : choices_of({"cpu"})))
    throw Error(
        "'bench plan' is for the --gpu and --gpus that you name, or the device of --from; drop --device");
  if (!options.memory.given) return rental;
  const double gibibytes = parse_real(trim(options.memory.text)).value_or(0);
  if (!rental.gpu || !(gibibytes > 0 && gibibytes < 1e6))
    throw options.memory.unfit("a GPU's GiB as a number, such as 79.1");
  rental.gpu->memory_bytes = std::llround(gibibytes * (1 << 30));
  return rental;
}

/// What `bench plan` takes where a flag is not given: every recipe, and the settings of a measured run.
Arguments own_defaults(const PlanOptions& given, const Rental& rental) {
  const CaseOptions& cases = given.cases;
  Arguments words;
  const auto fill = [&](const Flag& flag, const std::string& value) {
    if (!flag.given) words.insert(words.end(), {"--" + flag.name, value});
  };
  const Result* run = rental.best_run();
  fill(cases.engine, run != nullptr ? run->spec.engine : "tuned");
  fill(cases.batch_size, "max");
  fill(cases.checkpointing, "off,on");
  fill(cases.shard, "none,optimizer,full");
  if (!cases.init.given || lower(cases.init.text) == kRandomWeights) fill(cases.lora, "0,16");
  if (run != nullptr) fill(cases.precision, to_string(run->spec.precision));
  if (run != nullptr && !rental.gpu) fill(cases.threads, std::to_string(run->spec.threads));
  if (cases.model.given) return words;
  if (run == nullptr)
    throw Error("give the --model to plan for, as in 'bench plan --model llama --preset 8b'");
  if (is_hugging_face(run->spec.model))
    throw Error("a result does not say where '{}' is; give the --model to plan for", run->spec.model);
  fill(cases.model, run->spec.model);
  if (run->spec.optimizer != "adamw") fill(cases.optimizer, run->spec.optimizer);
  if (run->spec.weights == WeightType::bf16) fill(cases.weights, "bf16");
  if (run->spec.accumulate > 1) fill(cases.accumulate, std::to_string(run->spec.accumulate));
  const auto& [name, preset] = cases.parameters.front();
  if (preset->given) return words;
  const Recipe& recipe = find_model(run->spec.model).recipe(run->spec);
  for (const auto& [key, flag] : cases.parameters) {
    const auto value = run->spec.parameters.find(key);
    if (value != run->spec.parameters.end() && recipe.find(key) != nullptr &&
        (key == name || value->second != recipe.find(key)->value))
      fill(*flag, Field{key, value->second}.text());
  }
  return words;
}

/// On one rank.
std::vector<Request> recipes_of(const PlanOptions& options, const Rental& rental) {
  GpuList list{.gpus = {rental.gpu.value_or(Gpu())}};
  list.gpus[0].memory_bytes = 0;  // so that nothing is refused
  const Host host{[](int64_t /*ranks*/) { return io::ThreadCount{1}; }, io::cpu_features(),
                  [&]() -> const GpuList& { return list; }, std::nullopt, 0};
  std::vector<Request> models(1, {.paths = options.data.paths()});
  for (const Flag& name : items_or_path(options.cases.model)) {
    choose_model(models[0], name);
    if (find_model(models[0].spec.model).peak_memory != nullptr) continue;
    throw Error(
        "'bench plan' is for gpt2, llama, qwen and a Hugging Face name or folder; for {}, measure with "
        "--batch_size "
        "max",
        models[0].spec.model);
  }
  std::vector<Request> recipes = plan_any_size(options.cases, options.data.paths(), host);
  const auto rest = [](Spec spec) {
    spec.lora = spec.batch_size = 0;
    spec.checkpointing = {};
    spec.shard = {};
    spec.weights = spec.exchange = {};
    return spec;
  };
  for (const Request& recipe : recipes) {
    const FieldNames varied = varying_fields({rest(recipe.spec), rest(recipes[0].spec)},
                                             mapped(fields_of(recipe.spec), &Field::name));
    const Flag& weights =
        options.cases.weights.items().size() > 1 ? options.cases.weights : options.cases.exchange;
    if (varied.empty() && (!weights.given || weights.items().size() == 1)) continue;
    throw Error(
        "'bench plan' takes one --{}; lists are for --gpus, --lora, --checkpointing, --shard and "
        "--batch_size",
        varied.empty() ? weights.name : varied[0]);
  }
  return recipes;
}

std::string shell_word(const std::string& text) {
  static const RE2 plain(R"([\w./:=+,@%-]+)");
  return RE2::FullMatch(text, plain) ? text : "'" + replace_all(text, "'", R"('\'')") + "'";
}

std::string command_for(const Spec& spec, const Plan& plan, const PlanOptions& options) {
  const CaseOptions& cases = options.cases;
  std::vector<const Flag*> kept = {&cases.model};
  for (const auto& [key, flag] : cases.parameters) kept.push_back(flag);
  kept.insert(kept.end(), {&cases.init, &cases.data, &cases.token_bits, &cases.optimizer, &cases.accumulate,
                           &cases.weights, &cases.scaling, &cases.threads});
  if (plan.gpus > 1) kept.push_back(&cases.exchange);
  std::string text = "bench";
  for (const Flag* flag : kept)
    text += flag->given ? fmt::format(" --{} {}", flag->name, shell_word(flag->text)) : "";
  text += fmt::format(" --device {} --engine {} --precision {}", spec.device.is_gpu() ? "cuda" : "cpu",
                      spec.engine, spec.precision);
  if (plan.gpus > 1 || spec.shards()) text += fmt::format(" --ranks {}", plan.gpus);
  if (plan.lora > 0) text += fmt::format(" --lora {}", plan.lora);
  if (spec.checkpoints()) text += " --checkpointing on";
  if (spec.shards()) text += " --shard " + to_string(spec.shard);
  return text + fmt::format(" --batch_size {} --warmup 3 --time 30 --json run.json", plan.batch_size);
}

/// Broken between its flags, so that it can still be copied into a shell.
std::string continued(const std::string& command, size_t columns) {
  static const RE2 flag(R"( ?(\S+(?: (?:'[^']*'|\\'|[^\s'-][^\s']*)+)?))");
  std::string text;
  std::string line = " ";
  re2::StringPiece rest(command);
  for (std::string words; RE2::Consume(&rest, flag, &words); line += " " + words) {
    if (column_count(line + words) + 3 > columns) text += std::exchange(line, "   ") + " \\\n";
  }
  return text + line + "\n";
}

/// One GPU divides nothing, and LoRA's gradients and state are too small to be worth it.
bool is_worth_listing(const Spec& spec) {
  return !spec.shards() || (spec.ranks > 1 && (spec.lora == 0 || spec.shard == ShardMode::full));
}

void add_plans(PlanReport& report, const PlanOptions& given, const PlanOptions& options,
               const Rental& rental) {
  const Result* run = rental.best_run();
  const Flag& count_flag = given.gpus.given || !given.cases.ranks.given ? given.gpus : given.cases.ranks;
  std::vector<int64_t> counts =
      rental.gpu || count_flag.given ? count_flag.integers(1, kMostGpus) : std::vector{run->spec.ranks};
  std::ranges::sort(counts);
  counts.erase(std::unique(counts.begin(), counts.end()), counts.end());
  const std::vector<Request> recipes = recipes_of(options, rental);
  if (counts.size() * recipes.size() > kMostPlans)
    throw Error("that makes more than {} plans; give fewer --gpus or recipes", kMostPlans);

  std::vector<Spec> specs;
  for (const int64_t count : counts) {
    for (const Request& recipe : recipes) {
      Spec spec = recipe.spec;
      spec.ranks = count;
      if (!given.cases.shard.given && !is_worth_listing(spec)) continue;
      if (spec.batch_size != kLargestBatch && spec.global_batch() < count) {
        if (report.notes.empty())
          add_note(report.notes, "too_few_samples",
                   "a batch of {} is too small for {} GPUs, so they are left out", spec.batch_size, count);
        continue;
      }
      // Only the data would tell, and a text that is read by bytes has no more.
      const bool was_run =
          run != nullptr && run->spec.model == spec.model && !run->spec.parameters.contains("vocab_size");
      spec.parameters.try_emplace("vocab_size", was_run ? *run->model.vocabulary : 256);
      specs.push_back(spec);
    }
  }
  if (specs.empty())
    throw given.cases.batch_size.unfit("at least the count of --gpus, since it is for them all");
  report.batch_given = recipes[0].spec.batch_size != kLargestBatch;
  fill_in(report, specs, rental);
  for (size_t i = 0; i < specs.size(); ++i)
    report.plans[i].command = command_for(specs[i], report.plans[i], options);
}

}  // namespace

Exit plan_command(const Arguments& arguments, Context& context) {
  PlanOptions given;
  const CaseOptions& cases = given.cases;
  for (const Flag* flag :
       {&cases.independent, &cases.save, &cases.pictures, &cases.picture_steps, &cases.target_accuracy})
    given.flags.withdraw(*flag, "is for a run, and 'bench plan' runs nothing");
  given.flags.feature({"gpu", "gpus", "memory", "tokens", "price", "from", "format", "preset", "seq_len"});
  if (!given.flags.parse(arguments, context.out)) return Exit::ok;
  const bool as_json = given.format.choice({{"text"}, {"json"}}) == "json";
  if (!cases.precision.automatic() && contains(precisions_in(cases.precision), Precision::fp8))
    throw Error("'bench plan' has no estimates for fp8; plan with --precision bf16, and time fp8 in a run");
  const Rental rental = rental_of(given);
  PlanReport report{.gpu = rental.title, .on_cpu = !rental.gpu, .tokens = token_count(given.tokens)};
  if (const auto price = given.price.given ? given.price.price() : rental.price) {
    report.price = price->hourly;
    if (!price->currency.empty()) report.currency = price->currency;
    report.tokens = report.tokens.value_or(1e9);
  }

  PlanOptions options;
  Arguments all = arguments;
  std::ranges::copy(own_defaults(given, rental), std::back_inserter(all));
  all.insert(all.end(), {"--ranks", "1", "--device", rental.gpu ? "cuda" : "cpu"});
  options.flags.parse(all, context.out);
  add_plans(report, given, options, rental);

  if (as_json) {
    context.out << to_json(report) << "\n";
    return Exit::ok;
  }
  context.out << report::plan_answer(report).text(context.columns)
              << continued(printable(report.shown().command), context.columns);
  return Exit::ok;
}

}  // namespace bench::cli

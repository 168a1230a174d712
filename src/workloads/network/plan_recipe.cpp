// The part of planning that says what trains, and how it is stored.
#include "account.h"
#include "bench/base/ranges.h"
#include "bench/plan/expand.h"
#include "bench/results/traits.h"
#include "data/readers/weight_files.h"
#include "plan.h"

namespace bench {
namespace {

constexpr int64_t kMostRank = 4096;

bool is_decoder(const Model& model) { return model.config_of != nullptr; }

/// In a sweep of several models, those that do not take the flag run without it.
template <class Type>
void vary_where(std::vector<Request>& cases, const Flag& flag, const std::function<bool(const Model&)>& takes,
                Type Spec::* field, const std::vector<Type>& values) {
  const auto applies = [&](const Request& request) { return takes(find_model(request.spec.model)); };
  if (std::ranges::count(values, Spec().*field) < std::ssize(values) &&
      std::ranges::none_of(cases, applies)) {
    std::vector<std::string> takers = models_where(takes);
    takers.emplace_back("a Hugging Face model");
    throw Error("--{} does not apply to --model {}; it is for {}", flag.name, cases[0].spec.model,
                one_of(takers));
  }
  expand(cases, values, [&](Request& request, const Type& value) {
    if (applies(request)) request.spec.*field = value;
  });
}

std::vector<WeightType> types_in(const Flag& flag) {
  return mapped(flag.choices({{"fp32", {"float32", "f32"}}, {"bf16", {"bfloat16"}}}),
                [](const std::string& type) { return type == "bf16" ? WeightType::bf16 : WeightType::fp32; });
}

std::vector<ShardMode> modes_in(const Flag& flag) {
  return mapped(
      flag.choices({{"none", {"off"}}, {"optimizer", {"zero2"}}, {"full", {"fsdp", "zero3"}}}),
      [](const std::string& mode) {
        return static_cast<ShardMode>(std::ranges::find(kShardModeNames, mode) - kShardModeNames.begin());
      });
}

/// Where there is no file, or not yet, a config.json says what type it would have.
WeightType type_in_file(const Paths& paths) {
  if (!paths.init.empty()) return io::stored_type(paths.init).value_or(WeightType::fp32);
  Values settings = paths.config.empty() ? Values() : io::read_config(paths.config).settings;
  const Value& type = settings[settings.contains("dtype") ? "dtype" : "torch_dtype"];
  return type == Value("bfloat16")  ? WeightType::bf16
         : type == Value("float16") ? WeightType::fp16
                                    : WeightType::fp32;
}

}  // namespace

void plan_recipes(std::vector<Request>& cases, const Flag& checkpointing, const Flag& lora,
                  const Flag& weights) {
  const auto modes = checkpointing.choices({{"off", {"false", "no", "0"}}, {"on", {"true", "yes", "1"}}});
  vary_where(cases, checkpointing, &Model::has_blocks, &Spec::checkpointing,
             mapped(modes, [](const std::string& mode) {
               return mode == "on" ? Checkpointing::on : Checkpointing::off;
             }));
  const std::vector<int64_t> ranks = lora.integers(0, kMostRank);
  if (cases[0].paths.adapter.empty()) {
    vary_where(cases, lora, is_decoder, &Spec::lora, ranks);
  } else if (lora.given && ranks != std::vector{cases[0].spec.lora}) {
    throw Error("--init's adapter has rank {}; drop --lora", cases[0].spec.lora);
  }
  if (weights.given) vary_where(cases, weights, is_decoder, &Spec::weights, types_in(weights));
  std::map<std::string, WeightType> file_types;
  for (Request& request : cases) {
    Spec& spec = request.spec;
    const bool trains = traits_of(spec).trains;
    if (!weights.given && (spec.lora > 0 || (!trains && is_hugging_face(spec.model)))) {
      if (!file_types.contains(spec.model)) file_types[spec.model] = type_in_file(request.paths);
      spec.weights = file_types.at(spec.model);
    }
    if (trains && spec.lora == 0 && spec.weights == WeightType::bf16 && needs_loss_scaling(spec.precision))
      throw Error(
          "--weights bf16 cannot train in fp16, whose loss scaling needs float32 gradients; give --precision "
          "bf16 or fp32");
  }
}

void plan_sharding(std::vector<Request>& cases, const CaseOptions& options) {
  vary(cases, &Spec::shard, modes_in(options.shard));
  if (options.exchange.automatic()) {
    for (Request& request : cases) request.spec.exchange = usual_exchange(request.spec);
  } else {
    vary(cases, &Spec::exchange, types_in(options.exchange));
  }
  for (Request& request : cases) {
    const Spec& spec = request.spec;
    if (!spec.shards() && spec.exchange == WeightType::fp32) continue;
    const char* flag = spec.shards() ? "--shard" : "--exchange";
    if (spec.independent)
      throw Error("--independent ranks exchange nothing, so {} has no use; drop one of them", flag);
    if (!options.ranks.given &&
        std::ranges::all_of(cases, [](const Request& one) { return one.spec.ranks == 1; }))
      throw Error("{} is for several ranks; add --ranks N, or --device cuda:all", flag);
    if (spec.shards() && options.pictures.given)
      throw Error("--pictures needs the whole model on one rank; drop it, or --shard");
    if (spec.shard == ShardMode::full && !find_model(spec.model).has_blocks) {
      add_note(request.notes, "no_blocks",
               "{} has no blocks to gather one by one, so each rank holds all its weights, as with --shard "
               "optimizer",
               spec.model);
    }
  }
}

}  // namespace bench

#include <fmt/format.h>

#include <ostream>

#include "base/environment.h"
#include "base/interrupt.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/models/catalogue.h"
#include "bench/plan/expand.h"
#include "commands.h"
#include "data/readers/model_file.h"
#include "measure/verify/verify.h"
#include "workloads/network/plan.h"
#include "workloads/sweep/console.h"
#include "workloads/sweep/executor.h"
#include "workloads/sweep/precisions.h"

namespace bench::cli {
namespace {

constexpr const char* kRow = "{} {:<6} {:<9} {:<9} {:>7} {:>9} {:>7} {}\n";

/// A Hugging Face model keeps its family and its heads, with random weights, and is cut down to two thin
/// blocks.
void cut_down(Request& request) {
  adopt_shape(request, {});
  Spec& spec = request.spec;
  const auto limit = [&](const char* key, int64_t most) {
    if (const auto value = spec.parameter<int64_t>(key)) spec.parameters[key] = std::min(*value, most);
  };
  for (const auto& [key, most] : {std::pair("num_layers", 2),
                                  {"max_window_layers", 1},
                                  {"intermediate_size", 512},
                                  {"vocab_size", 512},
                                  {"seq_len", 32},
                                  {"sliding_window", 8}})
    limit(key, most);
}

/// One for each model, with its optimizer still to be chosen.
std::vector<Request> models_of(const Flag& models, const Paths& paths) {
  std::vector<Request> cases = {{.paths = paths}};
  expand(cases,
         items_or_path(models.given ? models : Flag{models.name, join(names_of(model_choices()), ",")}),
         choose_model);
  for (Request& request : cases) {
    const std::string name = request.spec.model;
    const Model& model = find_model(name);
    if (!request.paths.model.empty() && model.batch_sizes == nullptr && !is_hugging_face(name))
      throw Error("verify takes the built-in and Hugging Face models and .pt2 files, not '{}'; {}", name,
                  io::kHowToExport);
    request.spec = verification_spec(model, "sgd", request.paths);
    if (!is_hugging_face(name)) continue;
    request.spec.model = name;
    cut_down(request);
  }
  return cases;
}

std::vector<Request> cases_for(const std::vector<Request>& models, const Flag& engines,
                               const Flag& precisions, const Placement& placement, const Host& host) {
  constexpr double kNarrowWeightsLr = 0.1;  // a smaller step would vanish in their rounding
  std::vector<Request> cases;
  for (const Request& request : models) {
    const Model& model = find_model(request.spec.model);
    const Recipe& recipe = model.recipe(request.spec);
    const bool narrow = request.spec.weights != WeightType::fp32 && request.spec.lora == 0;
    for (const Precision precision :
         precisions.given ? precisions_in(precisions)
                          : std::vector(kNetworkPrecisions.begin(), kNetworkPrecisions.end())) {
      const Support support = support_for(precision, placement, host);
      if (support == Support::absent && precisions.given)
        throw precisions.unfit(fmt::format("one that {} has", placement.device));
      if (narrow && needs_loss_scaling(precision)) continue;
      if (precision == Precision::fp8 &&
          (model.config_of == nullptr || (support != Support::native && !precisions.given)))
        continue;
      for (const std::string& engine : engines.choices(choices_of(kEngines))) {
        // The optimizers work in float32 in every precision, so one emulated step is enough.
        for (const std::string optimizer : {"sgd", recipe.defaults.optimizer == "adamw" ? "adamw" : "adam"}) {
          if (support == Support::absent || (support == Support::emulated && optimizer != "sgd")) continue;
          Spec& spec = cases.emplace_back(request).spec;
          spec.optimizer = optimizer;
          spec.lr = recipe.lr_for(optimizer);
          if (narrow) spec.lr = optimizer == "sgd" ? 100 * kNarrowWeightsLr : kNarrowWeightsLr;
          spec.device = placement.device;
          spec.engine = engine;
          spec.precision = precision;
          spec.threads = host.threads(1).threads;
        }
      }
    }
  }
  if (precisions.given && contains(precisions_in(precisions), Precision::fp8) &&
      std::ranges::none_of(cases, [](const Request& one) { return one.spec.precision == Precision::fp8; }))
    throw no_fp8_in(models[0].spec.model);
  if (cases.empty()) throw Error("--weights bf16 cannot train in fp16; give another --precision");
  return cases;
}

/// With its recipe, where that is not the usual one.
std::string title_of(const Spec& spec) {
  return printable(spec.model) + (spec.lora > 0 ? fmt::format(" lora={}", spec.lora) : "") +
         (spec.weights != WeightType::fp32 ? " " + to_string(spec.weights) : "") +
         (spec.checkpoints() ? " checkpointing" : "");
}

/// The tolerances are under a row that misses one, or with --verbose under every row.
std::string row_of(const Verification& result, size_t width, bool verbose) {
  const std::array checks = {result.outputs, result.gradients, result.update};
  const auto errors = mapped(checks, [](const Check& check) { return fmt::format("{:.1e}", check.error); });
  const auto limits =
      mapped(checks, [](const Check& check) { return fmt::format("{:.0e}", check.tolerance); });
  const Spec& spec = result.spec;
  std::string text =
      fmt::format(kRow, fitted(title_of(spec), width), spec.engine, spec.precision, spec.optimizer, errors[0],
                  errors[1], errors[2], result.holds() ? "ok" : "MISMATCH");
  if (verbose || !result.holds())
    text +=
        fmt::format(kRow, std::string(width, ' '), "", "", "tolerance", limits[0], limits[1], limits[2], "");
  for (const Check& check : checks) {
    if (!check.holds()) text += "  MISMATCH in " + printable(check.where) + "\n";
  }
  if (result.holds() && result.gradients.tolerance >= 0.5)
    text += "  That proves little: rounding alone moves this model's gradients as far as a fault would.\n";
  return replace_all(text, " \n", "\n");
}

}  // namespace

Exit verify_command(const Arguments& arguments, Context& context) {
  Flags flags("bench verify",
              "Checks one step of each network, engine and precision against float64 on the CPU.",
              "Examples:\n  bench verify\n  bench verify --device cpu --model lenet --precision fp32\n");
  const Flag& device = flags.add("device", "NAME", "cuda", "cpu, cuda, cuda:N or auto", kDeviceWords);
  const Flag& model =
      flags.add("model", "LIST", "", "The networks, a Hugging Face model, or FILE.pt2 [all built in]",
                names_of(model_choices()));
  const Flag& engine = flags.add("engine", "LIST", "eager,tuned", "The engines", kEngines);
  const Flag& precision = flags.add("precision", "LIST", "", "The precisions [all that the device has]",
                                    names_of(precision_choices()));
  const Flag& checkpointing =
      flags.add("checkpointing", "LIST", "off", "As for training: off or on", {"off", "on"});
  const Flag& lora = flags.add("lora", "LIST", "0", "As for training: the adapters' rank");
  const Flag& weights = flags.add("weights", "LIST", "", "As for training: fp32 or bf16", {"fp32", "bf16"});
  const Flag& strict = flags.add_switch("strict", "Fail rather than fall back to the CPU");
  const Flag& verbose = flags.add_verbose();
  if (!flags.parse(arguments, context.out)) return Exit::ok;

  const Host host = this_host(context.executor);
  const Placement placement = place(device, host);
  std::vector<Request> models = models_of(model, {.offline = variable_is_on("BENCH_OFFLINE")});
  plan_recipes(models, checkpointing, lora, weights);
  const std::vector<Request> cases = cases_for(distinct(models), engine, precision, placement, host);
  size_t width = 8;
  for (const Request& one : cases) width = std::max(width, column_count(title_of(one.spec)));
  for (const Note& note : placement.notes) {
    if (strict.on()) throw Error("--strict refuses this run: " + note.text, Exit::failed);
    print_note(context, note);
  }

  const auto print = [&](const std::string& text) {
    context.out << wrapped(text, context.columns) << std::flush;
  };
  print(fmt::format("Relative error against float64, on {}\n\n",
                    placement.gpu ? printable(placement.gpu->name) : "CPU"));
  print(fmt::format(kRow, fitted("model", width), "engine", "precision", "optimizer", "outputs", "gradients",
                    "update", "result"));
  size_t passed = 0;
  for (const Request& one : cases) {
    if (interrupts() > 0) return Exit::interrupted;
    const Verification result = context.executor.verify(one.spec, one.paths);
    passed += result.holds() ? 1 : 0;
    print(row_of(result, width, verbose.on()));
  }
  context.out << fmt::format("\n{} passed, {} failed\n", passed, cases.size() - passed);
  if (passed == cases.size()) return Exit::ok;
  throw Error(
      "this machine or build computes wrong numbers; do not trust its results until that is explained",
      Exit::failed);
}

}  // namespace bench::cli

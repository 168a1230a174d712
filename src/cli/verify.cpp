#include <fmt/format.h>

#include <ostream>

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

/// Each with its path, if it is the user's own.
std::vector<std::pair<std::string, Paths>> models_of(const Flag& models) {
  std::vector<std::pair<std::string, Paths>> found;
  for (const std::string& name : models.given ? std::vector<std::string>() : names_of(model_choices()))
    found.emplace_back(name, Paths());
  for (const Flag& item : models.given ? items_or_path(models) : std::vector<Flag>()) {
    const bool own = is_path(item, model_choices());
    const auto& [name, paths] = found.emplace_back(own ? own_name(item.path()) : item.choice(model_choices()),
                                                   Paths{.model = own ? item.path() : ""});
    if (own && find_model(name).batch_sizes == nullptr)
      throw Error("verify takes the built-in models and .pt2 files, not '{}'; {}", name, io::kHowToExport);
  }
  return found;
}

std::vector<Request> cases_for(const Flag& models, const Flag& engines, const Flag& precisions,
                               const Placement& placement, const Host& host) {
  std::vector<Request> cases;
  for (const auto& [model, paths] : models_of(models)) {
    for (const Precision precision :
         precisions.given ? precisions_in(precisions)
                          : std::vector(kNetworkPrecisions.begin(), kNetworkPrecisions.end())) {
      const Support support = support_for(precision, placement, host);
      if (support == Support::absent && precisions.given)
        throw precisions.unfit(fmt::format("one that {} has", placement.device));
      for (const std::string& engine : engines.choices(choices_of(kEngines))) {
        // The optimizers work in float32 in every precision, so one emulated step is enough.
        const bool decays = find_model(model).recipes[0].defaults.optimizer == "adamw";
        for (const std::string optimizer : {"sgd", decays ? "adamw" : "adam"}) {
          if (support == Support::absent || (support == Support::emulated && optimizer != "sgd")) continue;
          Spec& spec =
              cases.emplace_back(Request{verification_spec(find_model(model), optimizer, paths), paths}).spec;
          spec.device = placement.device;
          spec.engine = engine;
          spec.precision = precision;
          spec.threads = host.threads(1).threads;
        }
      }
    }
  }
  return cases;
}

/// The tolerances are under a row that misses one, or with --verbose under every row.
std::string row_of(const Verification& result, size_t width, bool verbose) {
  const std::array checks = {result.outputs, result.gradients, result.update};
  const auto errors = mapped(checks, [](const Check& check) { return fmt::format("{:.1e}", check.error); });
  const auto limits =
      mapped(checks, [](const Check& check) { return fmt::format("{:.0e}", check.tolerance); });
  const Spec& spec = result.spec;
  std::string text =
      fmt::format(kRow, fitted(printable(spec.model), width), spec.engine, spec.precision, spec.optimizer,
                  errors[0], errors[1], errors[2], result.holds() ? "ok" : "MISMATCH");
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
      flags.add("model", "LIST", "", "The networks, or FILE.pt2 [all]", names_of(model_choices()));
  const Flag& engine = flags.add("engine", "LIST", "eager,tuned", "The engines", kEngines);
  const Flag& precision = flags.add("precision", "LIST", "", "The precisions [all that the device has]",
                                    names_of(precision_choices()));
  const Flag& strict = flags.add_switch("strict", "Fail rather than fall back to the CPU");
  const Flag& verbose = flags.add_verbose();
  if (!flags.parse(arguments, context.out)) return Exit::ok;

  const Host host = this_host(context.executor);
  const Placement placement = place(device, host);
  const std::vector<Request> cases = cases_for(model, engine, precision, placement, host);
  size_t width = 8;
  for (const Request& one : cases) width = std::max(width, column_count(printable(one.spec.model)));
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

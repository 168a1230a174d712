#include "backends/ranks/ranks.h"
#include "bench/base/ranges.h"
#include "bench/plan/expand.h"
#include "plan.h"

namespace bench {
namespace {

constexpr int64_t kMostRanks = 256;
constexpr double kFallbackSeconds = 30;                 // a recipe for a GPU can take a CPU all day
constexpr Precision kUsualPrecision = Precision::none;  // until the device is

void check_precision(Request& request, const Placement& placement, const Host& host) {
  const Precision precision = request.spec.precision;
  const std::string device = placement.gpu ? "the " + placement.gpu->name : "this CPU";
  const Support support = support_for(precision, placement, host);
  if (support == Support::absent && precision == Precision::fp8) {
    throw Error(
        "{} has no fp8, which needs compute capability 8.9, as an RTX 4090 or an H100 has; use --precision "
        "{}",
        device, fastest_precision(placement, host));
  }
  if (support == Support::absent) {
    throw Error("{} has no {}, which needs an NVIDIA GPU from Ampere on; use --precision fp32", device,
                precision);
  }
  if (support == Support::emulated) {
    add_warning(request.notes, "precision_emulated",
                "{} has no {} arithmetic, so it is emulated and may be far slower than fp32", device,
                precision);
  }
}

/// Gives the ranks their devices and their threads.
void place_ranks(Request& request, int64_t ranks, const io::ThreadCount& threads, const Placement& placement,
                 const Host& host) {
  Spec& spec = request.spec;
  spec.ranks = ranks;
  spec.threads = threads.threads;
  request.threads_from = threads.source;
  if (ranks == 1) return;
  if (const std::string problem = mpi_problem(); !problem.empty())
    throw Error("cannot run {} ranks: {}", ranks, problem);
  if (!placement.gpu) return;
  request.rank_devices = placement.gpus;
  if (ranks > std::ssize(placement.gpus) && !host.launched_ranks) {
    throw Error("{} ranks need a GPU each, and --device gives {}; lower --ranks, or use --device cpu", ranks,
                placement.gpus.size());
  }
  request.rank_devices.resize(std::min<size_t>(ranks, placement.gpus.size()));
  spec.device.gpus = mapped(request.rank_devices, [](const DeviceId& one) { return one.gpus[0]; });
}

std::vector<int64_t> rank_counts(const Flag& ranks, const Placement& placement, const Host& host) {
  if (ranks.automatic())
    return {host.launched_ranks.value_or(placement.all_wanted ? std::ssize(placement.gpus) : 1)};
  std::vector<int64_t> counts = ranks.integers(1, host.launched_ranks.value_or(kMostRanks));
  if (host.launched_ranks && counts != std::vector{*host.launched_ranks})
    throw ranks.unfit(fmt::format("left out, since the launcher has started {} ranks", *host.launched_ranks));
  return counts;
}

/// Of those that the ranks take. They all compute in one precision.
Placement oldest_gpu(const Placement& placement, int64_t ranks, const Host& host) {
  Placement oldest = placement;
  for (int64_t rank = 1; rank < std::min(ranks, std::ssize(placement.gpus)); ++rank) {
    const Placement other = place_on(placement.gpus[rank], host);
    if (other.gpu->capability < oldest.gpu->capability) oldest = other;
  }
  return oldest;
}

}  // namespace

Error no_fp8_in(const std::string& model) {
  std::vector<std::string> decoders = models_where([](const Model& one) { return one.config_of != nullptr; });
  decoders.emplace_back("a Hugging Face model");
  return Error("--precision fp8 does not apply to --model {}; it is for {}", model, one_of(decoders));
}

void plan_devices(std::vector<Request>& cases, const CaseOptions& options, const Host& host) {
  const std::vector<Precision> precisions =
      options.precision.automatic() ? std::vector{kUsualPrecision} : precisions_in(options.precision);
  std::vector<Request> placed;
  for (const Flag& device : options.device.items()) {
    const Placement placement = place(device, host);
    std::vector<Request> here = cases;
    const std::vector<int64_t> counts = rank_counts(options.ranks, placement, host);
    // The largest count in the sweep decides everyone's threads, so that more ranks also means more cores.
    const io::ThreadCount threads = host.threads(std::ranges::max(counts));
    expand(here, counts, [&](Request& request, int64_t ranks) {
      request.spec.device = placement.device;
      request.notes.insert(request.notes.begin(), placement.notes.begin(), placement.notes.end());
      request.device_given = options.device.given;
      if (std::ranges::count(placement.notes, kCpuFallback, &Note::code) > 0 && !request.spec.steps &&
          !request.spec.time && !options.epochs.given) {
        request.time_limit_s = kFallbackSeconds;
        request.notes[0].text +=
            fmt::format(". With no --epochs, --steps or --time, it stops after {:g} s", kFallbackSeconds);
      }
      request.share_cores = host.launched_ranks && options.threads.automatic();
      place_ranks(request, ranks, threads, placement, host);
    });
    vary(here, &Spec::engine, options.engine.choices(choices_of(kEngines)));
    const Placement oldest = oldest_gpu(placement, std::ranges::max(counts), host);
    expand(here, precisions, [&](Request& request, Precision precision) {
      const Model& model = find_model(request.spec.model);
      request.spec.precision =
          precision == kUsualPrecision ? usual_precision(model.large, oldest, host) : precision;
      if (precision == Precision::fp8 && model.config_of == nullptr) throw no_fp8_in(request.spec.model);
      check_precision(request, oldest, host);
      if (model.bf16_gpu_note && placement.gpu && request.spec.precision == Precision::bf16)
        request.notes.push_back(*model.bf16_gpu_note);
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

}  // namespace bench

#include "rental.h"

#include <cmath>

#include "base/files/limits.h"
#include "base/stats/summary.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/models/catalogue.h"
#include "bench/results/traits.h"
#include "results/formats/result_file.h"
#include "results/text/wording.h"

namespace bench {
namespace {

/// A real step over the ideal one. docs/planning.md has the runs that these span.
constexpr Estimate kPublishedFactor{1.1, 2.0};
constexpr Estimate kMeasuredFactor{0.8, 1.25};
/// The share of a link's rating that collectives get. Through a host's PCIe it depends much on the board.
constexpr Estimate kNvlinkShare{0.6, 0.8};
constexpr Estimate kPcieShare{0.15, 0.6};
constexpr int64_t kMostGpusInMachine = 8;

/// For a device that is not listed only their ratios count, since a measured run sets the scale.
constexpr Rates kAnyGpu{2e14, 1e12, 4e5};
constexpr Rates kAnyCpu{1e11, 1.5e10, 7e4};

Estimate times(const Estimate& factor, double value) { return {factor.low * value, factor.high * value}; }

Footprint footprint_in(const Result& run) {
  Spec spec = run.spec;
  spec.parameters["vocab_size"] = *run.model.vocabulary;
  return find_model(spec.model).footprint(spec);
}

bool is_timed_decoder(const Result& run) {
  const bool is_known =
      is_hugging_face(run.spec.model) || contains(mapped(catalogue(), &Model::name), run.spec.model);
  return traits_of(run.spec).trains && !traits_of(run.spec).watched && speed_of(run) &&
         run.summary.tokens_per_s && run.summary.samples > 0 && run.model.vocabulary &&
         !run.spec.independent && is_known && find_model(run.spec.model).config_of != nullptr;
}

/// "h100", "H100 SXM" and "NVIDIA H100 80GB HBM3" are one GPU.
std::string plain_name(const std::string& name) {
  std::string plain = lower(name);
  for (const char* filler : {"nvidia", "tesla", "geforce", "rtx", " ", "-", "_"})
    plain = replace_all(plain, filler, "");
  return plain;
}

std::optional<published::Card> card_called(const std::string& name) {
  for (published::Card card : published::cards()) {
    std::vector<std::string> names = card.names;
    names.insert(names.end(), {card.word, card.title, replace_all(card.title, " SXM", "")});
    if (card.word == "h100") names.emplace_back("h100-80GB");
    if (card.word == "v100") names.insert(names.end(), {"v100-16GB", "v100-32GB"});
    const auto named = std::ranges::find(names, plain_name(name), plain_name);
    if (named == names.end()) continue;
    if (named->ends_with("-32GB")) card.memory_bytes *= 2;  // the V100 comes in two sizes
    return card;
  }
  return std::nullopt;
}

}  // namespace

Rental Rental::listed(const Flag& gpu) {
  Rental rental;
  rental.card_ = card_called(gpu.text);
  if (!rental.card_) {
    throw Error(
        "no figures are listed for --gpu '{}'; run a decoder on it and give the result as --from, or choose "
        "{}",
        gpu.text, one_of(mapped(published::cards(), &published::Card::word)));
  }
  rental.title = rental.card_->title;
  rental.gpu = Gpu{rental.card_->names[0], rental.card_->memory_bytes, rental.card_->capability};
  return rental;
}

bool Rental::may_be(const std::string& name) const {
  const std::optional<published::Card> named = card_called(name);
  return named ? card_ && card_->word == named->word : !card_;
}

Rental Rental::measured(const std::string& path) {
  const report::ResultFile file = report::summaries_from_text(io::read_text(path, io::kMaxResultBytes), path);
  Rental rental;
  rental.file_ = io::Path(path).filename();
  Runs& runs = rental.runs_;
  std::ranges::copy_if(file.runs(), std::back_inserter(runs), is_timed_decoder);
  if (runs.empty()) {
    throw Error(
        "'{}' has no finished training of a decoder; make one with 'bench --model llama --engine tuned "
        "--time 30 --json FILE'",
        path);
  }
  std::erase_if(runs, [](const Result& run) { return run.spec.precision == Precision::fp8; });
  if (runs.empty())
    throw Error("'{}' is in fp8, for which 'bench plan' has no estimates; measure with --precision bf16",
                path);
  std::ranges::stable_sort(runs, std::greater(), [](const Result& run) {
    return run.summary.flops_per_s.value_or(0) / static_cast<double>(run.spec.ranks);
  });
  const Machine machine = runs[0].machine;
  std::erase_if(runs, [&](const Result& run) { return run.machine.gpu != machine.gpu; });
  if (file.health()) rental.all_reduce_ = file.health()->all_reduce;
  rental.title = machine.gpu.value_or(counted(runs[0].spec.threads, "CPU thread"));
  if (const auto price = report::price_of(runs[0]))
    rental.price = {price->hourly * runs[0].share_of_price() / static_cast<double>(runs[0].spec.ranks),
                    price->currency};
  if (!machine.gpu) return rental;
  rental.card_ = published::card_named(*machine.gpu);
  // Of an unlisted GPU, all that counts is whether it is Ampere or later, as one that ran bf16 or tf32 is.
  const bool is_recent = std::ranges::any_of(runs, [](const Result& run) {
    return run.spec.precision == Precision::bf16 || run.spec.precision == Precision::tf32;
  });
  rental.gpu = Gpu{*machine.gpu, machine.gpu_memory_bytes.value_or(0),
                   rental.card_ ? rental.card_->capability
                   : is_recent  ? 80
                                : 75};
  return rental;
}

double Rental::memory_bytes(int64_t ranks) const {
  return gpu ? static_cast<double>(gpu->memory_bytes)
             : static_cast<double>(runs_[0].machine.memory_bytes) / static_cast<double>(ranks);
}

std::optional<Rates> Rental::published_rates(const Spec& spec) const {
  using published::Kind;
  constexpr double kUsualShareOfPeak = 0.7;
  constexpr double kUsualBytesPerFlop = 0.004;
  if (!card_ || spec.precision == Precision::fp32) return std::nullopt;
  const Precision rated = spec.precision == Precision::tf32 ? Precision::bf16 : spec.precision;
  const auto peak = published::figure_of(Kind::peak, gpu->name, rated);
  if (!peak) return std::nullopt;
  const auto matrix = published::figure_of(Kind::matrix, gpu->name, rated);
  const auto memory = published::figure_of(Kind::memory, gpu->name);
  return Rates{(matrix ? matrix->value : kUsualShareOfPeak * peak->value) / (rated == spec.precision ? 1 : 2),
               memory ? memory->value : kUsualBytesPerFlop * peak->value, kAnyGpu.launches};
}

const Result& Rental::nearest_run(const Spec& spec) const {
  const double parameters = find_model(spec.model).footprint(spec).parameters;
  const auto distance = [&](const Result& run) {
    const bool other_way = run.spec.engine != spec.engine || run.spec.precision != spec.precision;
    const auto ratio = [](double a, double b) { return std::abs(std::log(a / b)); };
    return std::tuple(other_way, ratio(static_cast<double>(run.model.parameters), parameters) +
                                     ratio(rank_samples(run.spec), rank_samples(spec)) / 4 +
                                     ((run.spec.lora > 0) != (spec.lora > 0) ? 0.5 : 0));
  };
  const Result& nearest = *std::ranges::min_element(runs_, {}, distance);
  if (std::get<0>(distance(nearest))) {
    throw Error("'{}' has no {} run of a decoder in {}; measure one, or plan with --engine {} --precision {}",
                file_, spec.engine, spec.precision, nearest.spec.engine, nearest.spec.precision);
  }
  return nearest;
}

std::optional<Estimate> Rental::computing_s(const Spec& spec) const {
  const Footprint footprint = find_model(spec.model).footprint(spec);
  const std::optional<Rates> known = published_rates(spec);
  if (runs_.empty())
    return known ? std::optional(times(kPublishedFactor, ideal_step_s(footprint, spec, *known)))
                 : std::nullopt;
  const Rates rates = known.value_or(gpu ? kAnyGpu : kAnyCpu);
  const Result& nearest = nearest_run(spec);
  if (!gpu && spec.threads != nearest.spec.threads)
    throw Error("'{}' was measured with --threads {}; plan for those, or measure again", file_,
                nearest.spec.threads);
  std::vector<double> steps_s;
  for (const Result& run : runs_) {
    const Summary& summary = run.summary;
    if (run.spec != nearest.spec) continue;
    steps_s.push_back(static_cast<double>(run.spec.step_samples()) / *speed_of(run) *
                      (1 - summary.comm_s.value_or(0) / summary.train_s.value_or(INFINITY)));
  }
  const double factor = stats::median(steps_s) / ideal_step_s(footprint_in(nearest), nearest.spec, rates);
  return times(kMeasuredFactor, factor * ideal_step_s(footprint, spec, rates));
}

/// A run within one machine says nothing of the network between several.
Reading Rental::measured_bus_rate(int64_t ranks) const {
  const auto tells = [&](int64_t measured) {
    return (measured > kMostGpusInMachine) == (ranks > kMostGpusInMachine);
  };
  double bytes = 0;
  double seconds = 0;
  for (const Result& run : runs_) {
    for (const Traffic& kind : run.collectives) {
      if (!tells(run.spec.ranks) || !(kind.bus_bytes_per_s > 0)) continue;
      const double sent = bus_bytes(kind.collective, static_cast<double>(kind.bytes), run.spec.ranks);
      bytes += sent;
      seconds += sent / *kind.bus_bytes_per_s;
    }
  }
  if (seconds > 0) return bytes / seconds;
  return all_reduce_ && tells(all_reduce_->ranks) && all_reduce_->best_bus_bytes_per_s() > 0
             ? Reading(all_reduce_->best_bus_bytes_per_s())
             : std::nullopt;
}

std::optional<Estimate> Rental::bus_rate(int64_t ranks) const {
  if (const Reading rate = measured_bus_rate(ranks)) return times(kMeasuredFactor, *rate);
  if (!card_ || ranks > kMostGpusInMachine) return std::nullopt;
  constexpr double kFastestPcie = 64e9;
  return times(card_->link_bytes_per_s > kFastestPcie ? kNvlinkShare : kPcieShare, card_->link_bytes_per_s);
}

bool Rental::lacks_cores(const Spec& spec) const {
  return !gpu && spec.ranks > runs_[0].spec.ranks && spec.ranks * spec.threads > runs_[0].machine.cores;
}

std::optional<Estimate> Rental::step_s(const Spec& spec) const {
  const std::optional<Estimate> computing = computing_s(spec);
  if (!computing || spec.ranks == 1) return computing;
  if (lacks_cores(spec)) return std::nullopt;
  const std::optional<Estimate> rate = bus_rate(spec.ranks);
  if (!rate) return std::nullopt;
  const double bytes = step_bus_bytes(find_model(spec.model).footprint(spec), spec);
  // At best a GPU computes all the while. A CPU's cores do the exchange themselves.
  return Estimate{gpu ? std::max(computing->low, bytes / rate->high) : computing->low + bytes / rate->high,
                  computing->high + bytes / rate->low};
}

std::string Rental::basis(const Spec& spec) const {
  std::string text = runs_.empty() ? "published figures" : "what '" + file_ + "' measured";
  const std::optional<Estimate> rate = bus_rate(spec.ranks);
  if (spec.ranks == 1 || !rate) return text;
  if (const Reading measured = measured_bus_rate(spec.ranks))
    return text + ", with links of " + report::bandwidth_text(*measured);
  return fmt::format("{} and links of {} to {}", text, report::bandwidth_text(rate->low),
                     report::bandwidth_text(rate->high));
}

std::string Rental::remedy(const Spec& spec) const {
  if (!computing_s(spec))
    return fmt::format("no speed is listed for the {} in {}; --from a run on it gives times", title,
                       spec.precision);
  if (lacks_cores(spec))
    return fmt::format("the machine has too few cores for {} such ranks, so they have no time", spec.ranks);
  return fmt::format("the links between {} ranks are unknown; --from a run on {} gives their times",
                     spec.ranks, spec.ranks > kMostGpusInMachine ? "several machines" : "several");
}

}  // namespace bench

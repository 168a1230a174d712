#include "figures.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "bench/base/ranges.h"
#include "bench/results/traits.h"
#include "published_figures.h"

namespace bench::published {
namespace {

using Json = nlohmann::json;

const Json& table() {
  static const Json parsed = Json::parse(kFiguresJson);
  return parsed;
}

/// The table's name for the GPU. Empty if it is not listed, or has no figures in such a precision.
std::string listed_as(std::string gpu, Precision precision) {
  for (const std::string_view brand : {"NVIDIA ", "Tesla "}) {
    if (gpu.starts_with(brand)) gpu.erase(0, brand.size());
  }
  for (const auto& [name, facts] : table().at("gpus").items()) {
    if (!contains(facts.at("names").get<std::vector<std::string>>(), gpu)) continue;
    if (precision == Precision::fp16 || (is_16_bit(precision) && facts.value("has_bf16", true))) return name;
  }
  return "";
}

Figure figure_in(const Json& entry, const std::string& gpu, const std::string& subject) {
  return {subject, entry.at("values").at(gpu).get<double>() * entry.value("scale", 1.0), entry.at("source"),
          entry.at("recipe"), entry.at("differs")};
}

/// An entry is for 16 bits unless it says that it is for fp8.
bool is_in(const Json& entry, Precision precision) {
  return entry.value("fp8", false) == (precision == Precision::fp8);
}

bool is_of(const Json& entry, Kind kind, Precision precision) {
  return entry.at("kind") ==
             std::array{"peak", "memory", "matrix", "sustained"}.at(static_cast<size_t>(kind)) &&
         is_in(entry, precision);
}

/// The table's name for the work that was run, or empty. Work that is listed with a context is known by that
/// and its size, since it may be built in or a Hugging Face model.
std::string listed_work(const Result& run) {
  constexpr double kSameSize = 0.002;  // a padded vocabulary, or other classes
  const Spec& spec = run.spec;
  for (const auto& [name, work] : table().at("models").items()) {
    const bool is_it = work.contains("seq_len")
                           ? spec.parameter<int64_t>("seq_len") == work.at("seq_len").get<int64_t>()
                           : spec.model == name;
    const double size =
        static_cast<double>(run.model.flops_per_sample) / work.at("flops_per_sample").get<double>();
    if (is_it && std::abs(size - 1) < kSameSize && (spec.lora > 0) == work.value("lora", false) &&
        (!spec.checkpoints() || work.value("may_checkpoint", false)))
      return name;
  }
  return "";
}

}  // namespace

std::optional<int64_t> nvlinks_of(const std::string& gpu) {
  const Json facts = table().at("gpus").value(listed_as(gpu, Precision::fp16), Json::object());
  return facts.contains("nvlinks") ? std::optional(facts.at("nvlinks").get<int64_t>()) : std::nullopt;
}

std::vector<Card> cards() {
  std::vector<Card> all;
  for (const auto& [title, facts] : table().at("gpus").items()) {
    all.push_back({facts.at("word"), title, facts.at("names"),
                   static_cast<int64_t>(facts.at("gib").get<double>() * (1 << 30)), facts.at("capability"),
                   1e9 * facts.at("link_gb_per_s").get<double>()});
  }
  return all;
}

std::optional<Card> card_named(const std::string& gpu) {
  const std::vector<Card> all = cards();
  const auto found = std::ranges::find(all, listed_as(gpu, Precision::fp16), &Card::title);
  return found != all.end() ? std::optional(*found) : std::nullopt;
}

double highest(Kind kind) {
  double most = 0;
  for (const Json& entry : table().at("figures")) {
    if (!is_of(entry, kind, Precision::fp16)) continue;
    for (const auto& [gpu, value] : entry.at("values").items())
      most = std::max(most, figure_in(entry, gpu, gpu).value);
  }
  return most;
}

std::optional<Figure> figure_of(Kind kind, const std::string& gpu, Precision precision) {
  if (kind == Kind::memory) precision = Precision::fp16;
  const std::string name = listed_as(gpu, precision);
  for (const Json& entry : table().at("figures")) {
    if (is_of(entry, kind, precision) && entry.at("values").contains(name))
      return figure_in(entry, name, name);
  }
  return std::nullopt;
}

bool is_comparable(const Result& run) {
  const Traits& traits = traits_of(run.spec);
  return run.machine.gpu && traits.trains && !traits.watched && is_16_bit(run.spec.precision) &&
         !listed_work(run).empty() && std::ranges::all_of(run.ranks, [&](const RankResult& rank) {
           return rank.hardware == run.machine.gpu;
         });
}

std::vector<Figure> training_speeds(const Result& run) {
  if (!is_comparable(run)) return {};
  const Spec& spec = run.spec;
  const std::string name = listed_as(*run.machine.gpu, spec.precision);
  const std::string work = listed_work(run);
  const std::string title = table().at("models").at(work).at("title").get<std::string>() +
                            (spec.precision == Precision::fp8 ? " in fp8" : "");
  std::vector<Figure> figures;
  for (const Json& entry : table().at("figures")) {
    if (entry.value("model", "") == work && is_in(entry, spec.precision) &&
        entry.value("engine", spec.engine) == spec.engine && entry.at("values").contains(name))
      figures.push_back(figure_in(entry, name, fmt::format("{} on the {}", title, name)));
  }
  return figures;
}

std::string provenance(const Figure& figure) {
  return fmt::format("{}: {}; {}", figure.source, figure.recipe, figure.differs);
}

}  // namespace bench::published

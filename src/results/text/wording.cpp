#include <fmt/format.h>

#include <array>
#include <cmath>

#include "base/price.h"
#include "bench/base/text.h"
#include "results/compare/fields.h"
#include "wording.h"

namespace bench::report {
namespace {

/// `value` is in the first of the units, each of which is `step` times the one before.
std::string scaled(double value, double step, const std::vector<const char*>& units) {
  size_t unit = 0;
  for (; unit + 1 < units.size() && std::abs(value) >= 999.5; ++unit) value /= step;
  return three_digits(value) + units[unit];
}

}  // namespace

std::string figure(Reading value, int decimals, const std::string& suffix) {
  if (!value) return "-";
  return std::isfinite(*value) ? fmt::format("{:.{}f}{}", *value, decimals, suffix) : "nan";
}

std::string ratio_text(double ratio) {
  return ratio < 99.9 ? fmt::format("{:#.3g}", ratio) : rate(std::round(ratio));
}

std::string rate(Reading value) { return value && std::isfinite(*value) ? with_commas(*value) : "-"; }

std::string warnings_text(const std::set<std::string>& warnings) {
  return warnings.empty() ? "" : " (warnings: " + join({warnings.begin(), warnings.end()}, ", ") + ")";
}

std::string interval_text(const std::optional<stats::Interval>& interval) {
  return interval ? rate(interval->low) + " to " + rate(interval->high) : "-";
}

std::string time_text(double seconds) { return scaled(1e6 * seconds, 1e3, {" us", " ms", " s"}); }

std::string count_text(int64_t count) {
  return scaled(static_cast<double>(count) / 1e3, 1e3, {"K", "M", "B"});
}

std::string size_text(double bytes) {
  const std::string text = scaled(bytes / 1024, 1024, {" KiB", " MiB", " GiB", " TiB"});
  return replace_all(replace_all(text, ".00 ", " "), ".0 ", " ");
}

std::string flops_text(double flops_per_s) {
  return scaled(flops_per_s / 1e9, 1e3, {" GFLOP/s", " TFLOP/s"});
}

std::string bandwidth_text(double bytes_per_s) { return scaled(bytes_per_s / 1e6, 1e3, {" MB/s", " GB/s"}); }

std::string model_title(const Result& result) {
  const ModelFacts& model = result.model;
  const std::string& title = model.title.empty() ? result.spec.model : model.title;
  if (model.parameters < 1 || !result.spec.parameters.contains("preset")) return title;
  const int64_t adapters = result.spec.lora > 0 ? model.trainable_parameters.value_or(0) : 0;
  return title + " " + count_text(model.parameters - adapters);
}

std::string memory_text(const MemoryAccount& memory) {
  std::vector<std::string> parts;
  for (const auto& [bytes, kind] : {std::pair(memory.weights, "weights"),
                                    {memory.gradients, "gradients"},
                                    {memory.optimizer_state, "optimizer"},
                                    {memory.activations, "activations"}}) {
    if (bytes > 0) parts.push_back(fmt::format("{} {}", kind, size_text(static_cast<double>(bytes))));
  }
  return join(parts, ", ");
}

std::vector<std::string> collective_texts(const Result& result) {
  constexpr int64_t kLeastBytes = 1 << 10;  // a smaller call is all latency
  std::vector<std::string> texts;
  for (const Traffic& kind : result.collectives) {
    const bool has_rate = kind.bus_bytes_per_s && kind.bytes / kLeastBytes >= kind.calls;
    texts.push_back(
        fmt::format("{}: waited {} a step{}", to_string(kind.collective),
                    time_text(kind.wait_s / static_cast<double>(std::max<int64_t>(1, result.summary.steps))),
                    has_rate ? ", at " + bandwidth_text(*kind.bus_bytes_per_s) + " of bus bandwidth" : ""));
  }
  return texts;
}

std::string trainable_text(const ModelFacts& model) {
  const int64_t trainable = model.trainable_parameters.value_or(model.parameters);
  if (trainable == model.parameters) return "all " + count_text(trainable) + " parameters train";
  return fmt::format("{} of {} parameters train", count_text(trainable), count_text(model.parameters));
}

std::string with_real_sizes(const std::string& description, const Spec& spec) {
  FieldNames sizes = naming_of(spec).resized;
  if (sizes.empty()) return description;
  std::erase_if(sizes,
                [&](const std::string& size) { return description.find(size + "=") != std::string::npos; });
  const std::string text = replace_all(description, describe(spec, {"preset"}), describe(spec, sizes));
  return trim(replace_all(text, "  ", " "));
}

std::string device_title(const Result& result) {
  const Spec& spec = result.spec;
  if (spec.device.is_host()) return fmt::format("a host with {}", result.machine.cpu);
  if (spec.device.is_gpu()) return fmt::format("{} ({})", result.machine.gpu.value_or("GPU"), spec.device);
  return fmt::format("CPU ({}, {}{})", result.machine.cpu, counted(spec.threads, "thread"),
                     spec.ranks > 1 ? " a rank" : "");
}

std::string cores_text(const Machine& machine) {
  if (!machine.quota_cores) return counted(machine.cores, "core");
  return fmt::format("a quota of {:g} core{}", *machine.quota_cores, machine.quota_cores == 1.0 ? "" : "s");
}

std::string price_text(const Price& price, const Result& run) {
  const auto amount = [&](double share) {
    const double hourly = price.hourly * share;
    return price.currency.empty() ? fmt::format("{:g}", hourly) : money_text(hourly, price.currency);
  };
  std::string text = amount(1) + " an hour";
  if (run.share_of_price() == 1) return text;
  return fmt::format("{} for {}, so {} for the {} used", text, counted(run.machine.gpu_count, "GPU"),
                     amount(run.share_of_price()), run.spec.ranks);
}

std::optional<Price> price_of(const Result& run) {
  return run.price > 0.0 ? std::optional(Price{*run.price, run.currency.value_or("")}) : std::nullopt;
}

std::string outcome_of(const Result& result) {
  const auto fault = result.finished() ? result.timing_fault() : std::nullopt;
  return fault == kExceedsPeak ? "exceeds the GPU's peak" : fault.value_or(to_string(result.status));
}

std::string MetricStyle::text(Reading value) const {
  if (value && std::isfinite(*value) && (!decimals || *value >= 1e6)) return fmt::format("{:#.4g}", *value);
  return figure(value, decimals.value_or(2));
}

MetricStyle metric_style(const Result& result) {
  static const std::map<std::string, MetricStyle> styles = {
      {"accuracy", {"accuracy", "%", "%"}}, {"perplexity", {"perplexity", "ppl", "", 2, true}},
      {"psnr", {"PSNR", "dB", " dB"}},      {"relative_error", {"error", "err %", "%", 3}},
      {"error", {"error", "error", "", 3}}, {"loss", {"loss", "loss", "", std::nullopt}}};
  const std::string& name = result.model.metric;
  return styles.contains(name) ? styles.at(name) : MetricStyle{printable(name), printable(name), ""};
}

Severity severity_of(const Note& note) {
  const bool failure = note.code == "failed" || note.code == kOutOfMemory || note.code == "diverged" ||
                       note.code == "rank_lost" || note.code == kOutputFailed;
  return failure ? Severity::error : note.doubtful ? Severity::warning : Severity::note;
}

std::string note_line(const Note& note) {
  return std::array{"note: ", "warning: ", "error: "}.at(static_cast<size_t>(severity_of(note))) +
         printable(note.detail.empty() ? note.text : note.text + ": " + note.detail) + "\n";
}

}  // namespace bench::report

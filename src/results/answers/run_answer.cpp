#include <map>

#include "answers.h"
#include "cost.h"
#include "results/published/figures.h"
#include "results/text/sweep_text.h"

namespace bench::report {
namespace {

constexpr Display kBrief;

std::string speed_line(const Result& run) {
  const Summary& s = run.summary;
  std::vector<std::string> parts = {s.tokens_per_s ? kBrief.rate(s.tokens_per_s) + " tokens/s"
                                                   : kBrief.rate(s.samples_per_s) + " samples/s"};
  const char* device = run.spec.device.is_gpu() ? "GPU" : "CPU";
  if (s.mfu) {
    parts.push_back(fmt::format("{:.0f}% of the GPU's peak", 100 * *s.mfu));
  } else if (s.ceiling_share) {
    parts.push_back(fmt::format("{:.0f}% of the {}'s measured peak", 100 * *s.ceiling_share, device));
  } else if (s.flops_per_s) {
    parts.push_back(flops_text(*s.flops_per_s));
  }
  if (const auto bytes = peak_memory_of(Case{{&run}}))
    parts.push_back(size_text(static_cast<double>(*bytes)) + (run.spec.ranks > 1 ? " a rank" : ""));
  return join(parts, "   ");
}

std::string step_line(const Result& run) {
  const Summary& s = run.summary;
  std::vector<std::string> shares;
  for (const auto& [part, what] : {std::pair(s.compute_s, "computing"),
                                   {s.data_s, "waiting for data"},
                                   {s.transfer_s, "copying"},
                                   {s.comm_s, "exchanging"},
                                   {s.other_s, "other"}}) {
    const double percent = 100 * part.value_or(0) / *s.train_s;
    if (percent >= 0.5) shares.push_back(fmt::format("{:.0f}% {}", percent, what));
  }
  const std::string step = s.latency_ms_p50
                               ? fmt::format("{} a batch (p99 {}): ", time_text(*s.latency_ms_p50 / 1e3),
                                             time_text(s.latency_ms_p99.value_or(0) / 1e3))
                           : s.step_ms_median ? time_text(*s.step_ms_median / 1e3) + " a step: "
                                              : "";
  return step + join(shares, ", ");
}

/// Empty where the run has no such figure.
std::string learning_line(const Result& run) {
  const Case one{{&run}};
  const Reading value = traits_of(run.spec).trains ? run.summary.*quality_of(one) : std::nullopt;
  if (!value) return "";
  const MetricStyle metric = metric_style(run);
  std::string text = fmt::format("{}{} {} {}{}", metric.text(value), metric.unit,
                                 has_test_pass(run.spec) ? "test" : "training", metric.title,
                                 run.spec.data == "synthetic" ? ", on synthetic data" : "");
  const Reading target = run.spec.target_accuracy;
  if (!target) return text;
  const Reading seconds = run.summary.time_to_target_s;
  return fmt::format("{}; {:g}% {}", text, *target,
                     seconds ? "after " + time_text(*seconds) : "was not reached");
}

}  // namespace

std::string advice_line(const Verdict& verdict) {
  static const std::map<std::string, const char*> causes = {{kComputeBound, "Computing"},
                                                            {"data", "Loading the data"},
                                                            {"transfer", "Copying to the device"},
                                                            {"overhead", "The fixed cost of a step"}};
  if (verdict.bound == "communication")  // its evidence says whether the links or a rank is the limit
    return fmt::format("{}. Try {}.", capitalised(verdict.evidence), verdict.advice);
  const auto cause = causes.find(verdict.bound);
  return fmt::format("{} sets the pace. Try {}.", cause != causes.end() ? cause->second : verdict.bound,
                     verdict.advice);
}

std::string run_answer(const Result& run) {
  std::vector<std::string> lines;
  if (run.status != Status::ok || run.timing_fault()) lines.push_back("Status: " + outcome_of(run));
  if (run.has_note(kExceedsPeak)) {
    lines.emplace_back("The speed is withheld, since the timing is wrong.");
  } else if (run.summary.train_s) {
    lines.insert(lines.end(), {speed_line(run), step_line(run)});
    std::ranges::copy(collective_texts(run), std::back_inserter(lines));
    lines.push_back(learning_line(run));
    if (run.summary.memory && run.model.vocabulary && traits_of(run.spec).trains)
      lines.insert(lines.end(), {trainable_text(run.model), memory_text(*run.summary.memory)});
    if (const auto slowest = run.summary.slowest_rank)
      lines.push_back(fmt::format("Rank {} was the slowest.", *slowest));
    if (const auto price = price_of(run); price && speed_of(run))
      lines.push_back(cost_text(Case{{&run}}, *price) + ", at " + price_text(*price, run));
    for (const published::Figure& figure : published::training_speeds(run))
      lines.push_back(fmt::format("Others report {} a GPU, by another recipe ({}).",
                                  kBrief.rate(figure.value), split(figure.source, ',')[0]));
    if (run.verdict) lines.push_back(advice_line(*run.verdict));
  }
  std::string text;
  for (const std::string& line : lines) text += line.empty() ? "" : "  " + printable(line) + "\n";
  return text;
}

}  // namespace bench::report

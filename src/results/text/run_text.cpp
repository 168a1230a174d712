#include "run_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "published_text.h"
#include "results/compare/fields.h"
#include "results/published/datasets.h"

namespace bench::report {
namespace {

constexpr size_t kTerminalColumns = 80;

struct Cell {
  std::string heading;  // as wide as the column
  Reading value;
  std::string text;
  int need = 9;  // the least needed go, where there is no room for all

  /// With fewer digits, if the text is too wide.
  std::string fitted() const {
    std::string shown = text;
    for (int digits = 6; shown.size() > heading.size() && value && digits > 0; --digits)
      shown = fmt::format("{:.{}g}", *value, digits);
    return fmt::format("{:>{}}", shown, heading.size());
  }
};

size_t width_of(const std::vector<Cell>& cells) {
  size_t width = cells.size() - 1;
  for (const Cell& cell : cells) width += cell.heading.size();
  return width;
}

/// The same columns for every epoch of a run.
std::vector<Cell> epoch_cells(const Result& result, const Epoch& e) {
  const Spec& spec = result.spec;
  const MetricStyle metric = metric_style(result);
  std::vector<Cell> cells = {
      {traits_of(spec).trains ? "epoch" : "pass", std::nullopt, std::to_string(e.epoch)}};
  const auto add_metric = [&](const char* split, Reading value) {
    cells.push_back({split + metric.mark, value, metric.text(value)});
  };
  const auto add_time = [&](const char* heading, Reading value, int need) {
    cells.push_back({heading, value, figure(value, 3), need});
  };
  if (traits_of(spec).trains) {
    const bool has_metric = result.model.metric != "loss";
    cells.push_back({"      lr", e.lr, fmt::format("{:.3g}", e.lr), 3});
    cells.push_back(
        {"    loss", e.train_loss,
         e.train_loss < 0.01 && e.train_loss ? fmt::format("{:.2e}", *e.train_loss) : figure(e.train_loss, 4),
         metric.from_loss ? 2 : 9});
    if (has_metric) add_metric("train ", e.train_metric ? e.train_metric : e.train_accuracy);
    if (metric.from_loss) add_metric("valid ", e.valid_metric);
    add_metric("test ", e.test_metric ? e.test_metric : e.test_accuracy);
  }
  add_time(" data s", e.data_s, 5);
  add_time("transfer s", e.transfer_s, spec.device.is_cpu() ? 0 : 4);
  add_time("compute s", e.compute_s, 9);
  if (spec.ranks > 1 && !spec.independent) add_time(" comm s", e.comm_s, 9);
  add_time(traits_of(spec).trains ? " epoch s" : "  pass s", e.train_s, 1);
  const Reading speed = result.if_possible(static_cast<double>(e.samples) / e.train_s);
  cells.push_back({" samples/s", speed, rate(speed)});
  while (width_of(cells) > kTerminalColumns && cells.size() > 1)
    cells.erase(std::ranges::min_element(cells, {}, &Cell::need));
  return cells;
}

/// A run of a set length over little data would print hundreds of epochs a second.
bool lists_epochs(const Spec& spec) { return traits_of(spec).trains || spec.epochs; }

std::string settings(const Spec& spec) {
  std::vector<std::string> parts = {
      spec.engine + " engine", to_string(spec.precision),
      traits_of(spec).trains ? spec.optimizer : "inference",
      fmt::format("batch {}{}", spec.batch_size, spec.scaling == "weak" ? " a rank" : "")};
  if (spec.accumulate > 1) parts.push_back(fmt::format("{} batches a step", spec.accumulate));
  if (spec.checkpoints()) parts.emplace_back("checkpointing");
  if (spec.ranks > 1)
    parts.push_back(fmt::format("{} {}ranks", spec.ranks, spec.independent ? "independent " : ""));
  if (spec.limit) parts.push_back("first " + counted(*spec.limit, "sample"));
  if (!spec.label.empty()) parts.push_back("label: " + spec.label);
  const std::string shape = describe(spec, parameter_names({spec}));
  return printable(join(parts, ", ")) + (shape.empty() ? "" : "\n" + printable(shape));
}

std::string header(const Result& result) {
  const Spec& spec = result.spec;
  const std::string text =
      printable(fmt::format("{} on {}, {}", result.model.title.empty() ? spec.model : result.model.title,
                            io::data_title(spec.data), device_title(result))) +
      "\n" + settings(spec) + "\n";
  const std::string headings = join(mapped(epoch_cells(result, {}), &Cell::heading), " ");
  return lists_epochs(spec) ? text + "\n" + headings + "\n" : text;
}

std::string epoch(const Result& result, const Epoch& e, double /*loss_sum*/) {
  if (!lists_epochs(result.spec)) return "";
  return join(mapped(epoch_cells(result, e), &Cell::fitted), " ") +
         (e.complete ? "" : fmt::format("\n      (ended after {})", counted(e.steps, "step"))) + "\n";
}

std::string line(const std::string& name, const std::string& text) {
  return fmt::format("{:<11} {}\n", name, printable(text));
}

std::string quality(const Result& result) {
  const Summary& s = result.summary;
  const std::string aside = result.spec.data == "synthetic" ? " (synthetic data)" : "";
  if (result.model.metric == "accuracy") {
    return line("accuracy",
                fmt::format("best {}{} train{}",
                            s.best_test_accuracy ? figure(s.best_test_accuracy, 2, "% test, ") : "",
                            figure(s.best_train_accuracy, 2, "%"), aside));
  }
  const MetricStyle metric = metric_style(result);
  std::vector<std::string> parts;
  for (const auto& [name, value] :
       {std::pair("test", s.test_metric), {"validation", s.valid_metric}, {"train", s.train_metric}}) {
    if (value) parts.push_back(metric.text(value) + metric.unit + " " + name);
  }
  return line(metric.title, join(parts, ", ") + aside);
}

std::string ranks(const Result& result) {
  std::string text;
  for (const RankResult& rank : result.ranks) {
    text +=
        line(fmt::format("rank {}", rank.rank),
             fmt::format("{} samples/s{} on {} ({}){}", rate(rank.samples_per_s),
                         rank.comm_s ? " between waits of " + figure(rank.comm_s, 2, " s,") : "", rank.device,
                         rank.hardware, rank.rank == result.summary.slowest_rank ? ", the slowest" : ""));
  }
  return text;
}

std::string untimed(const Result& result) {
  const Summary& s = result.summary;
  Reading shuffle_s;
  for (const Epoch& e : result.epochs) {
    if (e.shuffle_s) shuffle_s = shuffle_s.value_or(0) + *e.shuffle_s;
  }
  return fmt::format("start-up {}, loading {}, warm-up {}{}", figure(s.startup_s, 2, " s"),
                     figure(s.load_s, 2, " s"), figure(s.warmup_s, 2, " s"),
                     shuffle_s ? ", shuffling " + figure(shuffle_s, 2, " s") : "");
}

/// All that follows from the times.
std::string speeds(const Result& result) {
  const Summary& s = result.summary;
  const auto share = [&](Reading part) { return figure(100 * part.value_or(0) / *s.train_s, 1, "%"); };
  const char* samples = s.tokens_per_s ? "sequence" : "sample";
  std::string text =
      line("throughput", fmt::format("{} {}s/s{} ({} in {})", rate(s.samples_per_s), samples,
                                     s.tokens_per_s ? ", " + rate(s.tokens_per_s) + " tokens/s" : "",
                                     counted(s.samples, samples), figure(s.train_s, 2, " s")));
  if (s.padding_share > 0)
    text +=
        line("padding", figure(100 * *s.padding_share, 1, "%") + " of the tokens, which tokens/s leaves out");
  if (s.latency_ms_p50) {
    text +=
        line("latency", fmt::format("p50 {}, p95 {}, p99 {} for a batch", figure(s.latency_ms_p50, 3, " ms"),
                                    figure(s.latency_ms_p95, 3, " ms"), figure(s.latency_ms_p99, 3, " ms")));
  }
  if (s.flops_per_s) {
    const std::string ceiling =
        s.ceiling_share ? fmt::format(", {:.0f}% of the {} that a matrix product reaches",
                                      100 * *s.ceiling_share, rate(s.ceiling_flops_per_s.value_or(0) / 1e9))
                        : "";
    text += line("arithmetic", rate(*s.flops_per_s / 1e9) + " GFLOP/s" + ceiling);
  }
  if (s.mfu) {
    text += line("MFU", fmt::format("{:.1f}% of the dense {} peak of {} TFLOP/s ({})", 100 * *s.mfu,
                                    result.spec.precision, rate(s.peak_flops_per_s.value_or(0) / 1e12),
                                    s.peak_source.value_or("")));
  } else if (result.machine.gpu && s.attention) {
    text += line("MFU", "unknown: no peak is listed for this GPU in " + to_string(result.spec.precision));
  }
  for (const std::string& beside : published_lines({Case{{&result}}})) text += line("published", beside);
  if (s.samples_per_price) {
    text += line("price", fmt::format("{} {}s for each unit of money, at {}", rate(s.samples_per_price),
                                      samples, price_text(result.price.value_or(NAN), result)));
  }
  if (s.modelled_bytes_per_s)
    text += line("traffic",
                 rate(*s.modelled_bytes_per_s / 1e9) + " GB/s modelled, if every layer went through memory");
  text +=
      line("time", fmt::format("data {}, transfer {}, compute {}, {}other {}{}", share(s.data_s),
                               share(s.transfer_s), share(s.compute_s),
                               s.comm_s ? "communication " + share(s.comm_s) + ", " : "", share(s.other_s),
                               s.test_s ? "; testing took another " + figure(s.test_s, 2, " s") : ""));
  text += ranks(result);
  if (s.step_ms_median && !s.latency_ms_p50) {
    text += line("step", fmt::format("median {}, p95 {}", figure(s.step_ms_median, 3, " ms"),
                                     figure(s.step_ms_p95, 3, " ms")));
  }
  return text;
}

std::string measurements(const Result& result) {
  const Summary& s = result.summary;
  const bool withheld = result.has_note(kExceedsPeak);
  std::string text = withheld ? line("throughput", "withheld, since the timing is wrong") : speeds(result);
  if (s.attention) text += line("attention", *s.attention);
  if (traits_of(result.spec).trains) text += quality(result);
  if (const Reading target = result.spec.target_accuracy; target && !withheld) {
    text += line(fmt::format("to {:g}%", *target),
                 s.time_to_target_s ? figure(s.time_to_target_s, 2, " s of training") : "not reached");
  }
  if (s.peak_memory_bytes) {
    const auto device = s.peak_device_memory_bytes;
    text += line("memory",
                 fmt::format("peak {} on the host{}{}", bytes_text(static_cast<double>(*s.peak_memory_bytes)),
                             device ? ", " + bytes_text(static_cast<double>(*device)) + " on the GPU" : "",
                             result.spec.ranks > 1 ? ", for rank 0" : ""));
  }
  return text + line("not timed", untimed(result));
}

std::string threads(const Result& result) {
  static const std::map<std::string, std::string> phrases = {{"cores", "by the count of physical cores"},
                                                             {"quota", "by the CPU quota"}};
  const std::string source = result.threads_from.value_or("");
  if (source.empty()) return "";
  return line("threads", fmt::format("{}{}, {}", result.spec.threads, result.spec.ranks > 1 ? " a rank" : "",
                                     phrases.contains(source) ? phrases.at(source) : "from " + source));
}

std::string telemetry(const Telemetry& t) {
  std::vector<std::string> parts;
  if (t.energy_j)
    parts.push_back(
        fmt::format("{} J, {} mJ a sample", rate(t.energy_j), rate(1e3 * t.joules_per_sample.value_or(NAN))));
  if (t.power_w) parts.push_back(figure(t.power_w, 0, " W"));
  if (t.clock_mhz) parts.push_back(figure(t.clock_mhz, 0, " MHz"));
  if (t.temperature_c) parts.push_back("at most " + figure(t.temperature_c, 0, " C"));
  if (t.throttle_reasons && !t.throttle_reasons->empty())
    parts.push_back("held back by " + join(*t.throttle_reasons, ", "));
  return parts.empty() ? "" : line(t.source.value_or("telemetry"), join(parts, ", "));
}

std::string machine(const Machine& m) {
  if (m.cpu.empty()) return "";
  std::string text = line("machine", fmt::format("{}, {}, {}, {}", m.cpu, cores_text(m),
                                                 bytes_text(static_cast<double>(m.memory_bytes)), m.os));
  if (m.gpu) {
    text += line("GPU", fmt::format("{}, {}, driver {}, CUDA {}, cuDNN {}", *m.gpu,
                                    bytes_text(static_cast<double>(m.gpu_memory_bytes.value_or(0))),
                                    m.driver.value_or("-"), m.cuda.value_or("-"), m.cudnn.value_or("-")));
  }
  return text + line("software", fmt::format("bench {} ({}, {}), LibTorch {}", m.bench, m.build_type,
                                             m.compiler, m.libtorch));
}

std::string summary(const Result& result) {
  std::string text = "\n";
  if (result.status != Status::ok || result.timing_fault()) text += line("status", outcome_of(result));
  if (result.summary.train_s) text += measurements(result);
  if (!result.optimisations.empty()) text += line("in effect", join(result.optimisations, ", "));
  text += telemetry(result.telemetry) + threads(result) + machine(result.machine);
  if (const auto& verdict = result.verdict) {
    text += line("verdict", fmt::format("bound by {}: {}", verdict->bound, verdict->evidence)) +
            line("try next", verdict->advice);
  }
  return text;
}

}  // namespace

const RunStyle kTextStyle = {header, epoch, summary};

std::string RunStyle::whole(const std::vector<Result>& runs) const {
  std::string text;
  for (const Result& run : runs) {
    text += header(run);
    double loss_sum = 0;
    for (const Epoch& e : run.epochs) text += epoch(run, e, loss_sum += e.train_loss.value_or(NAN));
    text += summary(run);
  }
  return text;
}

}  // namespace bench::report

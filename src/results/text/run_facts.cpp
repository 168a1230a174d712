#include <cmath>
#include <map>

#include "published_text.h"
#include "run_text.h"

namespace bench::report {
namespace {

std::string line(const std::string& name, const std::string& text) {
  return fmt::format("{:<10}  {}\n", name, printable(text));
}

std::string milliseconds(Reading value) { return value ? time_text(*value / 1e3) : "-"; }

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
    text += line("latency", fmt::format("p50 {}, p95 {}, p99 {} for a batch", milliseconds(s.latency_ms_p50),
                                        milliseconds(s.latency_ms_p95), milliseconds(s.latency_ms_p99)));
  }
  if (s.flops_per_s) {
    const std::string ceiling =
        s.ceiling_share ? fmt::format(", {:.0f}% of the {} that a matrix product reaches",
                                      100 * *s.ceiling_share, flops_text(s.ceiling_flops_per_s.value_or(0)))
                        : "";
    text += line("arithmetic", flops_text(*s.flops_per_s) + ceiling);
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
                                      samples, price_text(price_of(result).value_or(Price()), result)));
  }
  if (s.modelled_bytes_per_s)
    text += line("traffic",
                 rate(*s.modelled_bytes_per_s / 1e9) + " GB/s modelled, if every layer went through memory");
  text +=
      line("time", fmt::format("data {}, transfer {}, compute {}, {}other {}{}", share(s.data_s),
                               share(s.transfer_s), share(s.compute_s),
                               s.comm_s ? "communication " + share(s.comm_s) + ", " : "", share(s.other_s),
                               s.test_s ? "; testing took another " + figure(s.test_s, 2, " s") : ""));
  for (const std::string& kind : collective_texts(result)) text += line("exchange", kind);
  text += ranks(result);
  if (s.step_ms_median && !s.latency_ms_p50) {
    text += line("step", fmt::format("median {}, p95 {}", milliseconds(s.step_ms_median),
                                     milliseconds(s.step_ms_p95)));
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
  if (s.memory) text += line("by kind", memory_text(*s.memory));
  if (traits_of(result.spec).trains && result.model.trainable_parameters)
    text += line("trainable", trainable_text(result.model));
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

}  // namespace

std::string run_facts(const Result& result) {
  std::string text;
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

}  // namespace bench::report

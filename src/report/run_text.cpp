#include "bench/report/run_text.h"

#include <fmt/format.h>

#include "bench/core/text.h"
#include "bench/io/datasets.h"
#include "bench/report/table.h"

namespace bench::report {
namespace {

constexpr const char* kEpochRow = "{:>5} {:>8} {:>7} {:>7} {:>6} {:>7} {:>10} {:>9} {:>8} {:>10}{}\n";

std::string header(const Result& result) {
  const Spec& spec = result.spec;
  return printable(fmt::format("{} on {}, {}", result.model.title.empty() ? spec.model : result.model.title,
                               io::data_title(spec.data), device_title(result))) +
         "\n" +
         printable(fmt::format("{} engine, {}, {}, batch {}{}{}", spec.engine, spec.precision, spec.optimizer,
                               spec.batch_size,
                               spec.limit ? fmt::format(", first {} samples", *spec.limit) : "",
                               spec.label.empty() ? "" : ", label: " + spec.label)) +
         "\n\n" +
         fmt::format(kEpochRow, "epoch", "lr", "loss", "train %", "test %", "data s", "transfer s",
                     "compute s", "epoch s", "samples/s", "");
}

std::string epoch(const Result& result, size_t index) {
  const Epoch& e = result.epochs[index];
  return fmt::format(kEpochRow, e.epoch, fmt::format("{:.3g}", e.lr), figure(e.train_loss, 4),
                     figure(e.train_accuracy, 2), figure(e.test_accuracy, 2), figure(e.data_s, 3),
                     figure(e.transfer_s, 3), figure(e.compute_s, 3), figure(e.train_s, 3),
                     rate(static_cast<double>(e.samples) / e.train_s),
                     e.complete ? "" : fmt::format("  ({} steps)", e.steps));
}

std::string line(const std::string& name, const std::string& text) {
  return fmt::format("{:<11} {}\n", name, printable(text));
}

std::string measurements(const Result& result) {
  const Summary& s = result.summary;
  const auto share = [&](Reading part) { return figure(100 * part.value_or(0) / *s.train_s, 1, "%"); };
  std::string text =
      line("throughput", fmt::format("{} samples/s ({} samples in {})", rate(s.samples_per_s),
                                     rate(static_cast<double>(s.samples)), figure(s.train_s, 2, " s")));
  if (s.flops_per_s) {
    const std::string ceiling =
        s.ceiling_share ? fmt::format(", {:.0f}% of the {} that a matrix product reaches",
                                      100 * *s.ceiling_share, rate(s.ceiling_flops_per_s.value_or(0) / 1e9))
                        : "";
    text += line("arithmetic", rate(*s.flops_per_s / 1e9) + " GFLOP/s" + ceiling);
  }
  text += line("time", fmt::format("data {}, transfer {}, compute {}, other {}{}", share(s.data_s),
                                   share(s.transfer_s), share(s.compute_s), share(s.other_s),
                                   s.test_s ? "; testing took another " + figure(s.test_s, 2, " s") : ""));
  if (s.step_ms_median) {
    text += line("step", fmt::format("median {}, p95 {}", figure(s.step_ms_median, 3, " ms"),
                                     figure(s.step_ms_p95, 3, " ms")));
  }
  text +=
      line("accuracy", fmt::format("best {}{} train{}",
                                   s.best_test_accuracy ? figure(s.best_test_accuracy, 2, "% test, ") : "",
                                   figure(s.best_train_accuracy, 2, "%"),
                                   result.spec.data == "synthetic" ? " (synthetic data)" : ""));
  if (const Reading target = result.spec.target_accuracy) {
    text += line(fmt::format("to {:g}%", *target),
                 s.time_to_target_s ? figure(s.time_to_target_s, 2, " s of training") : "not reached");
  }
  if (s.peak_memory_bytes) {
    const auto device = s.peak_device_memory_bytes;
    text += line("memory",
                 fmt::format("peak {} on the host{}", bytes_text(static_cast<double>(*s.peak_memory_bytes)),
                             device ? ", " + bytes_text(static_cast<double>(*device)) + " on the GPU" : ""));
  }
  return text +
         line("not timed", fmt::format("start-up {}, loading {}, warm-up {}", figure(s.startup_s, 2, " s"),
                                       figure(s.load_s, 2, " s"), figure(s.warmup_s, 2, " s")));
}

std::string telemetry(const Telemetry& t) {
  std::vector<std::string> parts;
  if (t.energy_j)
    parts.push_back(
        fmt::format("{} J, {:.3g} mJ a sample", rate(t.energy_j), 1e3 * t.joules_per_sample.value_or(NAN)));
  if (t.power_w) parts.push_back(figure(t.power_w, 0, " W"));
  if (t.clock_mhz) parts.push_back(figure(t.clock_mhz, 0, " MHz"));
  if (t.temperature_c) parts.push_back("at most " + figure(t.temperature_c, 0, " C"));
  if (t.throttle_reasons && !t.throttle_reasons->empty())
    parts.push_back("held back by " + join(*t.throttle_reasons, ", "));
  return parts.empty() ? "" : line(t.source.value_or("telemetry"), join(parts, ", "));
}

std::string machine(const Machine& m) {
  if (m.cpu.empty()) return "";
  std::string text = line("machine", fmt::format("{}, {} cores, {}, {}", m.cpu, m.cores,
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
  if (result.status != Status::ok) text += line("status", to_string(result.status));
  if (result.summary.train_s) text += measurements(result);
  if (!result.optimisations.empty()) text += line("in effect", join(result.optimisations, ", "));
  text += telemetry(result.telemetry) + machine(result.machine);
  if (const auto& verdict = result.verdict) {
    text += line("verdict", fmt::format("bound by {}: {}", verdict->bound, verdict->evidence)) +
            line("try next", verdict->advice);
  }
  return text;
}

}  // namespace

const RunStyle kTextStyle = {header, epoch, summary};

std::string RunStyle::whole(const Result& result) const {
  std::string text = header(result);
  for (size_t index = 0; index < result.epochs.size(); ++index) text += epoch(result, index);
  return text + summary(result);
}

std::string device_title(const Result& result) {
  const Spec& spec = result.spec;
  if (spec.device != "cpu") return fmt::format("{} ({})", result.machine.gpu.value_or("GPU"), spec.device);
  return fmt::format("CPU ({}, {} thread{})", result.machine.cpu, spec.threads, spec.threads == 1 ? "" : "s");
}

std::string note_line(const Note& note) {
  const bool failure = note.code == "failed" || note.code == "out_of_memory" || note.code == "diverged";
  return (failure ? "error: " : note.doubtful ? "warning: " : "note: ") + printable(note.text) + "\n";
}

}  // namespace bench::report

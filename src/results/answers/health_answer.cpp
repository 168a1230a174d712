#include "answers.h"
#include "bench/base/ranges.h"
#include "results/text/health_text.h"
#include "troubles.h"

namespace bench::report {
namespace {

/// " on cuda:1", if one device has all the checks that ended so.
std::string where(const HealthReport& report, Outcome outcome) {
  std::vector<std::string> devices;
  for (const HealthCheck& check : report.checks) {
    if (check.outcome == outcome) add_once(devices, check.device);
  }
  return devices.size() == 1 && !devices[0].empty() ? " on " + devices[0] : "";
}

std::string headline(const HealthReport& report, std::string subject) {
  const bool cpu_passed = !report.machine.gpu && report.names_of(Outcome::failed).empty();
  if (subject.empty())
    subject = !report.machines.empty() ? "This job" : cpu_passed ? "This machine's CPU" : "This machine";
  const auto troubles = [&](Outcome outcome) {
    return troubles_text(report.names_of(outcome), 2) + where(report, outcome);
  };
  if (!report.names_of(Outcome::failed).empty())
    return fmt::format("{} FAILED: {}.", subject, troubles(Outcome::failed));
  if (report.interrupted) return subject + " was not checked to the end, so run it again.";
  if (!report.judged_its_subject() && report.names_of(Outcome::doubtful).empty())
    return subject + " ran, but its links could not be judged.";
  const char* passed = report.rehearsal ? "passed a rehearsal" : "passed";
  if (report.names_of(Outcome::doubtful).empty()) return fmt::format("{} {}.", subject, passed);
  return fmt::format("{} {}, with doubts: {}.", subject, passed, troubles(Outcome::doubtful));
}

/// A fault that several devices have is spelled out for the first of them.
std::string problems(const HealthReport& report) {
  std::string text;
  for (const auto& [outcome, word] :
       {std::pair(Outcome::failed, "FAILED"), {Outcome::doubtful, "doubtful"}, {Outcome::unread, "note"}}) {
    for (const std::string& name : report.names_of(outcome)) {
      if (outcome == Outcome::unread && name != "GPU" && report.machines.empty()) continue;
      std::vector<HealthCheck> alike = report.checks;
      std::erase_if(alike, [&, wanted = outcome](const HealthCheck& check) {
        return check.name != name || check.outcome != wanted;
      });
      const auto others = mapped(std::span(alike).subspan(1), &HealthCheck::device);
      const std::string also = others.empty()      ? ""
                               : others.size() > 7 ? fmt::format(" The same for {} more.", others.size())
                                                   : " The same for " + listed(others) + ".";
      text += fmt::format("  {:<8}  {}\n", word,
                          printable(fmt::format("{}: {}{}", trim(alike[0].device + " " + name),
                                                finding_text(alike[0]), also)));
    }
  }
  return text;
}

std::string count_line(const HealthReport& report) {
  const auto count = [&](Outcome outcome) {
    return std::ranges::count(report.checks, outcome, &HealthCheck::outcome);
  };
  const std::vector<std::string> unread = report.names_of(Outcome::unread);
  return fmt::format(
      "{} passed{}{}.", counted(count(Outcome::passed), "check"),
      report.machines.empty() && !report.interrupted && !contains(report.names_of(Outcome::failed), "load")
          ? fmt::format(", after {:g} s under load", report.seconds)
          : "",
      unread.empty() ? "" : "; " + listed(unread) + " could not be read");
}

/// "28 pairs by 18 NVLinks".
std::string paths_line(const HealthReport& report) {
  std::map<std::string, int64_t, std::greater<>> ways;
  std::map<std::string, int64_t> access;
  for (const DeviceStress& gpu : report.devices) {
    for (const GpuPath& path : gpu.paths) {
      if (gpu.device > path.to) continue;
      ++ways[path.nvlinks > 0 ? counted(path.nvlinks, "NVLink") : trim("PCIe " + path.route)];
      ++access[path.peer_access.empty() ? "not known" : path.peer_access];
    }
  }
  if (ways.empty()) return "";
  const auto by_way =
      mapped(ways, [](const auto& way) { return counted(way.second, "pair") + " by " + way.first; });
  const auto by_access = mapped(access, [&](const auto& kind) {
    return access.size() == 1 ? kind.first : fmt::format("{} for {}", kind.first, kind.second);
  });
  return fmt::format("Links: the {} GPUs are joined, {}. Peer access is {}.", report.devices.size(),
                     listed(by_way), listed(by_access));
}

std::string all_reduce_line(const AllReduce& sums) {
  const auto rates = mapped(sums.by_size, [](const BusRate& rate) {
    return bandwidth_text(rate.bytes_per_s) + " at " + size_text(static_cast<double>(rate.bytes));
  });
  return rates.empty()
             ? ""
             : fmt::format("All-reduce over {} ranks by {}, bus bandwidth: {}.{}", sums.ranks, sums.library,
                           join(rates, ", "),
                           sums.link_bytes_per_s
                               ? " The links are rated at " + bandwidth_text(*sums.link_bytes_per_s) + "."
                               : "");
}

void add_disk_lines(const Disk& disk, std::vector<std::string>& lines) {
  std::vector<std::string> parts;
  if (disk.cold && disk.read_bytes_per_s) parts.push_back("reads " + bandwidth_text(*disk.read_bytes_per_s));
  if (disk.cold && disk.files_per_s)
    parts.push_back(three_digits(*disk.files_per_s) + " small files a second");
  if (disk.write_bytes_per_s)
    parts.push_back("writes a checkpoint at " + bandwidth_text(*disk.write_bytes_per_s));
  parts.push_back(size_text(static_cast<double>(disk.free_bytes)) + " free");
  if (disk.shared_memory_bytes)
    parts.push_back("/dev/shm has " + size_text(static_cast<double>(*disk.shared_memory_bytes)));
  lines.push_back("Disk: " + join(parts, ", ") + ".");
  if (!disk.cold && disk.read_bytes_per_s)
    lines.emplace_back("Its cache could not be emptied, so no read rates are given.");
  if (const Reading fed = disk.fed_per_s()) {
    lines.push_back(fmt::format("The disk and {} can feed {} images a second, with the {} as the limit. {}",
                                counted(disk.readers, "core"), three_digits(*fed),
                                disk.files_per_s < disk.decoded_per_s ? "disk" : "cores",
                                disk.wanted_per_s
                                    ? "ResNet-50 here wants " + three_digits(*disk.wanted_per_s) + "."
                                    : "No GPU was measured to set that against."));
  }
}

std::optional<Table> machines_table(const std::vector<JobMachine>& machines) {
  Table table({"machine", "hardware", "first rank", "ranks", "slowest rank", "with a neighbour"}, 2);
  for (size_t i = 0; i < machines.size(); ++i) {
    const JobMachine& one = machines[i];
    table.add({trim(fmt::format("{} {}", i, one.host)), one.hardware, std::to_string(one.first_rank),
               std::to_string(one.ranks), flops_text(one.flops_per_s),
               one.pair_bytes_per_s ? bandwidth_text(*one.pair_bytes_per_s) : "-"});
  }
  table.drop_empty_columns();
  table.spare = {"hardware"};
  return machines.empty() ? std::nullopt : std::optional(table);
}

}  // namespace

Answer health_answer(const HealthReport& report, const std::string& subject) {
  Answer answer{headline(report, subject),
                machines_table(report.machines),
                {count_line(report), paths_line(report)},
                problems(report)};
  if (report.all_reduce) answer.lines.push_back(all_reduce_line(*report.all_reduce));
  if (report.disk) add_disk_lines(*report.disk, answer.lines);
  if (!report.machines.empty())
    answer.lines.emplace_back(
        "For health, the disk and a score, run 'bench accept' on each machine without the launcher.");
  return answer;
}

Answer acceptance_answer(const HealthReport& report, const std::string& subject, const Runs& runs,
                         const std::optional<Price>& price) {
  Answer answer = health_answer(report, subject);
  if (runs.empty()) return answer;
  const Answer work = sweep_answer(cases_of(runs), price);
  answer.table = work.table;
  answer.lines.insert(answer.lines.begin(), work.lines.begin(), work.lines.end() - 1);
  answer.lines.insert(answer.lines.begin(), work.headline);
  answer.lines.push_back(work.lines.back());
  return answer;
}

}  // namespace bench::report

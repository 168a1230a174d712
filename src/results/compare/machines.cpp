#include "machines.h"

#include "bench/base/clock.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/results/traits.h"
#include "matcher.h"

namespace bench {
namespace {

using Sides = std::vector<const Side*>;

/// Empty unless all runs have the same.
std::string label_of(const Side& side) {
  const std::string& label = side.runs[0].spec.label;
  return std::ranges::all_of(side.runs, [&](const Result& run) { return run.spec.label == label; }) ? label
                                                                                                    : "";
}

/// Labels are typed anew on each day.
std::string folded(const std::string& label) { return lower(trim(label)); }

/// Of files that share a run, as a sweep does with its earlier copy, the one with the most.
Sides distinct_sides(const std::vector<Side>& all) {
  Sides sides = mapped(all, [](const Side& side) { return &side; });
  std::ranges::stable_sort(sides, std::greater(), [](const Side* side) { return side->runs.size(); });
  std::set<std::string> seen;
  Sides kept;
  for (const Side* side : sides) {
    if (side->runs.empty() || traits_of(side->runs[0].spec).watched) continue;
    std::set<std::string> own;
    for (const Result& run : side->runs) {
      if (speed_of(run)) own.insert(identity_of(run));
    }
    if (std::ranges::any_of(own, [&](const std::string& run) { return seen.contains(run); })) continue;
    seen.merge(own);
    kept.push_back(side);
  }
  std::ranges::sort(kept);  // as they were given
  return kept;
}

std::vector<std::string> machine_key(const Side& side, size_t number, const FieldNames& vary) {
  const Result& run = described_run(side);
  const Machine& machine = run.machine;
  const std::string label = folded(label_of(side));
  std::set<int64_t> threads;
  for (const Result& one : side.runs) {
    if (one.spec.device.is_cpu()) threads.insert(one.spec.threads);
  }
  std::vector<std::string> key = {
      label,
      label.empty() ? machine.host_id.value_or(std::to_string(number)) : "",
      machine.cpu,
      machine.gpu.value_or(""),
      fmt::format("{} {} {}", machine.cores, machine.quota_cores.value_or(0), machine.gpu_count),
      describe(without_gpu_number(run.spec), vary)};
  for (const int64_t count : threads) key.push_back(std::to_string(count));
  return key;
}

/// Files that look alike but were given different prices are different offers.
std::vector<Sides> split_by_price(const Sides& sides) {
  std::map<std::optional<Price>, Sides> by_price;
  for (const Side* side : sides) by_price[side->price].push_back(side);
  if (by_price.size() - by_price.count(std::nullopt) < 2) return {sides};
  return mapped(by_price, [](const auto& entry) { return entry.second; });
}

Entrant entrant_of(Sides sides) {
  std::ranges::stable_sort(sides, {}, [](const Side* side) { return date_of(*side); });
  Entrant machine{.name = label_of(*sides[0]), .sides = sides};
  if (machine.name.empty())
    machine.name = sides[0]->name + (sides.size() > 1 ? fmt::format(" and {} more", sides.size() - 1) : "");
  std::set<std::string> hosts;
  std::optional<Price> given;
  for (const Side* side : sides) {
    if (side->price) given = side->price;
    if (const auto& host = described_run(*side).machine.host_id) hosts.insert(*host);
    for (const Result& run : side->runs) {
      if (run.price > 0.0) machine.price = {*run.price, run.currency.value_or("")};
    }
  }
  if (given) machine.price = given;
  machine.hosts = hosts.size();
  return machine;
}

/// 0 if the check is not this machine's, and otherwise the more, the better it fits.
int fit_of(const HealthReport& health, const Entrant& machine) {
  if (!health.machines.empty()) return 0;  // a job's checks are not those of the machine that saved them
  const std::string label = folded(label_of(*machine.sides[0]));
  if (!label.empty() && !health.label.empty()) return label == folded(health.label) ? 3 : 0;
  const Machine& checked = health.machine;
  for (const Side* side : machine.sides) {
    const Machine& own = described_run(*side).machine;
    if (own.host_id && own.host_id == checked.host_id)
      return own.cores == checked.cores && own.quota_cores == checked.quota_cores ? 2 : 1;
  }
  return 0;
}

/// A failure stands until the same devices of the same host have been checked again, to the end. Only
/// `accept` checks the disk again, and a rehearsal is too short to clear anything.
bool outdates(const HealthReport& newer, const HealthReport& older) {
  if (newer.interrupted || newer.date < older.date || newer.machine.gpu != older.machine.gpu) return false;
  if ((older.disk && !newer.disk) || (newer.rehearsal && !older.rehearsal)) return false;
  const auto checked = mapped(newer.checks, &HealthCheck::device);
  return std::ranges::all_of(older.checks, [&](const HealthCheck& check) {
    return check.outcome != Outcome::failed ||
           (newer.machine.host_id == older.machine.host_id && contains(checked, check.device));
  });
}

void attach(const HealthFile& file, std::vector<Entrant>& machines) {
  const auto fits = mapped(machines, [&](const Entrant& machine) { return fit_of(file.report, machine); });
  // A fault of the hardware holds for every set-up of it.
  const bool failed = !file.report.names_of(Outcome::failed).empty();
  const int least = failed || fits.empty() ? 1 : std::max(1, std::ranges::max(fits));
  for (size_t i = 0; i < machines.size(); ++i) {
    if (fits[i] < least) continue;
    std::vector<const HealthFile*>& health = machines[i].health;
    std::erase_if(health, [&](const HealthFile* one) { return outdates(file.report, one->report); });
    if (std::ranges::none_of(health,
                             [&](const HealthFile* one) { return outdates(one->report, file.report); }))
      health.push_back(&file);
  }
}

}  // namespace

const Result& described_run(const Side& side) {
  const auto found =
      std::ranges::find_if(side.runs, [](const Result& run) { return !run.machine.cpu.empty(); });
  return found != side.runs.end() ? *found : side.runs[0];
}

std::string date_of(const Side& side) {
  const std::string date = side.runs.back().date.value_or("");
  return parse_utc(date) ? date : "";
}

std::vector<std::string> Entrant::checks(Outcome outcome) const {
  std::vector<std::string> names;
  for (const HealthFile* file : health) {
    for (const std::string& check : file->report.names_of(outcome)) add_once(names, check);
  }
  return names;
}

bool Entrant::is_subject_of(const HealthReport& report) const { return fit_of(report, *this) > 0; }

std::vector<Entrant> machines_of(const std::vector<Side>& sides, const std::vector<HealthFile>& health,
                                 const FieldNames& vary) {
  std::vector<Sides> groups;
  std::map<std::vector<std::string>, size_t> positions;
  for (const Side* side : distinct_sides(sides)) {
    const auto [entry, added] = positions.emplace(machine_key(*side, groups.size(), vary), groups.size());
    (added ? groups.emplace_back() : groups[entry->second]).push_back(side);
  }
  std::vector<Entrant> machines;
  std::map<std::string, int> namesakes;
  for (const Sides& group : groups) {
    for (const Sides& offer : split_by_price(group))
      ++namesakes[machines.emplace_back(entrant_of(offer)).name];
  }
  std::set<std::string> taken;
  for (Entrant& machine : machines) {
    const std::string& file = machine.sides[0]->name;
    const std::string name = namesakes[machine.name] > 1 && !machine.name.starts_with(file)
                                 ? machine.name + " (" + file + ")"
                                 : machine.name;
    machine.name = name;
    for (int number = 2; !taken.insert(machine.name).second; ++number)
      machine.name = fmt::format("{} ({})", name, number);
  }
  for (const HealthFile& file : health) attach(file, machines);
  return machines;
}

}  // namespace bench

#include "contests.h"

#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/results/traits.h"
#include "matcher.h"

namespace bench {
namespace {

using Part = Contest::Part;
using ByKey = std::map<std::string, Case>;

/// A case that never started has no revision.
bool same_revision(const Case& a, const Case& b) {
  return !a.speed() || !b.speed() || a.typical().model.revision == b.typical().model.revision;
}

/// A score is one GPU's, and is set against its share of the price as if the others would add as much.
std::set<std::string> scaling_warnings(const std::vector<Case>& cases) {
  constexpr double kPoorEfficiency = 0.75;
  std::set<std::string> warnings;
  for (const Case& one : cases) {
    if (one.spec().ranks == 1) continue;
    if (one.failed()) warnings.insert("scaling_failed");
    const std::optional<Scaling> scaling = scaling_of(one, cases);
    if (scaling && scaling->efficiency < kPoorEfficiency) warnings.insert("poor_scaling");
  }
  return warnings;
}

void add_score(const Part& file, const Score& score, const FieldNames& vary, std::vector<Contest>& contests) {
  const std::string work =
      fmt::format("the {} of suite {}{}", score.name(), score.suite,
                  contains(vary, "device") || !file.cases[0].spec().device.is_cpu() ? "" : " on a CPU");
  const auto is_alike = [&](const Contest& contest) {
    const auto scored = std::ranges::find(contest.parts, "", &Part::obstacle);
    return contest.work == work && (scored == contest.parts.end() || !score.obstacle.empty() ||
                                    std::ranges::equal(scored->cases, score.cases, same_revision));
  };
  auto contest = std::ranges::find_if(contests, is_alike);
  if (contest == contests.end()) contest = contests.insert(contest, {work, "score"});
  contest->parts.push_back(
      {file.machine, file.side, score.cases, score.obstacle, scaling_warnings(file.cases)});
}

struct Group {
  ByKey common;
  std::vector<std::pair<const Part*, ByKey>> files;
};

/// A file joins the first group that it has a case in common with.
std::vector<Group> groups_of(const std::vector<Part>& files, const Matcher& matcher) {
  std::vector<Group> groups;
  for (const Part& file : files) {
    ByKey own;
    for (const Case& one : file.cases) {
      if (one.speed() || one.failed()) own[matcher.key(one.spec())] = one;
    }
    const auto is_shared = [&](const auto& entry) {
      return own.contains(entry.first) && same_revision(own.at(entry.first), entry.second);
    };
    auto group = std::ranges::find_if(
        groups, [&](const Group& one) { return std::ranges::any_of(one.common, is_shared); });
    if (group == groups.end()) group = groups.insert(group, {own});
    std::erase_if(group->common, std::not_fn(is_shared));
    for (auto& [key, one] : group->common) {
      if (one.failed()) one = own.at(key);
    }
    group->files.emplace_back(&file, own);
  }
  for (Group& group : groups)  // what no machine could run tells none apart
    std::erase_if(group.common, [](const auto& entry) { return entry.second.failed(); });
  std::erase_if(groups, [](const Group& group) { return group.common.empty(); });
  return groups;
}

Contest contest_of(const Group& group, const Matcher& matcher, const FieldNames& vary) {
  const auto specs = mapped(group.common, [](const auto& entry) { return entry.second.spec(); });
  FieldNames shown = without({"model", "preset", "engine", "precision", "batch_size"}, vary);
  if (specs[0].command != Spec().command) shown.emplace_back("command");
  const std::string shared = describe(specs[0], without(shown, varying_fields(specs, shown)));
  Contest contest{specs.size() == 1 ? shared
                                    : trim(fmt::format("the geometric mean of {} cases{}{}", specs.size(),
                                                       shared.empty() ? "" : " of ", shared)),
                  traits_of(specs[0]).unit};
  for (const auto& [file, own] : group.files) {
    Part& part = contest.parts.emplace_back(Part{file->machine, file->side});
    for (const auto& entry : group.common) {
      const Case& one = part.cases.emplace_back(own.at(entry.first));
      if (one.failed()) part.obstacle = matcher.name(one) + " " + one.failure();
    }
    if (part.obstacle.empty() && rounds_of(part.cases).empty()) part.obstacle = "it has no whole round";
    contest.cases_left_out = std::max(contest.cases_left_out, own.size() - specs.size());
  }
  return contest;
}

}  // namespace

std::vector<Contest> contests_of(const std::vector<Entrant>& machines, const FieldNames& vary) {
  std::vector<Contest> contests;
  std::vector<Part> others;
  for (size_t machine = 0; machine < machines.size(); ++machine) {
    for (const Side* side : machines[machine].sides) {
      const Part file{machine, side, cases_of(side->runs)};
      const std::vector<Score> scores = attempted_scores(file.cases);
      for (const Score& score : scores) add_score(file, score, vary, contests);
      if (scores.empty()) others.push_back(file);
    }
  }
  if (others.empty()) return contests;
  try {
    const Matcher matcher(mapped(others, [](const Part& file) { return specs_of(file.cases); }), vary);
    for (const Group& group : groups_of(others, matcher))
      contests.push_back(contest_of(group, matcher, vary));
  } catch (const Error&) {
    return contests;  // comparing them in pairs says why
  }
  return contests;
}

}  // namespace bench

#include "bench/base/ranges.h"
#include "html.h"
#include "results/answers/troubles.h"
#include "results/text/health_text.h"

namespace bench::report {
namespace {

using Checked = std::pair<std::string, std::vector<const HealthFile*>>;

std::vector<Checked> checked_machines(const Standings& standings) {
  std::vector<Checked> all;
  for (const Entrant& machine : standings.machines) {
    if (!machine.health.empty()) all.emplace_back(machine.name, machine.health);
  }
  for (const HealthFile* file : standings.other_health) all.push_back({file->subject(), {file}});
  return all;
}

/// The worst of an area's checks. One that was not read is told apart from a pass.
std::string grid_cell(const Checked& machine, const std::string& area) {
  std::set<Outcome> outcomes;
  for (const HealthFile* file : machine.second) {
    for (const HealthCheck& check : file->report.checks) {
      if (area_of(check.name) == area) outcomes.insert(check.outcome);
    }
  }
  const auto [kind, word] = outcomes.contains(Outcome::failed)     ? std::pair("failed", "FAILED")
                            : outcomes.contains(Outcome::doubtful) ? std::pair("doubtful", "doubtful")
                            : outcomes.size() == 2                 ? std::pair("passed", "passed*")
                            : outcomes.contains(Outcome::passed)
                                ? std::pair("passed", "passed")
                                : std::pair("unread", outcomes.empty() ? "not checked" : "not read");
  return fmt::format(R"(<span class="{}"><small>{}</small>{}</span>)", kind, area, word);
}

/// What did not pass is spelled out, and the rest is named.
std::string health_card(const std::string& subject, const HealthReport& report) {
  std::vector<HealthCheck> raised = report.checks;
  std::erase_if(raised, [](const HealthCheck& check) { return check.outcome == Outcome::passed; });
  std::ranges::stable_sort(raised, std::greater(), &HealthCheck::outcome);
  std::string items;
  for (const HealthCheck& check : raised) {
    const bool failed = check.outcome == Outcome::failed;
    items += fmt::format("<li><span class=\"{}\">{}</span> {}</li>\n",
                         check.outcome == Outcome::unread ? "unread" : outcome_text(check.outcome),
                         failed ? "FAILED" : outcome_text(check.outcome),
                         escaped(trim(check.device + " " + check.name) + ": " + finding_text(check)));
  }
  std::vector<std::string> lines = health_answer(report, subject).lines;
  const std::vector<std::string> passed = report.names_of(Outcome::passed);
  if (!passed.empty()) lines.push_back("Passed, where not named above: " + listed(passed) + ".");
  return card(element("h3", subject + ", " + report.date.substr(0, 10)) +
              (items.empty() ? "" : "<ul>\n" + items + "</ul>\n") + bullets(lines));
}

}  // namespace

std::string health_grid(const Standings& standings, const std::optional<Table>& above) {
  std::vector<Checked> machines = checked_machines(standings);
  if (above) {
    std::ranges::stable_sort(machines, {}, [&](const Checked& machine) {
      return std::ranges::find(above->rows(), machine.first, [](const auto& row) { return row.at(0); });
    });
  }
  std::string html;
  for (const Checked& machine : machines) {
    html +=
        "<div>" + element("p", machine.first + (machine.second[0]->report.rehearsal ? " (a rehearsal)" : ""));
    for (const char* area : kHealthAreas) html += grid_cell(machine, area);
    html += "</div>\n";
  }
  if (html.empty()) return "";
  const bool in_part = html.find("passed*</span>") != std::string::npos;
  return "<div class=\"grid\">\n" + html + "</div>\n" +
         (in_part ? "<p class=\"aside\">* Some of these checks could not be read.</p>\n" : "");
}

std::string health_cards(const Standings& standings) {
  std::string html;
  for (const auto& [name, files] : checked_machines(standings)) {
    for (const HealthFile* file : files) html += health_card(name, file->report);
  }
  return html;
}

}  // namespace bench::report

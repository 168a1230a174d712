#include "page.h"

#include <algorithm>
#include <set>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "html.h"
#include "results/text/wording.h"

namespace bench::report {
namespace {

constexpr const char* kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>bench report</title>
<style>
:root{color-scheme:light dark;--ink:#1b1f24;--soft:#515a65;--page:#f3f5f7;--paper:#fff;--rule:#d8dde3;--good:#14602f;--good-fill:#d9f2e0;--doubt:#6b4700;--doubt-fill:#ffebb8;--bad:#b3261e}
@media(prefers-color-scheme:dark){:root{--ink:#e6e9ed;--soft:#aab3be;--page:#11151a;--paper:#1b2027;--rule:#3a424c;--good:#9be3b1;--good-fill:#17371f;--doubt:#ffd97a;--doubt-fill:#44340a;--bad:#ff9c94}}
body{max-width:880px;margin:0 auto;padding:12px;font:16px/1.45 Roboto,Helvetica,Arial,DejaVu Sans,sans-serif;color:var(--ink);background:var(--page);overflow-wrap:break-word}
h1{font-size:.875rem;font-weight:400;color:var(--soft);margin:.3em 0 .6em}
h2{font-size:1.6rem;line-height:1.25;margin:.4em 0 .6em}
h3{font-size:1rem;margin:.6em 0}
.alarm{color:var(--bad)}
.card{background:var(--paper);border:1px solid var(--rule);border-radius:8px;padding:8px 18px;margin-bottom:12px;min-width:0}
.cards{display:flex;flex-wrap:wrap;gap:0 12px}.cards .card{flex:1 1 220px}
figure.card{margin:0 0 12px;padding:4px}
svg{display:block;width:100%}.narrow{display:none}
.table{overflow-x:auto}
table{border-collapse:collapse;width:100%;margin:.5em 0}
th,td{text-align:left;padding:6px 0 6px 14px;border-bottom:1px solid var(--rule)}
:is(th,td):first-child{padding-left:0}td.text:first-child{white-space:pre-wrap}.long{overflow-wrap:anywhere;min-width:4em}
th,dt,.aside,#answer ul{color:var(--soft);font-weight:400;font-size:.875rem}
.figure{text-align:right;font-variant-numeric:tabular-nums}.figure+:not(.figure){padding-left:24px}
.passed,.doubtful,.failed,.unread{border-radius:4px;padding:1px 6px}td span{display:inline-block}
.passed{color:var(--good);background:var(--good-fill)}.doubtful{color:var(--doubt);background:var(--doubt-fill)}
span.failed{color:#fff;background:#b3261e;font-weight:600}.unread{color:var(--soft);background:var(--page)}
.grid{margin-top:16px}.grid div{display:grid;grid-template-columns:minmax(0,1.4fr) repeat(6,minmax(0,1fr));gap:4px;margin:4px 0;font-size:.875rem}
.grid p{margin:auto 0}.grid span{text-align:center;padding:3px 2px}.grid small{display:block;font-weight:400}
.aside{margin:.3em 0}
summary{cursor:pointer;padding:5px 0}details[open]>summary{font-weight:600}
dl{display:grid;grid-template-columns:auto minmax(0,1fr);gap:2px 12px;font-size:.875rem}dd{margin:0;grid-column:2}
ul{padding-left:1.2em}
@media(max-width:640px){h2{font-size:1.25rem}.card{padding:8px 10px}table,th{font-size:.75rem}th,td{padding-left:6px}.figure+:not(.figure){padding-left:10px}.spare,.wide{display:none}.narrow{display:block}
.grid div{grid-template-columns:repeat(6,minmax(0,1fr));gap:2px;font-size:.7rem}.grid small{font-size:.65rem}.grid p{grid-column:1/-1;font-size:.875rem}.grid span{padding:2px 0}}
</style>
<h1>bench report</h1>
)";

/// Folded away, under its heading.
std::string section(const std::string& name, const std::string& heading, const std::string& html) {
  if (html.empty()) return "";
  return fmt::format("<details>\n{}<section id=\"{}\">\n{}</section>\n</details>\n",
                     element("summary", heading), name, html);
}

/// A file goes by its runs' label if they share one, and no two by the same name. Those whose machines
/// `failed` are marked.
void name_sides(std::vector<Side>& sides, const std::set<std::string>& failed) {
  std::set<std::string> taken;
  for (Side& side : sides) {
    const std::string label = side.runs[0].spec.label;
    const bool shared =
        std::ranges::all_of(side.runs, [&](const Result& run) { return run.spec.label == label; });
    const std::string name = shared && !label.empty() && !taken.contains(label) ? label : side.name;
    const char* mark = failed.contains(side.name) ? kFailedMark : "";
    side.name = name;
    for (int number = 2; !taken.insert(side.name).second; ++number)
      side.name = fmt::format("{} ({})", name, number);
    side.name += mark;
  }
}

std::string notes_of(const Side& side) {
  std::map<std::string, std::pair<const Note*, int>> by_code;
  for (const Result& run : side.runs) {
    for (const Note& note : run.notes) ++by_code.try_emplace(note.code, &note, 0).first->second.second;
  }
  const auto lines = mapped(by_code, [&](const auto& entry) {
    const auto& [note, count] = entry.second;
    return fmt::format("{} ({} of {})", trim(note_line(*note)), count, counted(std::ssize(side.runs), "run"));
  });
  return lines.empty() ? "" : card(element("h3", side.name) + bullets(lines));
}

void add_charts(Page& page, const std::vector<ChartSection>& sections) {
  for (const ChartSection& part : sections) {
    std::string figures;
    for (size_t i = 0; i < part.charts.size(); ++i) {
      const Chart& chart = part.charts[i];
      figures += fmt::format(
          "<figure class=\"card\"><div class=\"wide\">{}</div><div class=\"narrow\">{}</div></figure>\n",
          chart.wide, chart.narrow);
      page.charts.emplace_back(fmt::format("{}-{}.svg", part.name, i + 1), chart.narrow);
    }
    page.html += section(part.name, part.heading, figures);
  }
}

/// Once a ranking or a trend has spoken for many files, the rest of the page shows each machine's newest of
/// each work, and the files that neither has. The standings then point to nothing.
void keep_newest(std::vector<Side>& sides, const Standings& standings) {
  constexpr size_t kMostFiles = 8;
  if (sides.size() <= kMostFiles) return;
  for (const Ranking& ranking : standings.rankings) {
    for (const Side* side : ranking.older) sides[side - sides.data()].runs.clear();
  }
  std::erase_if(sides, [](const Side& side) { return side.runs.empty(); });
}

}  // namespace

Page make_page(std::vector<Side> sides, const FieldNames& vary, const std::vector<HealthFile>& health) {
  const Standings standings = standings_of(sides, health, vary);
  std::vector<Answer> answers = standings_answers(standings);
  const bool standings_lead = !answers.empty() && (standings.lead() || (sides.size() < 2 && !health.empty()));
  const std::string grid = health_grid(standings, answers.empty() ? std::nullopt : answers[0].table);
  Page page{section("health", "Health, check by check", health_cards(standings))};
  add_charts(page, standings_charts(standings));
  if (sides.size() > 1)
    page.html += section("ranking", "How the machines were ranked", ranking_cards(standings));
  std::set<std::string> failed;
  for (const Entrant& machine : standings.machines) {
    for (const Side* side :
         machine.checks(Outcome::failed).empty() ? std::vector<const Side*>() : machine.sides)
      failed.insert(side->name);
  }

  const size_t files = sides.size();
  if (standings_lead) keep_newest(sides, standings);
  name_sides(sides, failed);
  std::vector<Answer> own = file_answers(sides, vary);
  if (standings_lead && files == 1 && !own.empty() && !standings.machines.empty() &&
      !standings.machines[0].health.empty())
    own.clear();  // the machine's answer has its table
  answers.insert(standings_lead ? answers.end() : answers.begin(), own.begin(), own.end());
  std::string rest;
  for (const Answer& answer : std::span(answers).subspan(1))
    rest += card(answer_html(answer, "h3") + bullets(answer.lines));
  page.html += section(
      "cases", sides.size() < files ? "Case by case, from each machine's newest file" : "Case by case", rest);
  add_charts(page, chart_sections(sides));
  page.html += section("machines", "Machines", machine_cards(sides)) +
               section("notes", "Notes", join(mapped(sides, notes_of), ""));
  page.html = fmt::format("{}<section id=\"answer\">\n{}</section>\n{}</html>\n", kHead,
                          card(answer_html(answers[0], "h2") + grid + bullets(answers[0].lines)), page.html);
  return page;
}

}  // namespace bench::report

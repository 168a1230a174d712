#include "page.h"

#include <algorithm>
#include <set>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "html.h"
#include "results/text/published_text.h"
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
:root{color-scheme:light dark;--ink:#1b1f24;--soft:#515a65;--page:#f3f5f7;--paper:#fff;--rule:#d8dde3}
@media(prefers-color-scheme:dark){:root{--ink:#e6e9ed;--soft:#aab3be;--page:#11151a;--paper:#1b2027;--rule:#3a424c}}
body{max-width:1340px;margin:0 auto;padding:12px;font:16px/1.45 Roboto,Helvetica,Arial,DejaVu Sans,sans-serif;color:var(--ink);background:var(--page);overflow-wrap:anywhere}
h1{font-size:1rem;font-weight:400;color:var(--soft)}
h2{font-size:1.25rem;margin:1.6em 0 .5em}
h3{font-size:1rem;margin:.6em 0}
#answer h2{font-size:1.5rem;margin:.3em 0}
.card{background:var(--paper);border:1px solid var(--rule);border-radius:8px;padding:8px 14px;margin-bottom:12px}
.cards{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,400px),1fr));gap:0 12px;align-items:start}
figure.card{margin:0 0 12px;padding:4px}
svg{display:block;width:100%;max-width:520px}
table{border-collapse:collapse;width:100%;max-width:820px;font-size:.875rem;margin:.5em 0}
th,td{text-align:left;vertical-align:top;padding:4px 8px 4px 0;border-top:1px solid var(--rule)}
th{color:var(--soft);font-weight:400;overflow-wrap:normal}
#answer td+td,#cases td+td{overflow-wrap:normal}
.places td{overflow-wrap:normal}.places td:nth-child(2){overflow-wrap:anywhere}.places td:first-child{white-space:nowrap;font-weight:600}
.places :is(th,td):nth-child(n+3){text-align:right}
#ranking .cards{grid-template-columns:repeat(auto-fit,minmax(min(100%,560px),1fr))}
@media(max-width:480px){#answer h2{font-size:1.25rem}.places{font-size:.75rem}.places :is(th,td):last-child{display:none}}
ul{padding-left:1.2em}
</style>
<h1>bench report</h1>
)";

std::string section(const std::string& name, const std::string& heading, const std::string& html) {
  if (html.empty()) return "";
  return fmt::format("<section id=\"{}\">\n{}{}</section>\n", name,
                     heading.empty() ? "" : element("h2", heading), html);
}

/// A file goes by its runs' label if they share one, and no two by the same name.
void name_sides(std::vector<Side>& sides) {
  std::set<std::string> taken;
  for (Side& side : sides) {
    const std::string label = side.runs[0].spec.label;
    const bool shared =
        std::ranges::all_of(side.runs, [&](const Result& run) { return run.spec.label == label; });
    const std::string name = shared && !label.empty() && !taken.contains(label) ? label : side.name;
    side.name = name;
    for (int number = 2; !taken.insert(side.name).second; ++number)
      side.name = fmt::format("{} ({})", name, number);
  }
}

std::string machine_card(const Side& side) {
  std::set<std::string> tables;
  for (const Result& run : side.runs) {
    std::string rows;
    for (const Field& field : fields_of(run.machine)) {
      if (field.text().empty() || field.text() == "0") continue;
      const bool bytes = field.name.ends_with("_bytes");
      rows += "<tr>" + element("th", replace_all(replace_all(field.name, "_bytes", ""), "_", " ")) +
              element("td", bytes ? bytes_text(parse_real(field.text()).value_or(0)) : field.text()) +
              "</tr>\n";
    }
    if (!rows.empty()) tables.insert("<table>\n" + rows + "</table>\n");
  }
  const auto published = mapped(published_lines(cases_of(side.runs)),
                                [](const std::string& beside) { return "Published " + beside + "."; });
  return tables.empty()
             ? ""
             : card(element("h3", side.name) + join({tables.begin(), tables.end()}, "") + bullets(published));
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
      figures += "<figure class=\"card\">" + part.charts[i] + "</figure>\n";
      page.charts.emplace_back(fmt::format("{}-{}.svg", part.name, i + 1), part.charts[i]);
    }
    page.html += section(part.name, part.heading, cards(figures));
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
  const std::string headline = standings_headline(standings);
  Page page{kHead + section("answer", "", headline)};
  const auto add_standings = [&, tables = ranking_tables(standings), charts = standings_charts(standings),
                              checks = health_tables(standings)] {
    page.html += section("ranking", "Ranking", tables);
    add_charts(page, charts);
    page.html += section("health", "Health", checks);
  };
  const size_t files = sides.size();
  if (!headline.empty()) {
    add_standings();
    keep_newest(sides, standings);
  }
  name_sides(sides);
  const Answers answers = answers_for(sides, vary, headline.empty());
  if (headline.empty()) {
    page.html += section("answer", "", answers.html);
    add_standings();
  } else {
    page.html += section(
        "cases", sides.size() < files ? "Case by case, from each machine's newest file" : "Case by case",
        answers.html);
  }
  add_charts(page, chart_sections(sides));
  std::string machines = answers.differences;
  std::string notes;
  for (const Side& side : sides) {
    machines += machine_card(side);
    notes += notes_of(side);
  }
  page.html += section("machines", "Machines", cards(machines)) + section("notes", "Notes", cards(notes)) +
               "</html>\n";
  return page;
}

}  // namespace bench::report

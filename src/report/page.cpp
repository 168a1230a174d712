#include "bench/report/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/report/formats.h"
#include "bench/report/run_text.h"
#include "bench/report/table.h"
#include "chart.h"
#include "page_charts.h"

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
#answer td+td{overflow-wrap:normal}
ul{padding-left:1.2em}
</style>
<h1>bench report</h1>
)";

std::string element(const char* name, const std::string& text) {
  return fmt::format("<{0}>{1}</{0}>\n", name, escaped(text));
}

std::string card(const std::string& html) { return "<div class=\"card\">\n" + html + "</div>\n"; }

std::string section(const std::string& name, const std::string& heading, const std::string& html) {
  if (html.empty()) return "";
  return fmt::format("<section id=\"{}\">\n{}{}</section>\n", name,
                     heading.empty() ? "" : element("h2", heading), html);
}

std::string bullets(const std::vector<std::string>& lines) {
  std::string html;
  for (const std::string& line : lines) html += element("li", line);
  return html.empty() ? "" : "<ul>\n" + html + "</ul>\n";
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

struct Tally {
  std::vector<double> ratios;
  std::map<std::string, int> counts;      // by verdict or problem
  const Comparison::Row* only = nullptr;  // the score, or the one case
};

Tally tally_of(const Comparison& comparison) {
  Tally tally;
  for (const Comparison::Row& row : comparison.rows) {
    if (row.judgement && (row.name == "score" || comparison.rows.size() == 1)) tally.only = &row;
    if (row.name == "score") continue;
    ++tally.counts[row.judgement ? to_string(row.judgement->verdict) : row.problem];
    if (row.judgement) tally.ratios.push_back(row.judgement->ratio);
  }
  return tally;
}

std::string headline(const Comparison& comparison, const Tally& tally) {
  const double ratio =
      tally.only != nullptr ? tally.only->judgement->ratio : stats::geometric_mean(tally.ratios);
  const std::string& winner = ratio >= 1 ? comparison.name_b : comparison.name_a;
  const std::string& loser = ratio >= 1 ? comparison.name_a : comparison.name_b;
  const std::string times = fmt::format("{}x as fast as {}", ratio_text(std::max(ratio, 1 / ratio)), loser);
  const auto has = [&](const char* verdict) {
    return tally.only != nullptr ? to_string(tally.only->judgement->verdict) == verdict
                                 : tally.counts.contains(verdict);
  };
  if (has("faster") && has("slower"))
    return fmt::format("Whether {} or {} is faster depends on the case", winner, loser);
  if (has(ratio >= 1 ? "faster" : "slower"))
    return fmt::format("{} is {}{}", winner, times, tally.only != nullptr ? "" : " on average");
  if (has("same") && !has("inconclusive") && !has("faster") && !has("slower"))
    return fmt::format("{} and {} are the same within {:g}%", comparison.name_a, comparison.name_b,
                       100 * comparison.margin());
  return fmt::format("{} measured {}, which may be noise", winner, times);
}

std::string answer_of(const Comparison& comparison, const Tally& tally) {
  const auto named = [&](const std::string& text) {
    return text.ends_with(" in A")   ? text.substr(0, text.size() - 1) + comparison.name_a
           : text.ends_with(" in B") ? text.substr(0, text.size() - 1) + comparison.name_b
                                     : text;
  };
  std::vector<std::string> counts;
  counts.reserve(tally.counts.size());
  for (const auto& [verdict, count] : tally.counts)
    counts.push_back(fmt::format("{} {}", count, named(verdict)));
  std::string sureness =
      fmt::format("Cases of {} against {}: {}. ", comparison.name_b, comparison.name_a, join(counts, ", "));
  std::string rows = "<tr><th>case</th><th>ratio</th><th>interval</th><th>verdict</th></tr>\n";
  bool intervals = false;
  for (const Comparison::Row& row : comparison.rows) {
    const auto interval = row.judgement ? row.judgement->interval : std::nullopt;
    intervals = intervals || interval;
    rows +=
        "<tr>" + element("td", row.name) +
        element("td", row.judgement ? figure(row.judgement->ratio, 2) : "-") +
        element("td", interval ? fmt::format("{:.2f} to {:.2f}", interval->low, interval->high) : "none") +
        element("td", row.judgement ? to_string(row.judgement->verdict) : named(row.problem)) + "</tr>\n";
  }
  sureness += intervals ? "The intervals hold together with 95% confidence."
                        : "One run a side gives no interval; measure with --repeat 5.";
  if (!comparison.warnings.empty()) sureness += " Some runs have warnings, which are in the notes below.";
  return card(element("h2", headline(comparison, tally)) + element("p", sureness) +
              element("p", comparison.shared) + "<table>\n" + rows + "</table>\n");
}

/// What one file says by itself.
std::string answer_of(const Side& side, bool leads) {
  const std::vector<Case> cases = cases_of(side.runs);
  const FieldNames fields = distinguishing_fields({specs_of(cases)});
  std::vector<std::string> lines = conclusions(side.runs, cases, fields);
  for (const Case& one : std::span(cases).first(lines.empty() ? std::min<size_t>(cases.size(), 8) : 0)) {
    const Result& run = one.typical();
    const auto interval = stats::median_interval(one.speeds());
    const std::string outcome =
        one.speed() ? fmt::format("{} {} ({})", rate(one.speed()), speed_unit(run.spec),
                                  interval ? "95% interval " + interval_text(interval) : "one run")
                    : to_string(run.status);
    lines.push_back(fmt::format(
        "{}: {}", trim(describe(run.spec, {"model", "engine"}) + " on " + device_title(run)), outcome));
    if (run.verdict)
      lines.push_back(fmt::format("Bound by {}: {}. Try {}.", run.verdict->bound, run.verdict->evidence,
                                  run.verdict->advice));
  }
  if (!leads) return card(element("h3", side.name) + bullets(lines));
  return card(element("h2", lines[0]) + bullets({lines.begin() + 1, lines.end()}));
}

struct Answers {
  std::string html;
  std::string differences;
};

Answers answers_for(const std::vector<Side>& sides, const FieldNames& vary) {
  std::vector<const Side*> rivals;
  for (const Side& side : sides) {
    const std::string& command = side.runs[0].spec.command;
    if (command != "profile" && (rivals.empty() || command == rivals[0]->runs[0].spec.command))
      rivals.push_back(&side);
  }
  Answers answers;
  std::vector<std::string> unanswered;
  for (size_t i = 1; i < rivals.size(); ++i) {
    const std::string pair = fmt::format("{} and {} are not compared", rivals[0]->name, rivals[i]->name);
    try {
      const Comparison comparison =
          compare(*rivals[0], *rivals[i], {.vary = vary, .candidates = std::ssize(rivals) - 1});
      if (const Tally tally = tally_of(comparison); !tally.ratios.empty()) {
        answers.html += answer_of(comparison, tally);
        if (!comparison.differences.empty())
          answers.differences += card(
              element("h3", fmt::format("Where {} (A) and {} (B) differ", rivals[0]->name, rivals[i]->name)) +
              bullets(comparison.differences));
      } else {
        unanswered.push_back(
            comparison.unlike.empty()
                ? pair + ": no case finished in both."
                : fmt::format("{}: they differ in {}. To compare them anyway, give --vary {}.", pair,
                              join(comparison.unlike, " and "), join(comparison.unlike, ",")));
      }
    } catch (const Error& error) {
      unanswered.push_back(fmt::format("{}: {}.", pair, error.what()));
    }
  }
  if (answers.html.empty()) {
    for (const Side& side : sides) answers.html += answer_of(side, sides.size() == 1);
  }
  if (!unanswered.empty()) answers.html += card(bullets(unanswered));
  return answers;
}

std::string machines_of(const Side& side) {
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
  return tables.empty() ? "" : card(element("h3", side.name) + join({tables.begin(), tables.end()}, ""));
}

std::string notes_of(const Side& side) {
  std::map<std::string, std::pair<const Note*, int>> by_code;
  for (const Result& run : side.runs) {
    for (const Note& note : run.notes) ++by_code.try_emplace(note.code, &note, 0).first->second.second;
  }
  std::vector<std::string> lines;
  lines.reserve(by_code.size());
  for (const auto& [code, seen] : by_code)
    lines.push_back(
        fmt::format("{} ({} of {} runs)", trim(note_line(*seen.first)), seen.second, side.runs.size()));
  return lines.empty() ? "" : card(element("h3", side.name) + bullets(lines));
}

std::string cards(const std::string& html) {
  return html.empty() ? "" : "<div class=\"cards\">\n" + html + "</div>\n";
}

}  // namespace

Page make_page(std::vector<Side> sides, const FieldNames& vary) {
  name_sides(sides);
  const Answers answers = answers_for(sides, vary);
  Page page{kHead + section("answer", "", answers.html)};
  for (const ChartSection& part : chart_sections(sides)) {
    std::string figures;
    for (size_t i = 0; i < part.charts.size(); ++i) {
      figures += "<figure class=\"card\">" + part.charts[i] + "</figure>\n";
      page.charts.emplace_back(fmt::format("{}-{}.svg", part.name, i + 1), part.charts[i]);
    }
    page.html += section(part.name, part.heading, cards(figures));
  }
  std::string machines = answers.differences;
  std::string notes;
  for (const Side& side : sides) {
    machines += machines_of(side);
    notes += notes_of(side);
  }
  page.html += section("machines", "Machines", cards(machines)) + section("notes", "Notes", cards(notes)) +
               "</html>\n";
  return page;
}

}  // namespace bench::report

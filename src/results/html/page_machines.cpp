#include "bench/base/ranges.h"
#include "html.h"
#include "results/text/published_text.h"

namespace bench::report {
namespace {

using Facts = std::vector<std::pair<std::string, std::string>>;

Facts facts_of(const Side& side) {
  Facts facts;
  for (const Result& run : side.runs) {
    for (const Field& field : fields_of(run.machine)) {
      if (field.text().empty() || field.text() == "0") continue;
      const bool bytes = field.name.ends_with("_bytes");
      add_once(facts, {replace_all(replace_all(field.name, "_bytes", ""), "_", " "),
                       bytes ? bytes_text(parse_real(field.text()).value_or(0)) : field.text()});
    }
  }
  return facts;
}

std::string facts_card(const std::string& title, const Facts& facts, const std::vector<std::string>& lines) {
  std::string list;
  std::vector<std::string> names;
  for (const auto& fact : facts) add_once(names, fact.first);
  for (const std::string& name : names) {
    list += element("dt", name);
    for (const auto& fact : facts) list += fact.first == name ? element("dd", fact.second) : "";
  }
  return list.empty() && lines.empty()
             ? ""
             : card(element("h3", title) + "<dl>\n" + list + "</dl>\n" + bullets(lines));
}

}  // namespace

std::string machine_cards(const std::vector<Side>& sides) {
  std::vector<Facts> own = mapped(sides, facts_of);
  Facts shared = sides.size() > 1 ? own[0] : Facts();
  for (const Facts& facts : own)
    std::erase_if(shared, [&](const auto& fact) { return !contains(facts, fact); });
  std::string html;
  for (size_t i = 0; i < sides.size(); ++i) {
    std::erase_if(own[i], [&](const auto& fact) { return contains(shared, fact); });
    const auto published = mapped(published_lines(cases_of(sides[i].runs)),
                                  [](const std::string& beside) { return "Published " + beside + "."; });
    html += facts_card(sides[i].name, own[i], published);
  }
  return cards(html) + facts_card("All of them", shared, {});
}

}  // namespace bench::report

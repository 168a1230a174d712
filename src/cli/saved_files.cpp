#include "saved_files.h"

#include "base/files/limits.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "results/formats/health_file.h"
#include "results/formats/result_file.h"

namespace bench::cli {
namespace {

std::vector<std::string> names_of(const Side& side) {
  const io::Path path = side.name;
  return {side.name, path.filename(), side.runs.empty() ? "" : side.runs[0].spec.label, path.stem()};
}

void price_by_name(const Flag& item, std::vector<Side>& sides) {
  const size_t equals = item.text.rfind('=');
  if (equals == std::string::npos)
    throw item.unfit("NAME=PRICE like the others, with a point in the price and no comma in the name");
  const std::string name = trim(item.text.substr(0, equals));
  const Price price = Flag{item.name, item.text.substr(equals + 1)}.price();
  const auto answers = [&](const std::string& own) {
    return !name.empty() && lower(trim(own)) == lower(name);
  };
  // By the path if that fits any, since a file's name may be another's label.
  for (size_t kind = 0; kind < names_of({}).size(); ++kind) {
    bool found = false;
    for (Side& side : sides) {
      if (!answers(names_of(side)[kind])) continue;
      side.price = price;
      found = true;
    }
    if (found) return;
  }
  std::vector<std::string> known;
  for (const Side& side : sides) known.insert(known.end(), {side.name, names_of(side)[2]});
  throw Error("--price names '{}', which is no result file or label here{} Give one of those before the =",
              name, suggestion(name, known));
}

void apply_prices(const Flag& prices, std::vector<Side>& sides) {
  const std::vector<Flag> items = prices.items();
  if (prices.text.find('=') != std::string::npos) {
    for (const Flag& item : items) price_by_name(item, sides);
    return;
  }
  if (items.size() != sides.size()) {
    throw Error("--price has {} for {}; give one for each, as in 2.50,1.10, or name them, as in a.json=2.50",
                counted(std::ssize(items), "price"), counted(std::ssize(sides), "result file"));
  }
  for (size_t i = 0; i < items.size(); ++i) {
    if (!items[i].text.empty()) sides[i].price = items[i].price();
  }
}

}  // namespace

const Flag& add_prices(Flags& flags) {
  return flags.add_repeatable("price", "LIST", "Costs an hour: one for each file, or FILE=P, or LABEL=P");
}

SavedFiles read_saved(const Arguments& paths, const Flag& prices, bool with_series) {
  SavedFiles saved;
  for (const std::string& path : paths) {
    const std::string text = io::read_text(path, io::kMaxResultBytes);
    if (report::is_health_report(text)) {
      saved.health.push_back({path, report::health_from_text(text, path)});
      continue;
    }
    const report::ResultFile file =
        with_series ? report::ResultFile::from_text(text, path) : report::summaries_from_text(text, path);
    saved.sides.push_back({path, file.runs(), is_cut_short(file.runs())});
    if (file.health()) saved.health.push_back({path, *file.health()});
  }
  if (prices.given) apply_prices(prices, saved.sides);
  std::set<std::string> currencies;
  for (const Side& side : saved.sides) {
    if (side.price && !side.price->currency.empty()) currencies.insert(side.price->currency);
  }
  if (currencies.size() > 1)
    throw Error("--price is in {}, which are never compared; convert them to one",
                listed({currencies.begin(), currencies.end()}));
  // An acceptance that ended before its suite has its checks to show.
  std::erase_if(saved.sides, [&](const Side& side) {
    return side.runs.empty() && std::ranges::count(saved.health, side.name, &HealthFile::name) > 0;
  });
  return saved;
}

}  // namespace bench::cli

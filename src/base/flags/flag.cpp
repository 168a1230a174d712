#include "bench/base/flag.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/environment.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"

namespace bench {
namespace {

void expand_range(const Flag& range, int64_t least, int64_t most, std::vector<int64_t>& values) {
  std::vector<std::string> parts = split(lower(range.text), ':');
  if (parts.size() == 2) parts.emplace_back("+1");
  const bool multiply = parts[2].starts_with('x');
  const auto step = parse_integer(parts[2].substr(multiply ? 1 : 0));
  const int64_t first = Flag{range.name, parts[0]}.integer(least, most);
  const int64_t last = Flag{range.name, parts[1]}.integer(least, most);
  if (parts.size() != 3 || !step || *step < (multiply ? 2 : 1) || *step > most || first > last ||
      (multiply && first == 0)) {
    throw range.unfit("a rising range such as 1:8:+1 or 32:1024:x2");
  }
  for (int64_t value = first; value <= last; value = multiply ? value * *step : value + *step) {
    values.push_back(value);
    if (multiply && value > last / *step) break;  // the product could overflow
    if (values.size() > kMaxRuns) throw range.unfit(fmt::format("a range of at most {} values", kMaxRuns));
  }
}

}  // namespace

std::vector<Choice> choices_of(const std::vector<std::string>& names) {
  return mapped(names, [](const std::string& name) { return Choice{name}; });
}

std::vector<std::string> names_of(const std::vector<Choice>& choices) {
  return mapped(choices, &Choice::name);
}

Error Flag::unfit(const std::string& need) const {
  return Error("--{} is '{}', but must be {}", name, text, need);
}

bool Flag::automatic() const { return (!given && text.empty()) || lower(text) == "auto"; }

int64_t Flag::integer(int64_t least, int64_t most) const {
  const auto value = parse_integer(trim(text));
  if (!value || *value < least || *value > most)
    throw unfit(fmt::format("a whole number from {} to {}", least, most));
  return *value;
}

std::optional<int64_t> Flag::optional_integer(int64_t least, int64_t most) const {
  return automatic() ? std::nullopt : std::optional(integer(least, most));
}

double Flag::positive() const {
  const auto value = parse_real(trim(text));
  if (!value || *value <= 0) throw unfit("a number above 0, such as 0.5");
  return *value;
}

std::optional<double> Flag::optional_positive() const {
  return automatic() ? std::nullopt : std::optional(positive());
}

std::optional<double> Flag::percentage() const {
  if (!given && text.empty()) return std::nullopt;
  const std::string number = trim(text);
  const bool marked = number.ends_with('%');
  const auto value = parse_real(trim(number.substr(0, number.size() - (marked ? 1 : 0))));
  if (!value || *value <= 0 || *value > 100) throw unfit("a percentage above 0 and at most 100, such as 5%");
  if (!marked && *value < 1) {
    throw unfit(fmt::format("marked as a percentage: write {:g}% or {:g}%", *value * 100, *value));
  }
  return value;
}

std::optional<std::string> Flag::match(const std::vector<Choice>& choices) const {
  const std::string wanted = replace_all(lower(trim(text)), "_", "-");
  for (const Choice& choice : choices) {
    if (wanted == choice.name || std::ranges::count(choice.aliases, wanted) > 0) return choice.name;
  }
  return std::nullopt;
}

std::string Flag::choice(const std::vector<Choice>& choices) const {
  if (const auto found = match(choices)) return *found;
  const std::vector<std::string> names = names_of(choices);
  throw Error("unknown --{} '{}'{} It can be {}", name, text, suggestion(trim(text), names), one_of(names));
}

std::string Flag::path() const {
  if (given && (text.empty() || printable(text) != text)) throw unfit("a name of printable UTF-8 characters");
  // A shell leaves ~ alone in --flag=~/x, and there is no shell in a config file.
  return text.starts_with("~/") && !variable("HOME").empty() ? variable("HOME") + text.substr(1) : text;
}

std::vector<Flag> Flag::items() const {
  return mapped(split(text, ','),
                [&](const std::string& item) { return Flag{name, trim(item), false, given}; });
}

std::vector<std::string> Flag::choices(const std::vector<Choice>& choices) const {
  return mapped(items(), [&](const Flag& item) { return item.choice(choices); });
}

std::vector<int64_t> Flag::integers(int64_t least, int64_t most) const {
  std::vector<int64_t> values;
  for (const Flag& item : items()) {
    if (item.text.size() == 3 && item.text[0] == '0' && !values.empty()) {
      throw unfit("written without a thousands separator, since a comma starts the next value");
    }
    if (item.text.find(':') == std::string::npos) {
      values.push_back(item.integer(least, most));
    } else {
      expand_range(item, least, most, values);
    }
  }
  return values;
}

}  // namespace bench

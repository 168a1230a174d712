#include "config_file.h"

#include <algorithm>

#include "bench/base/text.h"

namespace bench {
namespace {

/// Text in quotes as it stands, a [list] as a comma list, or all up to a comment.
std::optional<std::string> config_value(const std::string& text) {
  if (text.starts_with('"') || text.starts_with('\'')) {
    const size_t end = text.find(text[0], 1);
    if (end == std::string::npos) return std::nullopt;
    const std::string rest = trim(text.substr(end + 1));
    return rest.empty() || rest[0] == '#' || rest[0] == ';' ? std::optional(text.substr(1, end - 1))
                                                            : std::nullopt;
  }
  std::string value = trim(text.substr(0, std::min({text.find(" #"), text.find("\t#"), text.find(" ;")})));
  if (value.starts_with('[') && value.ends_with(']')) {
    std::erase_if(
        value, [](char letter) { return std::string_view("[]\"' ").find(letter) != std::string_view::npos; });
  }
  return value;
}

}  // namespace

Error ConfigLine::refusal(const std::string& path, const std::string& problem) const {
  return Error("line {} in '{}' {}", number, path, problem);
}

std::vector<ConfigLine> parse_config(const std::string& text, const std::string& path) {
  std::vector<ConfigLine> lines;
  int number = 0;
  for (const std::string& raw_line : split(text, '\n')) {
    ++number;
    const std::string line = trim(replace_all(raw_line, "\xc2\xa0", " "));
    if (line.empty() || line.starts_with('#') || line.starts_with(';') || line.starts_with('[')) continue;
    const size_t equals = line.find('=');
    const size_t start = line.find_first_not_of('-');
    if (equals == std::string::npos || equals == start)
      throw ConfigLine{number}.refusal(path, "is not of the form 'name = value'");
    lines.push_back(
        {number, trim(line.substr(start, equals - start)), config_value(trim(line.substr(equals + 1)))});
  }
  return lines;
}

}  // namespace bench

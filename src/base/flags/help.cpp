#include <fmt/format.h>
#include <unistd.h>

#include "base/terminal.h"
#include "bench/base/flags.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"

namespace bench {

std::string Flags::help(const std::string& usage, bool all) const {
  const size_t columns = std::min<size_t>(80, terminal_columns(STDOUT_FILENO));
  const size_t indent = std::min<size_t>(24, columns / 3);
  const auto item = [&](const std::string& name, const std::string& meaning) {
    return wrapped_line(fmt::format("  {:<{}} {}", name, indent - 3, meaning), columns, indent) + "\n";
  };
  const bool whole = all || featured_.empty();
  std::vector<std::string> sections;
  std::map<std::string, std::string> items;
  for (const Entry& entry : entries_) {
    if (withdrawn_.contains(entry.flag.name) ||
        !(whole || entry.section == "Flags" || contains(featured_, entry.flag.name)))
      continue;
    const std::string section = whole ? entry.section : "Common flags";
    add_once(sections, section);
    items[section] += item("--" + trim(entry.flag.name + " " + entry.placeholder), entry.help);
  }

  const auto& [words, words_help] = words_help_;
  std::string text =
      wrapped_line(description_, columns, 0) + "\n\nUsage: " + trim(usage + " [FLAGS] " + words) + "\n";
  if (!words.empty()) text += item(words, words_help);
  for (const std::string& section : sections) text += "\n" + section + ":\n" + items[section];
  return text + (whole ? item("-h, --help", "Print the help") : item("--help-all", "List every flag")) +
         "\n" + wrapped(footer_, columns);
}

}  // namespace bench

#include <fmt/format.h>

#include <utility>

#include "bench/base/flags.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"

namespace bench {
namespace {

/// `words` after `start`, in lines that fit a terminal and go on at `indent`.
std::string wrapped(const std::string& start, const std::string& words, size_t indent) {
  constexpr size_t kColumns = 80;
  std::string text;
  std::string line = fmt::format("{:<{}}", start.empty() ? "" : start + " ", indent);
  for (const std::string& word : split(words, ' ')) {
    if (line.size() > indent && line.size() + word.size() > kColumns) {
      line.back() = '\n';
      text += std::exchange(line, std::string(indent, ' '));
    }
    line += word + " ";
  }
  line.back() = '\n';
  return text + line;
}

}  // namespace

std::string Flags::help(const std::string& usage) const {
  constexpr size_t kIndent = 24;
  const auto& [words, words_help] = words_help_;
  std::string text = wrapped("", description_, 0) + "\nUsage: " + trim(usage + " [FLAGS] " + words) + "\n";
  if (!words.empty()) text += wrapped("  " + words, words_help, kIndent);
  std::vector<std::string> sections;
  for (const Entry& entry : entries_) {
    if (!withdrawn_.contains(entry.flag.name)) add_once(sections, entry.section);
  }
  for (const std::string& section : sections) {
    text += "\n" + section + ":\n";
    for (const Entry& entry : entries_) {
      if (entry.section == section && !withdrawn_.contains(entry.flag.name))
        text += wrapped("  --" + trim(entry.flag.name + " " + entry.placeholder), entry.help, kIndent);
    }
  }
  return text + "\n" + wrapped("  -h, --help", "Print this help", kIndent) + "\n" + footer_;
}

}  // namespace bench

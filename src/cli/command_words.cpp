#include <wordexp.h>

#include <algorithm>
#include <filesystem>
#include <regex>

#include "base/files/secrets.h"
#include "base/process/process.h"
#include "bench/base/text.h"
#include "commands.h"

namespace bench::cli {

Arguments words_of(const std::string& command) {
  wordexp_t expansion{};
  if (wordexp(command.c_str(), &expansion, WRDE_NOCMD | WRDE_UNDEF) != 0) {
    throw Error(
        "'{}' is not one plain command; close its quotes, set its variables, and quote any of | "
        "& ; < > ( ) `",
        io::without_secrets(command));
  }
  Arguments words(expansion.we_wordv, expansion.we_wordv + expansion.we_wordc);
  wordfree(&expansion);
  const auto program =
      std::ranges::find_if_not(words, [assignment = std::regex(R"([A-Za-z_]\w*)")](const std::string& word) {
        const size_t equals = word.find('=');
        return equals != std::string::npos && std::regex_match(word.substr(0, equals), assignment);
      });
  if (program == words.end()) throw Error("a command is empty; see 'bench ab --help'");
  const bool own_path =
      std::any_of(words.begin(), program, [](const std::string& word) { return word.starts_with("PATH="); });
  if (*program == "bench" && !own_path && !can_run("bench"))
    *program = std::filesystem::read_symlink("/proc/self/exe");
  if (program != words.begin()) words.insert(words.begin(), "env");
  return words;
}

}  // namespace bench::cli

#include "secrets.h"

#include <re2/re2.h>

namespace bench::io {
namespace {

/// In bytes, so that a name which is not UTF-8 matches too.
std::string replaced(std::string text, const std::string& pattern, const char* rewrite) {
  RE2::GlobalReplace(&text, RE2(pattern, RE2::Latin1), rewrite);
  return text;
}

/// The pattern's first group is kept, and its second is hidden unless it is `harmless`.
std::string with_hidden(const std::string& text, const std::string& pattern, const char* harmless) {
  const RE2 whole("(?s)(.*?)" + pattern, RE2::Latin1);
  re2::StringPiece rest(text);
  std::string shown;
  for (std::string before, name, value; RE2::Consume(&rest, whole, &before, &name, &value);)
    shown += before + name + (RE2::FullMatch(value, harmless) ? value : "***");
  return shown.append(rest.data(), rest.size());
}

}  // namespace

std::string without_passwords(std::string_view text) {
  return replaced(std::string(text), R"(://([^\s/:]*:\S*|[^\s/]*)@)", "://***@");
}

std::string without_secrets(std::string_view command) {
  const std::string word = R"(((?:"(?:[^"\\]|\\.)*"|'[^']*'|\\.|[^\s'"\\])+))";
  const std::string secret = R"((?i:[\w.-]*(?:token|secret|passw(?:or)?d|pass|pwd?|key|credentials?|auth)))";
  constexpr const char* kSmallNumbers = R"(\d{1,3}(,\d{1,3})*|\*\*\*)";
  std::string text = without_passwords(command);
  // Before the program, a variable's name may be in any case.
  const RE2 assignment(R"((\s*[A-Za-z_]\w*=))" + word + "?", RE2::Latin1);
  re2::StringPiece rest(text);
  std::string leading;
  for (std::string name, value; RE2::Consume(&rest, assignment, &name, &value);)
    leading += name + (value.empty() || RE2::FullMatch(value, kSmallNumbers) ? value : "***");
  text = leading.append(rest.data(), rest.size());
  text = with_hidden(text, "(['\"]" + secret + R"(=)([^'"]+))", "");
  text = with_hidden(text, R"(((?:^|[^\w.-])[A-Z_][A-Z0-9_]*=))" + word, kSmallNumbers);
  text = with_hidden(text, R"(((?:^|\s)-)" + secret + R"(\s+))" + word, "-.*");
  text = with_hidden(text, R"(((?:^|[^\w.-]))" + secret + "=)" + word, "");
  text = with_hidden(text, R"(((?:^|[^\w.-]))" + secret + R"("?: *"?)([^\s'"]+))", "");
  text = replaced(text, R"((://[^\s?'"]*\?)[^\s'"]+)", R"(\1***)");
  text = replaced(text, R"(((?i:bearer|authorization: *\w+) +)[^\s'"]+)", R"(\1***)");
  return replaced(text, R"(\b(hf_|gh[oprsu]_|github_pat_|glpat-|sk-)[\w-]{16,})", "***");
}

std::string without_folders(std::string_view text) {
  const std::string quoted = replaced(std::string(text), R"((^|[\s(])'[^']*/([^'/]+)/*')", R"(\1'\2')");
  return replaced(quoted, R"((^|[\s(="'])~?/(?:[^\s/]+/)+)", R"(\1)");
}

}  // namespace bench::io

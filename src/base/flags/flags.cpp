#include "bench/base/flags.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <set>
#include <utility>

#include "base/activity.h"
#include "base/files/limits.h"
#include "bench/base/files.h"
#include "bench/base/text.h"
#include "config_file.h"

namespace bench {
namespace {

std::string folded(const std::string& name) { return replace_all(lower(name), "_", "-"); }

std::string switch_text(const Flag& flag) {
  return flag.choice({{"true", {"yes", "on", "1"}}, {"false", {"no", "off", "0"}}});
}

}  // namespace

Flags::Flags(const std::string& usage, std::string description, std::string footer)
    : app_(std::make_unique<CLI::App>("", usage)),
      description_(std::move(description)),
      footer_(std::move(footer)) {
  app_->set_help_flag("-h,--help");
  app_->set_help_all_flag("--help-all");
}

Flags::~Flags() = default;

bool Flags::section(const std::string& heading) {
  section_ = heading;
  return true;
}

const Flag& Flags::add(const std::string& name, const std::string& placeholder, const std::string& fallback,
                       const std::string& help, const std::vector<std::string>& words) {
  const std::string shown = fallback.empty() ? help : fmt::format("{} [{}]", help, fallback);
  Flag& flag =
      entries_.emplace_back(Entry{{name, fallback}, section_, placeholder, shown, join(words, " ")}).flag;
  const auto set = [&flag](const std::string& text) { flag = {flag.name, text, false, true}; };
  app_->add_option_function<std::string>("--" + name, set)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  return flag;
}

const Flag& Flags::add_repeatable(const std::string& name, const std::string& placeholder,
                                  const std::string& help) {
  Flag& flag = entries_.emplace_back(Entry{{name, ""}, section_, placeholder, help}).flag;
  // Joined at commas, CLI11 would drop a list's empty items.
  const auto set = [&flag](const std::string& lines) {
    flag = {flag.name, replace_all(lines, "\n", ","), false, true};
  };
  app_->add_option_function<std::string>("--" + name, set)->join('\n');
  return flag;
}

const Flag& Flags::add_switch(const std::string& name, const std::string& help) {
  Flag& flag = entries_.emplace_back(Entry{{name, "false", true}, section_, "", help}).flag;
  app_->add_flag_callback("--" + name, [&flag] { flag = {flag.name, "true", true, true}; });
  return flag;
}

const Arguments& Flags::add_words(const std::string& placeholder, const std::string& help) {
  app_->add_option(placeholder, words_);
  words_help_ = {placeholder, help};
  return words_;
}

void Flags::withdraw(const Flag& flag, const std::string& reason) { withdrawn_[flag.name] = reason; }

Flag& Flags::find(const std::string& name, const std::string& where) {
  std::vector<std::string> names = {"help", "help-all"};
  for (Entry& entry : entries_) {
    if (folded(entry.flag.name) == folded(name)) return entry.flag;
    if (!withdrawn_.contains(entry.flag.name)) names.push_back(entry.flag.name);
  }
  throw Error("unknown flag '--{}'{}{} See '{} --help{}'", name, where, suggestion(name, names, "--"),
              app_->get_name(), featured_.empty() ? "" : "-all");
}

Arguments Flags::spelled_as_declared(const Arguments& arguments) {
  Arguments result;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (*word == "--") {
      result.insert(result.end(), word, arguments.end());
      break;
    }
    if (!word->starts_with("--")) {
      result.push_back(*word);
      continue;
    }
    if (const std::string name = folded(*word); name == "--help" || name == "--help-all") {
      result.push_back(name);
      continue;
    }
    const size_t equals = word->find('=');
    const Flag& flag = find(word->substr(2, equals - 2), "");
    if (withdrawn_.contains(flag.name)) throw Error("--{} {}; drop it", flag.name, withdrawn_[flag.name]);
    if (equals != std::string::npos) {
      const Flag value{flag.name, word->substr(equals + 1)};
      if (!flag.is_switch) {
        result.insert(result.end(), {"--" + flag.name, value.text});
      } else if (switch_text(value) == "true") {
        result.push_back("--" + flag.name);
      }
      continue;
    }
    if (!flag.is_switch && (word + 1 == arguments.end() || word[1].starts_with("--"))) {
      throw Error("--{} needs a value; see '{} --help'", flag.name, app_->get_name());
    }
    result.push_back("--" + flag.name);
  }
  return result;
}

void Flags::read_config(const std::string& path) {
  std::set<const Flag*> seen;
  for (const ConfigLine& line : parse_config(io::read_text(path, io::kMaxConfigBytes), path)) {
    Flag& flag = find(line.name, fmt::format(" in '{}'", path));
    if (flag.name == "config")
      throw line.refusal(path, "names another config file; put its lines in this one");
    if (!seen.insert(&flag).second)
      throw line.refusal(path, fmt::format("sets '{}' again; keep one of the lines", flag.name));
    if (flag.given || withdrawn_.contains(flag.name)) continue;  // one file may serve several commands
    if (!line.value) throw line.refusal(path, "has a quote that is not closed, or text after it");
    flag.text = *line.value;
    flag.given = true;
    if (flag.is_switch) flag.text = switch_text(flag);
  }
}

bool Flags::parse(const Arguments& arguments, std::ostream& out) {
  if (arguments == Arguments{kListFlags}) {
    for (const Entry& entry : entries_) {
      if (!withdrawn_.contains(entry.flag.name))
        out << fmt::format("{}\t{}\t{}\t{}\n", entry.flag.name, entry.placeholder, entry.help, entry.words);
    }
    return false;
  }
  Arguments reversed = spelled_as_declared(arguments);
  std::ranges::reverse(reversed);
  try {
    app_->parse(reversed);
  } catch (const CLI::CallForHelp&) {
    out << help(app_->get_name(), /*all=*/false);
    return false;
  } catch (const CLI::CallForAllHelp&) {
    out << help(app_->get_name(), /*all=*/true);
    return false;
  } catch (const CLI::ExtrasError&) {
    throw Error("did not expect '{}'; a list takes commas and no spaces, and '{} --help' shows the flags",
                join(app_->remaining(), " "), app_->get_name());
  } catch (const CLI::ParseError& error) {
    throw Error("{}; see '{} --help'", trim(error.what()), app_->get_name());
  }
  for (const Entry& entry : entries_) {
    if (entry.flag.name == "config" && entry.flag.given) read_config(entry.flag.path());
  }
  for (const Entry& entry : entries_) {
    if (entry.flag.name == "quiet" && entry.flag.on()) activity_listener = nullptr;
  }
  return true;
}

}  // namespace bench

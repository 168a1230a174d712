#include "flags.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <set>

#include "bench/core/text.h"
#include "bench/io/files.h"
#include "bench/io/limits.h"

namespace bench::cli {
namespace {

std::string folded(const std::string& name) { return replace_all(lower(name), "_", "-"); }

std::string switch_text(const Flag& flag) {
  return flag.choice({{"true", {"yes", "on", "1"}}, {"false", {"no", "off", "0"}}});
}

/// Text in quotes as it stands, a [list] as a comma list, or all up to a comment. CLI11's own reader splits
/// values at spaces and differs between its versions, and a config file must mean the same to every build.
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

Flags::Flags(const std::string& usage, const std::string& description, std::string footer)
    : app_(std::make_unique<CLI::App>(description, usage)), footer_(std::move(footer)) {
  app_->get_formatter()->column_width(30);
  app_->set_help_flag("-h,--help", "Print this help");
}

Flags::~Flags() = default;

const Flag& Flags::add(const std::string& name, const std::string& placeholder, const std::string& fallback,
                       const std::string& help) {
  Flag& flag = flags_.emplace_back(Flag{name, fallback});
  const auto set = [&flag](const std::string& text) { flag = {flag.name, text, false, true}; };
  app_->add_option_function<std::string>("--" + name, set,
                                         fallback.empty() ? help : fmt::format("{} [{}]", help, fallback))
      ->type_name(placeholder)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  return flag;
}

const Flag& Flags::add_switch(const std::string& name, const std::string& help) {
  Flag& flag = flags_.emplace_back(Flag{name, "false", true});
  app_->add_flag_callback("--" + name, [&flag] { flag = {flag.name, "true", true, true}; }, help);
  return flag;
}

const Arguments& Flags::add_words(const std::string& placeholder, const std::string& help) {
  app_->add_option(placeholder, words_, help)->type_name("");
  return words_;
}

void Flags::withdraw(const Flag& flag, const std::string& reason) {
  app_->get_option("--" + flag.name)->group("");
  withdrawn_[flag.name] = reason;
}

Flag& Flags::find(const std::string& name, const std::string& where) {
  std::vector<std::string> names;
  for (Flag& flag : flags_) {
    if (folded(flag.name) == folded(name)) return flag;
    names.push_back(flag.name);
  }
  const auto longer =
      std::ranges::find_if(names, [&](const std::string& known) { return known.starts_with(name); });
  throw Error(fmt::format("unknown flag '--{}'{}; did you mean '--{}'? See '{} --help'", name, where,
                          longer != names.end() ? *longer : nearest(name, names), app_->get_name()));
}

Arguments Flags::spelled_as_declared(const Arguments& arguments) {
  Arguments result;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (*word == "--") {
      result.insert(result.end(), word, arguments.end());
      break;
    }
    if (!word->starts_with("--") || *word == "--help") {
      result.push_back(*word);
      continue;
    }
    const size_t equals = word->find('=');
    const Flag& flag = find(word->substr(2, equals - 2), "");
    if (withdrawn_.contains(flag.name))
      throw Error(fmt::format("--{} {}; drop it", flag.name, withdrawn_[flag.name]));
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
      throw Error(fmt::format("--{} needs a value; see '{} --help'", flag.name, app_->get_name()));
    }
    result.push_back("--" + flag.name);
  }
  return result;
}

void Flags::read_config(const std::string& path) {
  const std::string text = io::read_text(path, io::kMaxConfigBytes);
  const std::string where = fmt::format(" in '{}'", path);
  std::set<const Flag*> seen;
  int number = 0;
  for (const std::string& raw_line : split(text, '\n')) {
    ++number;
    const std::string line = trim(replace_all(raw_line, "\xc2\xa0", " "));
    if (line.empty() || line.starts_with('#') || line.starts_with(';') || line.starts_with('[')) continue;
    const auto refuse = [&](const std::string& problem) {
      return Error(fmt::format("line {}{} {}", number, where, problem));
    };
    const size_t equals = line.find('=');
    const size_t start = line.find_first_not_of('-');
    if (equals == std::string::npos || equals == start) throw refuse("is not of the form 'name = value'");

    Flag& flag = find(trim(line.substr(start, equals - start)), where);
    if (flag.name == "config") throw refuse("names another config file; put its lines in this one");
    if (!seen.insert(&flag).second)
      throw refuse(fmt::format("sets '{}' again; keep one of the lines", flag.name));
    if (flag.given || withdrawn_.contains(flag.name)) continue;  // one file may serve several commands
    const auto value = config_value(trim(line.substr(equals + 1)));
    if (!value) throw refuse("has a quote that is not closed, or text after it");
    flag.text = *value;
    flag.given = true;
    if (flag.is_switch) flag.text = switch_text(flag);
  }
}

bool Flags::parse(const Arguments& arguments, std::ostream& out) {
  if (arguments == Arguments{kListFlags}) {
    for (const Flag& flag : flags_) {
      const CLI::Option& option = *app_->get_option("--" + flag.name);
      if (!withdrawn_.contains(flag.name))
        out << fmt::format("{}\t{}\t{}\n", flag.name, flag.is_switch ? "" : option.get_type_name(),
                           option.get_description());
    }
    return false;
  }
  Arguments reversed = spelled_as_declared(arguments);
  std::ranges::reverse(reversed);
  try {
    app_->parse(reversed);
  } catch (const CLI::CallForHelp&) {
    out << trim(app_->help()) << "\n\n" << footer_;
    return false;
  } catch (const CLI::ExtrasError&) {
    throw Error(
        fmt::format("did not expect '{}'; a list takes commas and no spaces, and '{} --help' shows the flags",
                    join(app_->remaining(), " "), app_->get_name()));
  } catch (const CLI::ParseError& error) {
    throw Error(fmt::format("{}; see '{} --help'", trim(error.what()), app_->get_name()));
  }
  for (const Flag& flag : flags_) {
    if (flag.name == "config" && flag.given) read_config(flag.path());
  }
  return true;
}

}  // namespace bench::cli

// The scripts are made from what each command says of its own flags, so they cannot fall behind.
#include <fmt/format.h>

#include <map>
#include <sstream>

#include "bench/base/flags.h"
#include "bench/base/text.h"
#include "commands.h"

namespace bench::cli {
namespace {

struct Listed {
  std::string name, placeholder, help;
  std::string words;  // that it takes; none for numbers, text and paths
};

std::vector<Listed> flags_of(const Command& command, Context& context) {
  std::ostringstream text;
  Context listing{context.executor, text, context.err};
  command.run({kListFlags}, listing);
  std::vector<Listed> flags;
  for (const std::string& line : split(text.str(), '\n')) {
    if (const auto parts = split(line, '\t'); parts.size() == 4)
      flags.push_back({parts[0], parts[1], parts[2], parts[3]});
  }
  flags.push_back({"help", "", "Print the help"});
  flags.push_back({"help-all", "", "List every flag"});
  return flags;
}

/// The first word after a command, where it is not a file.
std::string words_after(const std::string& command) {
  return command == "data" ? "fetch check" : command == "completion" ? "bash zsh" : "";
}

std::string bash_script(Context& context) {
  std::vector<std::string> names;
  std::string by_command;
  std::map<std::string, std::vector<std::string>> by_words;  // the places where those are wanted
  for (const Command& command : commands()) {
    names.emplace_back(command.name);
    std::string flags = words_after(command.name);
    for (const Listed& flag : flags_of(command, context)) {
      flags += " --" + flag.name;
      if (!flag.placeholder.empty())
        by_words[flag.words].push_back(fmt::format("{}--{}", command.name, flag.name));
    }
    by_command += fmt::format("    {}) words='{}' ;;\n", command.name, trim(flags));
  }
  std::string values;
  for (const auto& [words, places] : by_words)
    values += fmt::format("    {}) words='{}' ;;\n", join(places, " | "), words);
  return fmt::format(R"(# shellcheck shell=bash
_bench() {{
  local now=${{COMP_WORDS[COMP_CWORD]}} command=${{COMP_WORDS[1]}} words='' head=''
  [[ $command != -* && $COMP_CWORD -gt 1 ]] || command=train
  case $command in
{}  esac
  [[ $COMP_CWORD -gt 1 ]] || words="{} --version $words"
  [[ $now == -* || $COMP_CWORD -eq 1 || $words != -* ]] || words=''
  case $command${{COMP_WORDS[COMP_CWORD - 1]}} in
{}  esac
  [[ $now != *,* ]] || head=${{now%,*}},
  mapfile -t COMPREPLY < <(compgen -P "$head" -W "$words" -- "${{now##*,}}")
}}
complete -o default -F _bench bench
)",
                     by_command, join(names, " "), values);
}

std::string zsh_script(Context& context) {
  const auto quoted = [](std::string text) {
    for (const char* special : {"[", "]", ":"})
      text = replace_all(text, special, std::string("\\") + special);
    return replace_all(text, "'", R"('\'')");
  };
  std::string names;
  std::string by_command;
  for (const Command& command : commands()) {
    names += fmt::format("    '{}:{}'\n", command.name, quoted(command.summary));
    by_command += fmt::format("    {}) _arguments", command.name);
    for (const Listed& flag : flags_of(command, context)) {
      const std::string action = !flag.words.empty() ? "{_sequence compadd - " + flag.words + " || _files}"
                                 : flag.placeholder == "FILE" || flag.placeholder == "DIR" ? "_files"
                                                                                           : " ";
      by_command += fmt::format(" \\\n      '--{}[{}]{}'", flag.name, quoted(flag.help),
                                flag.placeholder.empty() ? "" : ":" + flag.placeholder + ":" + action);
    }
    const std::string words = words_after(command.name);
    by_command +=
        fmt::format(" \\\n      '*:argument:{}' ;;\n", words.empty() ? "_files" : "(" + words + ")");
  }
  return fmt::format(R"(#compdef bench
_bench() {{
  local command=train
  local -a names=(
{}  )
  if [[ $words[2] != -* ]]; then
    if (( CURRENT == 2 )); then
      _describe command names
      return
    fi
    command=$words[2]
    shift words
    (( CURRENT-- ))
  fi
  case $command in
{}  esac
}}
if [[ $funcstack[1] == _bench ]]; then _bench "$@"; else compdef _bench bench; fi
)",
                     names, by_command);
}

}  // namespace

Exit completion_command(const Arguments& arguments, Context& context) {
  Flags flags("bench completion", "Prints the completion script for a shell.",
              "Examples:\n  source <(bench completion bash)\n  bench completion zsh > ~/.zfunc/_bench\n");
  const Arguments& shell = flags.add_words("SHELL", "bash or zsh");
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  if (shell != Arguments{"bash"} && shell != Arguments{"zsh"})
    throw Error("say 'bench completion bash' or 'bench completion zsh'");
  context.out << (shell[0] == "bash" ? bash_script(context) : zsh_script(context));
  return Exit::ok;
}

}  // namespace bench::cli

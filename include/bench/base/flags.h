#pragma once

#include <deque>
#include <map>
#include <memory>
#include <ostream>

#include "bench/base/flag.h"

namespace CLI {
class App;
}

namespace bench {

/// As a command's only argument, makes it print "NAME PLACEHOLDER HELP WORDS" for each flag, with tabs
/// between.
inline constexpr const char* kListFlags = "--internal-list-flags";

/// A command's flags. CLI11 is slow to compile, so this is the one file that uses it.
class Flags {
 public:
  Flags(const std::string& usage, std::string description, std::string footer);
  ~Flags();

  /// The heading under which the help lists the flags that follow. It returns true, to stand among members.
  bool section(const std::string& heading);

  // What these return is filled in by parse(). `words` are the values that a shell offers to complete.
  const Flag& add(const std::string& name, const std::string& placeholder, const std::string& fallback,
                  const std::string& help, const std::vector<std::string>& words = {});
  /// Each time that it is given adds to its list, where another flag's last value would count.
  const Flag& add_repeatable(const std::string& name, const std::string& placeholder,
                             const std::string& help);
  const Flag& add_switch(const std::string& name, const std::string& help);
  const Flag& add_verbose() { return add_switch("verbose", "Show every figure, and the method"); }
  const Arguments& add_words(const std::string& placeholder, const std::string& help);
  /// Takes a flag out of the help, and refuses it with `reason` on the command line.
  void withdraw(const Flag& flag, const std::string& reason);

  /// --help then lists only the flags of the first section and these, and --help-all the rest too.
  void feature(const std::vector<std::string>& names) { featured_ = names; }

  /// False if it printed the help. A flag named "config" is a file of defaults for the others, and "quiet"
  /// hides what the program is busy with.
  bool parse(const Arguments& arguments, std::ostream& out);

 private:
  struct Entry {
    Flag flag;
    std::string section, placeholder, help, words;
  };

  /// CLI11's is wider than a terminal, and differs between its versions.
  std::string help(const std::string& usage, bool all) const;
  /// Takes _ and - as the same letter.
  Flag& find(const std::string& name, const std::string& where);
  Arguments spelled_as_declared(const Arguments& arguments);
  void read_config(const std::string& path);

  std::unique_ptr<CLI::App> app_;
  std::string description_, footer_;
  std::string section_ = "Flags";
  std::deque<Entry> entries_;
  std::pair<std::string, std::string> words_help_;
  std::map<std::string, std::string> withdrawn_;
  std::vector<std::string> featured_;
  Arguments words_;
};

}  // namespace bench

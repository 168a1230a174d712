#include <fmt/format.h>

#include <array>
#include <ostream>

#include "bench/core/text.h"
#include "bench/core/version.h"
#include "commands.h"

namespace bench::cli {
namespace {

struct Command {
  const char* name;
  const char* summary;
  Exit (*run)(const Arguments&, Context&);
};

constexpr std::array kCommands = {
    Command{"train", "time a train/test loop (the default)", train_command},
    Command{"profile", "show where a step's time goes, layer by layer", profile_command},
    Command{"suite", "run a fixed set of cases, for one score", suite_command},
    Command{"compare", "give verdicts on saved results", compare_command},
    Command{"ab", "run two command lines in turn, then give verdicts", ab_command},
    Command{"export", "print a saved result in another format", export_command},
    Command{"verify", "check that this machine computes the right numbers", verify_command},
    Command{"devices", "list CPUs and GPUs, and measure their ceilings", devices_command},
    Command{"data", "fetch or check data sets ahead of time", data_command},
};

Exit dispatch(const Arguments& arguments, Context& context) {
  if (!arguments.empty() && arguments[0] == "--version") {
    context.out << fmt::format("bench {} {}\n", this_tool().version, this_tool().commit);
    return Exit::ok;
  }
  if (arguments.empty() || arguments[0].starts_with('-')) return train_command(arguments, context);
  if (arguments[0] == "help")
    return dispatch(arguments.size() > 1 ? Arguments{arguments[1], "--help"} : Arguments{"--help"}, context);
  std::vector<std::string> names;
  for (const Command& command : kCommands) {
    if (lower(arguments[0]) == command.name)
      return command.run({arguments.begin() + 1, arguments.end()}, context);
    names.emplace_back(command.name);
  }
  throw Error(fmt::format("unknown command '{}'; did you mean '{}'? See 'bench --help'", arguments[0],
                          nearest(arguments[0], names)));
}

}  // namespace

std::string command_list() {
  std::string text = "Commands (each has its own --help):\n";
  for (const Command& command : kCommands) text += fmt::format("  {:<9} {}\n", command.name, command.summary);
  return text;
}

int main(const Arguments& arguments, Context& context) {
  try {
    const Exit status = dispatch(arguments, context);
    if (!context.out.flush())
      throw Error("could not write all of the output; check where it is sent", Exit::failed);
    return static_cast<int>(status);
  } catch (const std::exception& error) {
    context.err << "bench: " << printable(error.what()) << "\n";
    const auto* known = dynamic_cast<const Error*>(&error);
    return static_cast<int>(known != nullptr ? known->status() : Exit::failed);
  }
}

}  // namespace bench::cli

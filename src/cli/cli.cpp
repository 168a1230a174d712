#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ostream>

#include "backends/cuda/cuda.h"
#include "backends/versions.h"
#include "base/files/secrets.h"
#include "base/host/resources.h"
#include "bench/base/text.h"
#include "commands.h"
#include "data/readers/download.h"
#include "results/version.h"
#include "workloads/casadi/casadi.h"

namespace bench::cli {
namespace {

constexpr std::array kCommands = {
    Command{"suite", "run a fixed set of cases, for one score", suite_command, 1},
    Command{"compare", "give verdicts on saved results, and rank machines", compare_command, 1},
    Command{"ab", "run two command lines in turn, then give verdicts", ab_command, 1},
    Command{"export", "print a saved result in another format", export_command, 1},
    Command{"report", "make one page of charts from saved results", report_command, 1},
    Command{"health", "check under load that this machine is sound", health_command, 3},
    Command{"verify", "check that this machine computes the right numbers", verify_command, 3},
    Command{"devices", "list CPUs and GPUs, and measure their ceilings", devices_command, 3},
    Command{"data", "fetch or check data sets ahead of time", data_command, 3},
    Command{"completion", "print the completion script for bash or zsh", completion_command, 3},
};

std::string version_text() {
  std::string text = fmt::format("bench {} {} ({}, {})\n", this_tool().version, this_tool().commit,
                                 build_type(), compiler());
  for (const auto& libraries : {device_libraries(), function::libraries(), io::libraries()}) {
    for (const auto& [name, version] : libraries)
      text += fmt::format("{:<9} {}\n", name, version.value_or("not in this build"));
  }
  return text;
}

Exit dispatch(const Arguments& arguments, Context& context) {
  if (!arguments.empty() && arguments[0] == "--version") {
    context.out << version_text();
    return Exit::ok;
  }
  if (arguments.empty() || arguments[0].starts_with('-')) return commands()[0].run(arguments, context);
  if (arguments[0] == "help")
    return dispatch(arguments.size() > 1 ? Arguments{arguments[1], "--help"} : Arguments{"--help"}, context);
  std::vector<std::string> names;
  for (const Command& command : commands()) {
    if (lower(arguments[0]) == command.name)
      return command.run({arguments.begin() + 1, arguments.end()}, context);
    names.emplace_back(command.name);
  }
  throw Error("unknown command '{}'{} See 'bench --help'", arguments[0], suggestion(arguments[0], names));
}

}  // namespace

const std::vector<Command>& commands() {
  static const std::vector<Command> all = [] {
    std::vector<Command> list(kCommands.begin(), kCommands.end());
    for (const Workload& workload : workloads()) list.push_back(workload.command);
    std::ranges::stable_sort(list, {}, &Command::help_order);
    return list;
  }();
  return all;
}

int main(const Arguments& arguments, Context& context) {
  context.command_list = "Commands (each has its own --help):\n";
  for (const Command& command : commands())
    context.command_list += fmt::format("  {:<10} {}\n", command.name, command.summary);
  try {
    const Exit status = dispatch(arguments, context);
    if (!context.out.flush())
      throw Error("could not write all of the output; check where it is sent", Exit::failed);
    return static_cast<int>(status);
  } catch (const std::exception& error) {
    const bool full = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    const auto remedy = full ? io::address_space_remedy() : std::nullopt;
    context.err << "bench: "
                << (remedy ? "ran out of address space; " + *remedy
                    : full ? "ran out of memory; free some, or use smaller files"
                           : printable(io::without_passwords(error.what())))
                << "\n";
    const auto* known = dynamic_cast<const Error*>(&error);
    return static_cast<int>(known != nullptr ? known->status() : Exit::failed);
  }
}

}  // namespace bench::cli

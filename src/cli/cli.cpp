#include <fmt/format.h>

#include <array>
#include <ostream>

#include "bench/core/text.h"
#include "bench/core/version.h"
#include "bench/device/cuda.h"
#include "bench/function/casadi.h"
#include "bench/io/download.h"
#include "bench/io/resources.h"
#include "commands.h"

namespace bench::cli {
namespace {

constexpr std::array kCommands = {
    Command{"train", "time a train/test loop (the default)", train_command},
    Command{"infer", "time the forward pass: throughput and latency", infer_command},
    Command{"profile", "show where a step's time goes, layer by layer", profile_command},
    Command{"suite", "run a fixed set of cases, for one score", suite_command},
    Command{"compare", "give verdicts on saved results", compare_command},
    Command{"ab", "run two command lines in turn, then give verdicts", ab_command},
    Command{"export", "print a saved result in another format", export_command},
    Command{"report", "make one page of charts from saved results", report_command},
    Command{"function", "time a CasADi function in batches, by several methods", function_command},
    Command{"verify", "check that this machine computes the right numbers", verify_command},
    Command{"devices", "list CPUs and GPUs, and measure their ceilings", devices_command},
    Command{"data", "fetch or check data sets ahead of time", data_command},
    Command{"completion", "print the completion script for bash or zsh", completion_command},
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
  if (arguments.empty() || arguments[0].starts_with('-')) return train_command(arguments, context);
  if (arguments[0] == "help")
    return dispatch(arguments.size() > 1 ? Arguments{arguments[1], "--help"} : Arguments{"--help"}, context);
  std::vector<std::string> names;
  for (const Command& command : kCommands) {
    if (lower(arguments[0]) == command.name)
      return command.run({arguments.begin() + 1, arguments.end()}, context);
    names.emplace_back(command.name);
  }
  throw Error(fmt::format("unknown command '{}'{} See 'bench --help'", arguments[0],
                          suggestion(arguments[0], names)));
}

}  // namespace

std::span<const Command> commands() { return kCommands; }

std::string command_list() {
  std::string text = "Commands (each has its own --help):\n";
  for (const Command& command : kCommands)
    text += fmt::format("  {:<10} {}\n", command.name, command.summary);
  return text;
}

int main(const Arguments& arguments, Context& context) {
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
                           : printable(error.what()))
                << "\n";
    const auto* known = dynamic_cast<const Error*>(&error);
    return static_cast<int>(known != nullptr ? known->status() : Exit::failed);
  }
}

}  // namespace bench::cli

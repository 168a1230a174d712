#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ostream>

#include "backends/cuda/cuda.h"
#include "backends/versions.h"
#include "base/files/secrets.h"
#include "base/host/resources.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "commands.h"
#include "data/readers/download.h"
#include "results/version.h"
#include "screen.h"
#include "workloads/casadi/casadi.h"

namespace bench::cli {
namespace {

constexpr std::array kCommands = {
    Command{"accept", "check and score a machine", accept_command, -1},
    Command{"suite", "score a device", suite_command, 3},
    Command{"plan", "say what fits, and its cost", plan_command, 0},
    Command{"compare", "rank saved results", compare_command, 1},
    Command{"ab", "race two command lines", ab_command, 1},
    Command{"export", "convert a saved result", export_command, 1},
    Command{"report", "put results on one page", report_command, 1},
    Command{"health", "check a machine under load", health_command, 3},
    Command{"verify", "check a device's arithmetic", verify_command, 3},
    Command{"devices", "list devices and peaks", devices_command, 3},
    Command{"data", "fetch or check data sets", data_command, 3},
    Command{"completion", "print a shell's completions", completion_command, 3},
};

/// In two columns, where they fit.
std::string command_list(size_t columns) {
  constexpr size_t kHalf = 40;
  const auto items = mapped(
      commands(), [](const Command& one) { return fmt::format("  {:<10} {}", one.name, one.summary); });
  const bool fit = columns >= 2 * kHalf &&
                   std::ranges::all_of(items, [](const std::string& item) { return item.size() <= kHalf; });
  const size_t rows = fit ? (items.size() + 1) / 2 : items.size();
  std::string text = "Commands (each has its own --help):\n";
  for (size_t row = 0; row < rows; ++row)
    text += (row + rows < items.size() ? fitted(items[row], kHalf) + items[row + rows] : items[row]) + "\n";
  return text;
}

/// It fits 24 rows of 80 columns.
std::string overview(size_t columns) {
  return "Usage: bench [COMMAND] [FLAGS]\nTrains real networks on real data, and says how fast.\n\n" +
         command_list(columns) +
         "\nExamples:\n"
         "  bench accept --label 'rack 1' --price '$2.50' -o report.html\n"
         "  bench --model resnet --data fashion --device cuda\n"
         "  bench --model gpt2 --engine eager,tuned --time 5 --repeat 5\n"
         "\nCommon flags (--help-all explains every one):\n"
         "  --model NAME|FILE  --data NAME|PATH  --device cuda|cpu  --engine eager|tuned\n"
         "  --precision NAME  --batch_size N  --time S  --repeat N  --json FILE  --verbose\n";
}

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
    context.out << wrapped(version_text(), context.columns);
    return Exit::ok;
  }
  if (arguments == Arguments{"--help"} || arguments == Arguments{"-h"}) {
    context.out << wrapped(overview(context.columns), context.columns);
    return Exit::ok;
  }
  if (arguments == Arguments{"--help-all"})
    context.out << wrapped(command_list(context.columns), context.columns) << "\n";
  if (arguments.empty() || arguments[0].starts_with('-'))
    return workload_of(Spec())->command.run(arguments, context);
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

int main(const Arguments& arguments, Context& outer) {
  Screen screen(outer);
  Context& context = screen.context();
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

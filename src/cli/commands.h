#pragma once

#include <span>

#include "bench/cli/cli.h"
#include "bench/core/error.h"

namespace bench::cli {

Exit train_command(const Arguments& arguments, Context& context);
Exit infer_command(const Arguments& arguments, Context& context);
Exit function_command(const Arguments& arguments, Context& context);
Exit report_command(const Arguments& arguments, Context& context);
Exit completion_command(const Arguments& arguments, Context& context);
Exit profile_command(const Arguments& arguments, Context& context);
Exit suite_command(const Arguments& arguments, Context& context);
Exit compare_command(const Arguments& arguments, Context& context);
Exit ab_command(const Arguments& arguments, Context& context);
Exit export_command(const Arguments& arguments, Context& context);
Exit verify_command(const Arguments& arguments, Context& context);
Exit devices_command(const Arguments& arguments, Context& context);
Exit data_command(const Arguments& arguments, Context& context);

struct Command {
  const char* name;
  const char* summary;
  Exit (*run)(const Arguments&, Context&);
};
std::span<const Command> commands();

/// The commands and their one-line summaries, for --help.
std::string command_list();

}  // namespace bench::cli

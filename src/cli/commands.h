#pragma once

#include "bench/cli/cli.h"
#include "bench/core/error.h"

namespace bench::cli {

Exit train_command(const Arguments& arguments, Context& context);
Exit profile_command(const Arguments& arguments, Context& context);
Exit suite_command(const Arguments& arguments, Context& context);
Exit compare_command(const Arguments& arguments, Context& context);
Exit ab_command(const Arguments& arguments, Context& context);
Exit export_command(const Arguments& arguments, Context& context);
Exit verify_command(const Arguments& arguments, Context& context);
Exit devices_command(const Arguments& arguments, Context& context);
Exit data_command(const Arguments& arguments, Context& context);

/// The commands and their one-line summaries, for --help.
std::string command_list();

}  // namespace bench::cli

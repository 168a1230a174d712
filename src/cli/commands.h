#pragma once

#include "bench/workloads/workload.h"
#include "cli.h"

namespace bench::cli {

Exit accept_command(const Arguments& arguments, Context& context);
Exit plan_command(const Arguments& arguments, Context& context);
Exit report_command(const Arguments& arguments, Context& context);
Exit completion_command(const Arguments& arguments, Context& context);

Exit suite_command(const Arguments& arguments, Context& context);
Exit compare_command(const Arguments& arguments, Context& context);
Exit ab_command(const Arguments& arguments, Context& context);
Exit export_command(const Arguments& arguments, Context& context);
Exit verify_command(const Arguments& arguments, Context& context);
Exit health_command(const Arguments& arguments, Context& context);
Exit devices_command(const Arguments& arguments, Context& context);
Exit data_command(const Arguments& arguments, Context& context);

/// With --output for each -o.
Arguments with_long_output(Arguments arguments);

/// These and the workloads', as the help lists them.
const std::vector<Command>& commands();

/// One of ab's commands. Quotes, ~, $VARIABLES and leading NAME=value work as in a shell, but no shell runs.
Arguments words_of(const std::string& command);

}  // namespace bench::cli

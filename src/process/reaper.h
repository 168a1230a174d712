#pragma once

#include <csignal>

namespace bench {

/// Tells a reaper to kill all below it. It passes SIGTERM on to its command.
constexpr int kKillAll = SIGUSR1;

/// Forks, and returns in the child, which is to become a command. This process stays as its reaper: it adopts
/// the command's orphans, and kills them all when the command ends or its own parent dies. It then ends as
/// the command did. A process group would do that only by taking the command out of reach of the terminal's
/// Ctrl-Z. All signals must be blocked. False if it could not fork.
bool fork_under_reaper();

}  // namespace bench

#pragma once

#include "base/process/process.h"
#include "bench/base/clock.h"
#include "fake.h"

namespace bench::cli {

class Program : public Cli {
 protected:
  /// Runs a shell script in the scratch folder, where `$B` is bench with the flags of a small, endless run.
  /// A script that hangs fails its test, and the next test still runs.
  int shell(const std::string& script) {
    constexpr double kLimitSeconds = 180;
    out.clear();
    const std::string start =
        "cd \"$0\"; unset COLUMNS; ln -sf \"$BENCH_PROGRAM\" bench; B='./bench --model lenet --data "
        "synthetic --device cpu "
        "--limit 256 --epochs 1000000';"
        "await() { for _ in $(seq 1200); do grep -qs \"$1\" \"$2\" && return; sleep 0.05; done; };";
    Child bash({"bash", "-c", start + script, scratch.path()}, Listen::output);
    const double deadline_s = steady_s() + kLimitSeconds;
    while (bash.first.receive([&](const std::string& line) { out += line + "\n"; })) {
      if (steady_s() > deadline_s) {
        ADD_FAILURE() << "this did not end: " << script << "\nStill running:\n" << kill_all();
        return -1;
      }
      await({&bash.first});
    }
    return bash.wait().status;
  }

 private:
  /// Kills the processes that work in the scratch folder, and lists them with their states.
  std::string kill_all() const {
    std::string listed;
    run_process({"bash", "-c",
                 "for p in /proc/[0-9]*; do [ $p/cwd -ef \"$0\" ] && cut -d' ' -f1-4 $p/stat && "
                 "all=\"$all ${p##*/}\"; done; kill -KILL $all",
                 scratch.path()},
                [&](const std::string& line) { listed += line + "\n"; });
    return listed;
  }
};

}  // namespace bench::cli

#pragma once

#include "bench/run/process.h"
#include "fake.h"

namespace bench::cli {

class Program : public Cli {
 protected:
  /// Runs a shell script in the scratch folder, where `$B` is bench with the flags of a small, endless run.
  int shell(const std::string& script) {
    out.clear();
    const std::string start =
        "cd \"$0\"; ln -sf \"$BENCH_PROGRAM\" bench; B='./bench --model lenet --data synthetic --device cpu "
        "--limit 256 --epochs 1000000';"
        "await() { for _ in $(seq 1200); do grep -qs \"$1\" \"$2\" && return; sleep 0.05; done; };";
    return run_process({"bash", "-c", start + script, scratch.path()},
                       [&](const std::string& line) { out += line + "\n"; })
        .status;
  }
};

}  // namespace bench::cli

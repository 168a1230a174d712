#include "bench/sweep/sweep.h"
#include "plan.h"
#include "run.h"

namespace bench {
namespace {

Exit train_command(const Arguments& arguments, Context& context) {
  Flags flags("bench", "Trains a network on real data and says how fast.",
              "A LIST is one value, a comma list or, for whole numbers, a range (1:8:+1,\n32:1024:x2). Every "
              "combination runs.\n\n"
              "Examples:\n"
              "  bench --model resnet --data fashion --device cuda\n"
              "  bench --model gpt2 --precision bf16 --engine tuned --batch_size max --time 30\n"
              "  bench --engine eager,tuned --batch_size 32:512:x2 --time 2 --repeat 5\n");
  const CaseOptions cases{flags};
  const DataOptions data{flags};
  const OutputOptions output{flags};
  flags.feature(kCommonFlags);
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  const int64_t repeats = cases.repeat.integer(1, kMaxRuns);
  return run_sweep(plan(cases, data.paths(), this_host(context.executor)), repeats, output, context);
}

}  // namespace

Workload train_workload() {
  return {{"train", "time training (the default)", train_command, 0},
          run_network,
          {.title = "{model} on {data}", .epochs = true, .trains = true, .naming = network_naming}};
}

}  // namespace bench

#include "bench/sweep/sweep.h"
#include "plan.h"
#include "run.h"

namespace bench {
namespace {

Exit infer_command(const Arguments& arguments, Context& context) {
  Flags flags("bench infer", "Times the forward pass alone, one batch at a time: throughput and latency.",
              "It runs for 3 s unless --time, --steps or --epochs says otherwise.\n\n"
              "Examples:\n"
              "  bench infer --model resnet --data synthetic --batch_size 1\n"
              "  bench infer --model mlp --engine eager,tuned --batch_size 1:65536:x16\n"
              "  bench infer --model mine.pt --input-shape 3x224x224 --batch_size 8\n");
  const CaseOptions cases{flags};
  const DataOptions data{flags};
  const OutputOptions output{flags};
  for (const Flag* flag : {&cases.optimizer, &cases.accumulate, &cases.checkpointing, &cases.lora, &cases.lr,
                           &cases.t_max, &cases.save, &cases.target_accuracy, &cases.pictures,
                           &cases.picture_steps, &cases.shard, &cases.exchange}) {
    flags.withdraw(*flag, "is for training, which 'bench infer' does not do");
  }
  flags.feature(kCommonFlags);
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  const int64_t repeats = cases.repeat.integer(1, kMaxRuns);
  return run_sweep(plan(cases, data.paths(), this_host(context.executor), "infer"), repeats, output, context);
}

}  // namespace

Workload infer_workload() {
  return {{"infer", "time the forward pass", infer_command, 0},
          run_network,
          {.title = "{model} on {data}, inference", .epochs = true, .naming = network_naming}};
}

}  // namespace bench

#include "commands.h"
#include "plan.h"
#include "sweep.h"

namespace bench::cli {

Exit train_command(const Arguments& arguments, Context& context) {
  Flags flags("bench", "Trains a network on real data and says how fast.",
              "A LIST is one value, a comma list or, for whole numbers, a range (1:8:+1,\n32:1024:x2). Every "
              "combination runs.\n\n"
              "Examples:\n"
              "  bench --model resnet --data fashion --device cuda\n"
              "  bench --model lenet --data synthetic --device cpu --steps 200 --json run.json\n"
              "  bench --engine eager,tuned --batch_size 32:512:x2 --time 2 --repeat 5\n\n" +
                  command_list());
  const CaseOptions cases{flags};
  const DataOptions data{flags};
  const OutputOptions output{flags};
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  const int64_t repeats = cases.repeat.integer(1, kMaxRuns);
  return run_sweep(plan(cases, data.places(), this_host(context.executor)), repeats, output, context);
}

}  // namespace bench::cli

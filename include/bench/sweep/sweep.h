#pragma once

#include "bench/base/flags.h"
#include "bench/base/text.h"
#include "bench/results/layer_view.h"
#include "bench/sweep/context.h"

namespace bench {

const std::vector<std::string>& output_formats();

/// What to do with results.
struct OutputOptions {
  Flags& flags;
  std::vector<std::string> formats = output_formats();
  bool section = flags.section("Output");
  const Flag& json = flags.add("json", "FILE", "", "Save the results; - prints only JSON");
  const Flag& format = flags.add("format", "NAME", "text", one_of(formats), formats);
  const Flag& mat = flags.add("mat", "FILE", "", "Save the results for MATLAB or SciPy");
  const Flag& price = flags.add("price", "P", "", "The machine's cost an hour, such as '$2.50'");
  const Flag& resume = flags.add_switch("resume", "Run only what the --json file still lacks");
  const Flag& quiet = flags.add_switch("quiet", "Show no progress");
  const Flag& verbose = flags.add_verbose();
  const Flag& strict = flags.add_switch("strict", "Fail on any warning that makes a number doubtful");
  const Flag& config = flags.add("config", "FILE", "", "Defaults for flags, as 'name = value' lines");
};

/// Checks the outputs and the data, runs every case `repeats` times, saves after each run, and prints.
/// A single run is a sweep of one.
Exit run_sweep(const std::vector<Request>& cases, int64_t repeats, const OutputOptions& options,
               Context& context, const report::LayerView& view = {});

}  // namespace bench

#pragma once

#include "bench/base/flags.h"
#include "bench/sweep/context.h"
#include "results/formats/formats.h"

namespace bench::cli {

FieldNames varied_fields(const Flag& vary);

/// The flags that `compare` and `ab` share.
struct GateOptions {
  Flags& flags;
  const Flag& fail_slower =
      flags.add("fail-slower", "P%", "", "Exit 3 unless B is shown to be less than P% slower");
  const Flag& pass_inconclusive =
      flags.add_switch("pass-inconclusive", "Exit 3 only if B is shown to be that much slower");
  const Flag& fail_inconclusive =
      flags.add_switch("fail-inconclusive", "The gate's default; by itself, --fail-slower 5%");
  const Flag& vary =
      flags.add("vary", "LIST", "", "Settings that may differ between matched cases, such as engine");
  const Flag& format =
      flags.add("format", "NAME", "text", "text, markdown or json", {"text", "json", "markdown"});
  const Flag& verbose = flags.add_verbose();
  const Flag& strict = flags.add_switch("strict", "Exit 1 on any warning");

  /// Checks all of the flags.
  CompareOptions compare_options() const;

  /// Prints the comparisons and gives the exit status.
  Exit conclude(const std::vector<Comparison>& comparisons, Context& context,
                const Standings& standings = {}) const;
};

}  // namespace bench::cli

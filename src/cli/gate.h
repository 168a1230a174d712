#pragma once

#include "bench/flags/flags.h"
#include "bench/report/formats.h"
#include "bench/sweep/context.h"

namespace bench::cli {

FieldNames varied_fields(const Flag& vary);

/// The flags that `compare` and `ab` share.
struct GateOptions {
  Flags& flags;
  const Flag& fail_slower =
      flags.add("fail-slower", "P%", "", "Exit 3 if B is significantly slower, by P% or more");
  const Flag& fail_inconclusive = flags.add_switch(
      "fail-inconclusive", "Exit 3 unless that slowdown is ruled out [of 5%, without --fail-slower]");
  const Flag& vary =
      flags.add("vary", "LIST", "", "Settings that may differ between matched cases, such as engine");
  const Flag& format =
      flags.add("format", "NAME", "text", "text, markdown or json", {"text", "json", "markdown"});
  const Flag& strict =
      flags.add_switch("strict", "Exit 1 on any warning; with --fail-slower, implies --fail-inconclusive");

  /// Checks all of the flags.
  CompareOptions compare_options() const;

  /// Prints the comparisons and gives the exit status.
  Exit conclude(const std::vector<Comparison>& comparisons, Context& context,
                const Standings& standings = {}) const;
};

}  // namespace bench::cli

// Each flag's name, default and help, in one statement. Commands take the groups that they need.
#pragma once

#include "bench/core/spec.h"
#include "flags.h"

namespace bench::cli {

/// What to run.
struct CaseOptions {
  Flags& flags;
  const Flag& model = flags.add("model", "LIST", "resnet", "resnet or lenet");
  const Flag& data = flags.add("data", "LIST", "", "mnist, fashion or synthetic [mnist]");
  const Flag& device = flags.add("device", "LIST", "cuda", "cpu, cuda, cuda:N or auto");
  const Flag& engine = flags.add("engine", "LIST", "eager", "eager (plain LibTorch) or tuned");
  const Flag& precision = flags.add("precision", "LIST", "fp32", "fp32, tf32, bf16 or fp16");
  const Flag& optimizer = flags.add("optimizer", "LIST", "", "sgd or adam [sgd]");
  const Flag& lr = flags.add("lr", "X", "", "Learning rate [0.1 for sgd, 0.001 for adam]");
  const Flag& batch_size = flags.add("batch_size", "LIST", "", "Samples in a step [128]");
  const Flag& num_workers = flags.add("num_workers", "LIST", "2", "The eager engine's loader threads");
  const Flag& threads = flags.add("threads", "LIST", "", "Compute threads [the cores that may be used]");
  const Flag& epochs = flags.add("epochs", "N", "", "Epochs [10, or as many as --steps or --time take]");
  const Flag& t_max = flags.add("t_max", "N", "", "The cosine schedule's half period [the epochs]");
  const Flag& steps = flags.add("steps", "N", "", "Stop after N timed steps; no test pass");
  const Flag& time = flags.add("time", "S", "", "Stop after S timed seconds; no test pass");
  const Flag& limit = flags.add("limit", "N", "", "Use only the first N samples of each split");
  const Flag& warmup = flags.add("warmup", "N", "auto", "Untimed steps first, which are then undone");
  const Flag& seed = flags.add("seed", "N", "0", "For the weights, the order and synthetic data");
  const Flag& no_shuffle = flags.add_switch("no-shuffle", "Train in the files' order");
  const Flag& init = flags.add("init", "FILE", "", "Start from these weights (safetensors)");
  const Flag& save = flags.add("save", "FILE", "", "Write the trained weights (safetensors)");
  const Flag& target_accuracy =
      flags.add("target-accuracy", "P", "", "Report the time to reach P% on the test set");
  const Flag& label = flags.add("label", "TEXT", "", "A name for these runs in results");
  const Flag& repeat = flags.add("repeat", "N", "1", "Runs of each case, each in a fresh process");
};

/// Where data comes from.
struct DataOptions {
  Flags& flags;
  const Flag& data_dir = flags.add("data-dir", "DIR", "", "The only folder to search and to download to");
  const Flag& offline = flags.add_switch("offline", "Never download; BENCH_OFFLINE=1 does the same");
  const Flag& mirror = flags.add("mirror", "URL", "", "Download from here alone");

  Places places() const;
};

/// What to do with results.
struct OutputOptions {
  Flags& flags;
  const Flag& json = flags.add("json", "FILE", "", "Save the results; - prints only JSON");
  const Flag& format = flags.add("format", "NAME", "text", "text, classic, json, csv, markdown or github");
  const Flag& mat = flags.add("mat", "FILE", "", "Save the results for MATLAB or SciPy");
  const Flag& resume = flags.add_switch("resume", "Run only what the --json file still lacks");
  const Flag& quiet = flags.add_switch("quiet", "Show no progress");
  const Flag& strict = flags.add_switch("strict", "Fail on any warning that makes a number doubtful");
  const Flag& config = flags.add("config", "FILE", "", "Defaults for flags, as 'name = value' lines");
};

}  // namespace bench::cli

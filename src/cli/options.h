// Each flag's name, default and help, in one statement. Commands take the groups that they need.
#pragma once

#include "bench/core/spec.h"
#include "bench/core/text.h"
#include "bench/report/formats.h"
#include "flags.h"

namespace bench::cli {

/// What to run.
struct CaseOptions {
  Flags& flags;
  bool work_section = flags.section("What to run");
  const Flag& model =
      flags.add("model", "LIST", "resnet", "resnet, lenet, lstm, mlp, deep, image, pinn, nerf or FILE.pt");
  const Flag& data = flags.add("data", "LIST", "", "mnist, fashion, ptb, synthetic or a path [the model's]");
  const Flag& device = flags.add("device", "LIST", "cuda", "cpu, cuda, auto, cuda:N, cuda:0+1 or cuda:all");
  const Flag& engine = flags.add("engine", "LIST", "eager", "eager (plain LibTorch) or tuned");
  const Flag& precision = flags.add("precision", "LIST", "fp32", "fp32, tf32, bf16 or fp16");
  const Flag& batch_size =
      flags.add("batch_size", "LIST", "", "Samples in a step, over all ranks [the model's]");
  const Flag& threads =
      flags.add("threads", "LIST", "", "Compute threads of a rank [OMP_NUM_THREADS, or its cores]");
  const Flag& num_workers = flags.add("num_workers", "LIST", "2", "The eager engine's loader threads");
  const Flag& label_column = flags.add("label-column", "N", "",
                                       "Of a CSV: first, last, or a number from 1 [by its header, or first]");

  bool length_section = flags.section("For how long");
  const Flag& epochs = flags.add("epochs", "N", "", "Epochs [the model's, or what --steps or --time take]");
  const Flag& steps = flags.add("steps", "N", "", "Stop after N timed steps; no test pass");
  const Flag& time = flags.add("time", "S", "", "Stop after S timed seconds; no test pass");
  const Flag& limit = flags.add("limit", "N", "", "Use only the first N samples of each split");
  const Flag& warmup = flags.add("warmup", "N", "auto", "Untimed steps first, which are then undone");
  const Flag& repeat = flags.add("repeat", "N", "1", "Runs of each case, each in a fresh process");

  bool training_section = flags.section("Training");
  const Flag& optimizer = flags.add("optimizer", "LIST", "", "sgd or adam [the model's]");
  const Flag& lr = flags.add("lr", "LIST", "", "Learning rate [the model's]");
  const Flag& t_max = flags.add("t_max", "N", "", "The cosine schedule's half period [the epochs]");
  const Flag& seed = flags.add("seed", "LIST", "0", "For the weights, the order and synthetic data");
  const Flag& no_shuffle = flags.add_switch("no-shuffle", "Train in the files' order");
  const Flag& init = flags.add("init", "FILE", "", "Start from these weights (safetensors)");
  const Flag& save = flags.add("save", "FILE", "", "Write the trained weights (safetensors)");
  const Flag& target_accuracy =
      flags.add("target-accuracy", "P", "", "Report the time to reach P% on the test set");

  bool shapes_section = flags.section("The models' own");
  const Flag& preset =
      flags.add("preset", "LIST", "", "lstm: small, medium or large; MLPs: default or reference");
  const Flag& hidden_size = flags.add("hidden_size", "LIST", "", "lstm: units in a layer");
  const Flag& num_steps = flags.add("num_steps", "LIST", "", "lstm: words in a window");
  const Flag& num_layers = flags.add("num_layers", "LIST", "", "lstm: layers");
  const Flag& dropout = flags.add("dropout", "X", "", "lstm: the share of values dropped");
  const Flag& init_scale = flags.add("init_scale", "X", "", "lstm: weights start within X of 0");
  const Flag& vocab_size = flags.add("vocab_size", "LIST", "", "lstm: the most words to tell apart [10000]");
  const Flag& width = flags.add("width", "LIST", "", "MLPs: units in a layer");
  const Flag& depth = flags.add("depth", "LIST", "", "MLPs: hidden layers");
  const Flag& activation = flags.add("activation", "LIST", "", "MLPs: relu, sigmoid, tanh or linear");
  const Flag& pictures = flags.add("pictures", "DIR", "", "image, nerf: save pictures into this folder");
  const Flag& picture_steps =
      flags.add("picture-steps", "LIST", "0,10,100,1000", "image, nerf: when to, beside the end");
  const Flag& input_shape =
      flags.add("input-shape", "CxHxW", "", "FILE.pt: use synthetic samples of this shape");

  bool several_section = flags.section("Several GPUs or processes");
  const Flag& ranks = flags.add("ranks", "LIST", "", "Processes that train together [1, or one a GPU named]");
  const Flag& scaling =
      flags.add("scaling", "NAME", "strong", "strong, or weak for a --batch_size on each rank");
  const Flag& independent =
      flags.add_switch("independent", "Ranks exchange nothing: a machine's total throughput");
  const Flag& timeout =
      flags.add("timeout", "S", "120", "End the job if a rank keeps the others waiting this long");

  bool output_section = flags.section("Output");
  const Flag& label = flags.add("label", "TEXT", "", "A name for these runs in results");
  const Flag& log_every =
      flags.add("log-every", "N", "", "Print reader cost, batch cost and throughput every N steps");
};

/// Where data comes from.
struct DataOptions {
  Flags& flags;
  bool section = flags.section("Finding data");
  const Flag& data_dir = flags.add("data-dir", "DIR", "", "The only folder to search and to download to");
  const Flag& offline = flags.add_switch("offline", "Never download; BENCH_OFFLINE=1 does the same");
  const Flag& mirror = flags.add("mirror", "URL", "", "Download from here alone");

  Places places() const;
};

/// What to do with results.
struct OutputOptions {
  Flags& flags;
  std::vector<std::string> formats = report::format_names();
  bool section = flags.section("Output");
  const Flag& json = flags.add("json", "FILE", "", "Save the results; - prints only JSON");
  const Flag& format = flags.add("format", "NAME", "text", one_of(formats));
  const Flag& mat = flags.add("mat", "FILE", "", "Save the results for MATLAB or SciPy");
  const Flag& resume = flags.add_switch("resume", "Run only what the --json file still lacks");
  const Flag& quiet = flags.add_switch("quiet", "Show no progress");
  const Flag& strict = flags.add_switch("strict", "Fail on any warning that makes a number doubtful");
  const Flag& config = flags.add("config", "FILE", "", "Defaults for flags, as 'name = value' lines");
};

}  // namespace bench::cli

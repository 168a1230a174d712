// Each flag's name, default and help, in one statement. Commands take the groups that they need.
#pragma once

#include "bench/base/flags.h"
#include "bench/models/catalogue.h"
#include "bench/results/request.h"
#include "workloads/sweep/placement.h"
#include "workloads/sweep/precisions.h"

namespace bench {

inline const std::vector<std::string> kOptimizers = {"sgd", "adam", "adamw"};
/// Those that --help shows.
inline const std::vector<std::string> kCommonFlags = {"model",      "data", "device", "engine", "precision",
                                                      "batch_size", "time", "repeat", "json",   "verbose"};

std::vector<Choice> model_choices();
std::vector<Choice> dataset_choices();
/// Those, and synthetic.
std::vector<Choice> data_choices();
/// The built-in models for which this holds.
std::vector<std::string> models_where(const std::function<bool(const Model&)>& holds);
/// A flag for each parameter that any of the models has, by its key. The preset comes first.
using ParameterFlags = std::vector<std::pair<std::string, const Flag*>>;
ParameterFlags add_parameters(Flags& flags, std::span<const Model> models, ParameterFlags added = {});

/// What to run.
struct CaseOptions {
  Flags& flags;
  bool work_section = flags.section("What to run");
  const Flag& model = flags.add(
      "model", "LIST", "resnet",
      join(names_of(model_choices()), ", ") + ", a Hugging Face ORG/NAME or folder, FILE.pt2 or FILE.pt",
      names_of(model_choices()));
  const Flag& data =
      flags.add("data", "LIST", "", join(names_of(data_choices()), ", ") + " or a path [the model's]",
                names_of(data_choices()));
  const Flag& device =
      flags.add("device", "LIST", "cuda", "cpu, cuda, auto, cuda:N, cuda:0+1 or cuda:all", kDeviceWords);
  const Flag& engine = flags.add("engine", "LIST", "eager", "eager (plain LibTorch) or tuned", kEngines);
  const Flag& precision =
      flags.add("precision", "LIST", "", "fp32, tf32, bf16, fp16 or fp8 [the usual one for model and device]",
                names_of(precision_choices()));
  const Flag& batch_size = flags.add("batch_size", "LIST", "",
                                     "Samples in a batch, over all ranks, or max [the model's]", {"max"});
  const Flag& threads =
      flags.add("threads", "LIST", "", "Compute threads of a rank [OMP_NUM_THREADS, or its cores]");
  const Flag& num_workers = flags.add("num_workers", "LIST", "2", "The loader's threads");
  const Flag& label_column =
      flags.add("label-column", "N", "", "Of a CSV: first, last, or a number from 1 [by its header]");
  const Flag& token_bits = flags.add(
      "token-bits", "N", "", "Of a file of bare tokens: 16, 32 or 64 [by its values]", {"16", "32", "64"});

  bool length_section = flags.section("For how long");
  const Flag& epochs = flags.add("epochs", "N", "", "Epochs [the model's, or what --steps or --time take]");
  const Flag& steps = flags.add("steps", "N", "", "Stop after N timed steps; no test pass");
  const Flag& time = flags.add("time", "S", "", "Stop after S timed seconds; no test pass");
  const Flag& limit = flags.add("limit", "N", "", "Use only N samples of each split, from every class");
  const Flag& warmup = flags.add("warmup", "N", "auto", "Untimed steps first, which are then undone");
  const Flag& repeat = flags.add("repeat", "N", "1", "Runs of each case, each in a fresh process");

  bool training_section = flags.section("Training");
  const Flag& optimizer = flags.add("optimizer", "LIST", "", "sgd, adam or adamw [the model's]", kOptimizers);
  const Flag& accumulate = flags.add("accumulate", "LIST", "1", "Batches whose gradients make one update");
  const Flag& checkpointing =
      flags.add("checkpointing", "LIST", "off",
                join(models_where(&Model::has_blocks), ", ") +
                    ": on saves memory by recomputing each block in the backward pass",
                {"off", "on"});
  const Flag& lora =
      flags.add("lora", "LIST", "0", "Decoders: train only LoRA adapters of this rank; 0 trains everything");
  const Flag& weights =
      flags.add("weights", "LIST", "",
                "Decoders: store them as fp32 or bf16 [fp32, or if frozen their file's]", {"fp32", "bf16"});
  const Flag& lr = flags.add("lr", "LIST", "", "Learning rate [the model's]");
  const Flag& t_max = flags.add("t_max", "N", "", "The cosine schedule's half period [the epochs]");
  const Flag& seed = flags.add("seed", "LIST", "0", "For the weights, the order and synthetic data");
  const Flag& no_shuffle = flags.add_switch("no-shuffle", "Train in the files' order");
  const Flag& init =
      flags.add("init", "FILE", "", "Start from these weights (safetensors, or its folder), or random ones");
  const Flag& save =
      flags.add("save", "FILE", "", "Write the trained weights (safetensors), or a decoder's folder");
  const Flag& target_accuracy =
      flags.add("target-accuracy", "P", "", "Report the time to reach P% on the test set");

  bool shapes_section = flags.section("The models' own");
  ParameterFlags built_in_parameters = add_parameters(flags, catalogue());
  std::vector<std::string> drawing = models_where(&Model::draws);
  const Flag& pictures =
      flags.add("pictures", "DIR", "", join(drawing, ", ") + ": save pictures into this folder");
  const Flag& picture_steps =
      flags.add("picture-steps", "LIST", "0,10,100,1000", join(drawing, ", ") + ": when to, beside the end");
  ParameterFlags parameters = add_parameters(flags, own_models(), built_in_parameters);

  bool several_section = flags.section("Several GPUs or processes");
  const Flag& ranks = flags.add("ranks", "LIST", "", "Processes that train together [1, or one a GPU named]");
  const Flag& scaling = flags.add("scaling", "NAME", "strong",
                                  "strong, or weak for a --batch_size on each rank", {"strong", "weak"});
  const Flag& independent =
      flags.add_switch("independent", "Ranks exchange nothing: a machine's total throughput");
  const Flag& shard =
      flags.add("shard", "LIST", "none",
                "optimizer divides gradients and optimizer state among the ranks, and full the weights too",
                {"none", "optimizer", "full"});
  const Flag& exchange =
      flags.add("exchange", "LIST", "", "Sum gradients in fp32 or bf16 [fp32, or bf16 if sharded in 16 bits]",
                {"fp32", "bf16"});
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

  Paths paths() const;
};

}  // namespace bench

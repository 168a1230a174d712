// What the workloads that run a network share in the worker.
#pragma once

#include "bench/measure/loop.h"
#include "bench/models/catalogue.h"
#include "bench/workloads/workload.h"
#include "training/engine/engine.h"
#include "training/shape_probe.h"

namespace bench {

/// The least --timeout while a rank may have to download its data, or to measure its device.
inline constexpr double kLoadingSeconds = 600;

struct NetworkProbe {
  LayerShapes shapes;
  int64_t least_batch = 1;               // on one rank
  std::vector<torch::Tensor> unreached;  // parameters to which those samples gave no gradient
};

/// Tries the network as the run will use it, on as few samples as it takes, and leaves out of `data` each
/// last batch that it cannot take. Throws Error if it cannot take the others.
NetworkProbe probe_network(Network& network, Data& data, const Spec& spec, std::vector<Note>& notes);

/// A case's data and its untrained network.
struct Setup {
  /// Describes them in the Result. Bad input throws Error on every rank.
  explicit Setup(const Run& run);
  /// Replaces the network by one as it was at first.
  void build(const Run& run, std::vector<Note>& notes);
  /// With the vocabulary that only the data may tell.
  Spec whole_spec() const;

  torch::Tensor spare_memory;
  const Model& model;
  Spec spec;  // the plan, with its batch fitted to the data
  Data data;
  std::shared_ptr<Network> network;
  NetworkProbe probe;
  EngineOptions options;
  double largest_first_weight = 0;  // only for --save; of this rank's
};

/// Throws Error if --save would replace weights that are not bench's, --init's or this model's.
void prepare_saving(Setup& setup, const Run& run);
/// Writes the files that transformers or peft wants beside the weights.
void complete_folder(const Setup& setup, const Paths& paths);
/// Only a run that ended well replaces the file. Any other's weights go beside it. Every rank calls it.
void save_trained(const Setup& setup, const Run& run);

/// Has the weights copied aside, on the device, before the steps that --picture-steps names. What it returns
/// writes what the network drew at those steps and at its last, and what it should draw. That changes the
/// weights.
Step prepare_pictures(const Run& run, const Setup& setup, Engine& engine);

/// Adds a note if a large model's run will take hours even at the rate of the device's matrix product.
void estimate_length(const Run& run, const Setup& setup, const Engine& engine);

/// Skipped steps, parameters without gradients, and kernels that were not used.
void note_what_was_left_out(const Engine& engine, const Network& network, Result& result);
/// Whoever compares this run with others in bf16 should know how much of it was.
void note_float32(const Network& network, Result& result);
/// Of all ranks.
void note_damaged_pictures(const Data& data, Group& group, Result& result);
/// Fills in `result.ranks` from every rank's `own` part, and adds up independent ranks. Every rank calls it.
void gather_ranks(Result& result, RankResult own, Group& group);

/// Of the FLOPs that are counted, the share that is done whatever algorithms the kernels use.
double least_flops_share(const Setup& setup, const Run& run);
/// Fills in the rates of arithmetic, tokens and bytes, and warns if they are impossible.
void rate_work(const Run& run, const Setup& setup);
/// Their bus bandwidth, if the verdict needs it. Every rank calls it.
Reading time_idle_links(const Run& run, const Engine& engine);
/// Fills in the share of the ceiling, and the verdict. That changes the weights.
void diagnose(const Run& run, const Setup& setup, Engine& engine, Reading idle_bus_bytes_per_s);

/// Has the epochs run once, through the function that it is given.
using EpochWrapper = std::function<void(const Engine& engine, const std::function<void(StepHooks*)>& epochs)>;
/// Warms up, measures, and adds the verdict and the files that were asked for.
void measure_network(const Run& run, Setup& setup, const EpochWrapper& wrap = {});
/// Both, for a workload that adds nothing.
inline void run_network(const Run& run) {
  Setup setup(run);
  measure_network(run, setup);
}

/// For a model that this build lacks, it says nothing.
Naming network_naming(const Spec& spec);

}  // namespace bench

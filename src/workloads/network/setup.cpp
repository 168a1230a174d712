#include <fmt/format.h>

#include "account.h"
#include "backends/backends.h"
#include "base/activity.h"
#include "base/host/host.h"
#include "bench/base/text.h"
#include "plan.h"
#include "run.h"
#include "training/adaptations/adaptations.h"
#include "training/build.h"
#include "training/weights.h"

namespace bench {
namespace {

void load(Setup& setup, const Run& run) {
  const double began_s = steady_s();
  Data& data = setup.data = setup.model.load(setup.spec, run.request.paths);
  for (Split* split : {&data.train, &data.test})
    *split = split->first(setup.spec.limit.value_or(split->count()));
  Result& result = run.result;
  result.summary.load_s = steady_s() - began_s;
  result.notes.insert(result.notes.end(), data.notes.begin(), data.notes.end());
  setup.spec = fit_batch(setup.spec, data.train.count(), result.notes);
  result.spec.batch_size = setup.spec.batch_size;
  if (setup.spec.accumulate > 1 && setup.spec.step_samples() > data.train.count()) {
    add_warning(result.notes, "step_reduced",
                "{} batches of {} are more than the {}, so a step takes only those; lower --accumulate, or "
                "give --data more",
                setup.spec.accumulate, setup.spec.global_batch(),
                counted(data.train.count(), "training sample"));
  }
  result.spec.data_digest = data.digest;
}

void describe_model(const Setup& setup, const Run& run) {
  const Model& model = setup.model;
  ModelFacts& facts = run.result.model = {.title = model.title.empty() ? setup.spec.model : model.title,
                                          .revision = model.revision,
                                          .metric = setup.network->facts.metric.value_or(model.metric)};
  for (const torch::Tensor& parameter : setup.network->parameters()) facts.parameters += parameter.numel();
  if (traits_of(setup.spec).trains) {
    facts.trainable_parameters = 0;
    for (const torch::Tensor& parameter : trained_parameters(*setup.network))
      *facts.trainable_parameters += parameter.numel();
  }
  if (model.footprint != nullptr) {
    Footprint footprint = model.footprint(setup.whole_spec());
    footprint.parameters = static_cast<double>(facts.parameters) - footprint.adapters;
    run.result.summary.memory = account_of(footprint, setup.spec);
  }
  if (setup.data.tokens_per_sample) facts.vocabulary = setup.data.classes;
  for (const auto& [module, layer] : setup.probe.shapes) facts.flops_per_sample += layer.flops_per_sample;
  if (!is_hugging_face(setup.spec.model))
    run.result.spec.model_digest = io::file_digest(run.request.paths.model);
  const auto caveat = setup.network->facts.tuning_caveat;
  if (caveat && setup.spec.tuned() && run.device.runs_host_kernels() && setup.options.recipe != nullptr)
    run.result.notes.push_back({"not_fused", *caveat});
  if (const auto waits = setup.network->facts.waiting_operator;
      waits && setup.spec.tuned() && run.device.replays())
    add_note(run.result.notes, "not_replayed",
             "the model's {} has the host wait for the GPU, so its steps are not in a CUDA graph", *waits);
}

/// Keeps an attempt of --batch_size max clear of the edge of memory, for as long as what it returns lasts.
torch::Tensor keep_memory_spare(const Run& run) {
  if (!run.request.search_bytes) return {};
  if (!run.device.peak_memory_bytes()) {
    io::limit_resident_bytes(*run.request.search_bytes);
    return {};
  }
  return torch::empty({run.result.machine.gpu_memory_bytes.value_or(0) / 50},
                      torch::dtype(torch::kByte).device(run.device.handle()));
}

}  // namespace

Setup::Setup(const Run& run)
    : spare_memory(keep_memory_spare(run)),
      model(find_model(run.request.spec.model)),
      spec(run.result.spec),
      options{traits_of(spec).trains ? &model.recipe(spec) : nullptr, has_test_pass(spec),
              traits_of(spec).watched} {
  run.group.set_timeout(std::max(run.request.timeout_s, kLoadingSeconds));
  // An embedding's gradients and the plain optimizer's temporaries are as large as the vocabulary.
  if (model.reads == Reads::tokens && !spec.tuned() && run.device.handle().is_cpu())
    return_huge_tensors(run.result.machine);
  if (spec.tuned() && run.device.runs_host_kernels()) keep_tensors_in_arena(run.result.machine);
  std::string problem;  // a file may be missing on one machine only, and then every rank has to stop
  try {
    announce("loading the data");
    load(*this, run);
    announce("building the model");
    build(run, run.result.notes);
    describe_model(*this, run);
    if (!run.request.paths.save.empty()) prepare_saving(*this, run);
  } catch (const Error& error) {
    if (spec.ranks == 1 || error.status() != Exit::bad_input) throw;
    problem = error.what();
  }
  const std::vector<std::string> problems = run.group.gather(problem);
  for (size_t rank = 0; rank < problems.size(); ++rank) {
    if (!problems[rank].empty())
      throw Error(rank == 0 ? problems[0] : fmt::format("on rank {}, {}", rank, problems[rank]));
  }
  run.group.set_timeout(run.request.timeout_s);
}

Spec Setup::whole_spec() const {
  Spec whole = spec;
  if (model.reads == Reads::tokens) whole.parameters["vocab_size"] = data.classes;
  return whole;
}

void Setup::build(const Run& run, std::vector<Note>& notes) {
  network.reset();
  torch::manual_seed(spec.seed);
  network = build_network(model, spec, run.request.paths, data, run.device.handle(), &run.group);
  probe = probe_network(*network, data, spec, notes);
  adapt(*network, spec, run.device);  // after the probe, whose FLOPs are the model's own
  for (const Note& note : network->facts.notes) notes.push_back(note);
  options.seldom_used = probe.unreached;
  if (!run.group.leads()) torch::manual_seed(spec.seed + run.group.shard().rank);  // dropout of its own
}

}  // namespace bench

#pragma once

#include "options.h"
#include "workloads/sweep/placement.h"

namespace bench {

/// `spec`, with a batch size that is above the count of training samples lowered to it. It says so.
Spec fit_batch(Spec spec, int64_t samples, std::vector<Note>& notes);

/// The most training steps that a planned run can take, as far as is known before its data is read.
int64_t most_steps(const Spec& spec);

/// A value that is not one of the names, and is written like a path or is one.
bool is_path(const Flag& flag, const std::vector<Choice>& names);
/// A list, unless the whole of it is the name of a file.
std::vector<Flag> items_or_path(const Flag& flag);

/// The parameter of the Spec that has its model make the data, if there is one.
const Parameter* data_maker(const Model& model, const Spec& spec);

/// Replaces each case by one for every model, preset, value of a model's flag, and data set.
/// The parameter named `exempt` is not refused where no model takes it, since the command has a use for it.
void plan_models(std::vector<Request>& cases, const CaseOptions& options, const std::string& exempt);

/// Replaces each case by one for every device, count of ranks, engine and precision.
void plan_devices(std::vector<Request>& cases, const CaseOptions& options, const Host& host);

/// Gives the case a built-in model, the user's file, or a Hugging Face model, whose config.json it may
/// download.
void choose_model(Request& request, const Flag& flag);
/// Downloads the weights and the tokenizer that cases of a model by name need. False if there are no such
/// cases.
bool fetch_models(const std::vector<Request>& cases);

/// Settles which weights each case starts from, and where --save puts them.
void plan_weight_files(std::vector<Request>& cases, const CaseOptions& options);

/// Gives the case the shape that its weights or their config.json tell. Flags that are given must agree.
void adopt_shape(Request& request, const ParameterFlags& flags);

/// Replaces each case by one for every value of the flags that say how a model with blocks is trained.
void plan_recipes(std::vector<Request>& cases, const Flag& checkpointing, const Flag& lora,
                  const Flag& weights);

/// Replaces each case by one for every value of --shard and --exchange.
void plan_sharding(std::vector<Request>& cases, const CaseOptions& options);

/// One Request for each distinct case, with every default resolved. Does no work but to download a model, and
/// throws Error for whatever cannot work.
std::vector<Request> plan(const CaseOptions& options, const Paths& paths, const Host& host,
                          const std::string& command = "train", const std::string& exempt = "");
/// The same, even if no case fits its device's memory. Each that does not has a kOutOfMemory note.
std::vector<Request> plan_any_size(const CaseOptions& options, const Paths& paths, const Host& host,
                                   const std::string& command = "train", const std::string& exempt = "");

/// The refusal of fp8 for a model that is no decoder.
Error no_fp8_in(const std::string& model);

}  // namespace bench

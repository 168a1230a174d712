#pragma once

#include "bench/results/result.h"

namespace bench {

/// Where a run reads and writes. Kept out of Spec, because results must hold no paths.
struct Paths {
  std::string data_dir;
  std::string mirror;
  bool offline = false;
  std::string init;
  std::string save;
  std::string trace;
  std::string model;          // the user's own
  std::string data;           // the user's own
  std::string pictures;       // a folder
  int64_t label_column = 0;   // of a CSV, from 1; -1 for the last, and 0 to go by its header
  int64_t token_bits = 0;     // of a file of bare tokens; 0 to go by its values
  std::string config;         // the config.json that describes the model or --init's weights
  std::string adapter;        // LoRA's weights to start from
  bool by_name = false;       // the model is the hub's, and may be downloaded
  bool saves_folder = false;  // `save` is in a folder for transformers or peft
};

/// All that a fresh process needs to run a case.
struct Request {
  Spec spec;
  Paths paths;
  std::vector<Note> notes;  // from planning
  bool list_operators = false;
  int64_t log_every = 0;
  std::vector<int64_t> picture_steps;
  std::vector<DeviceId> rank_devices;  // of a machine's ranks; empty if all use the Spec's device
  bool share_cores = false;            // under a launcher: each machine divides its cores among its ranks
  std::string threads_from;
  double timeout_s = 120;  // for which a rank may keep the others waiting
  Values options;          // the workload's own, which a Result does not keep
  /// For --batch_size max: the run ends after its warm-up, and each rank keeps within this much of the host's
  /// memory unless its device has its own.
  std::optional<int64_t> search_bytes;
  int64_t first_batch = 0;  // for that search to try, where the account of memory has a guess
  double launched_s = 0;    // steady_s() when the process was started
  bool device_given = false;
  Reading time_limit_s;  // for training and testing together, where the Spec's length was not asked for
};

}  // namespace bench

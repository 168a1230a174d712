#pragma once

#include <array>
#include <vector>

#include "bench/results/spec.h"

namespace bench {

/// A fixed set of cases. Any change to one needs a new version, since scores are compared by version.
struct Suite {
  struct Entry {
    std::string model;
    std::string engine;
    int64_t batch_size;
    double time;
    int64_t warmup;
    std::vector<std::string> flags;  // further ones
    double flops_per_sample = 0;     // for saying how long a CPU would take
    bool scales = false;             // it also runs on all GPUs, outside the scores
    bool in_fp8 = false;             // it also runs so where the GPU can, outside the scores
  };

  std::string version;
  int64_t repeats;
  int64_t limit;
  std::vector<Entry> entries;
  /// Its cases are in whichever 16 bits the device has, with their models' own learning rates, and each
  /// engine has a score.
  bool large = false;
  const Suite* follows = nullptr;  // it runs only with that one, in the same file
};

inline const Suite kFullSuite = {"1",
                                 5,
                                 12800,
                                 {{"lenet", "eager", 128, 2, 20},
                                  {"lenet", "tuned", 128, 2, 20},
                                  {"resnet", "eager", 32, 3, 1},
                                  {"resnet", "tuned", 128, 4, 1},
                                  {"lstm", "tuned", 20, 1.5, 3, {"--preset=small"}},
                                  {"mlp", "tuned", 4096, 1, 20, {"--lr=0.001"}}}};

inline const Suite kQuickSuite = {"1-quick",
                                  2,
                                  2560,
                                  {{"lenet", "eager", 128, 0.25, 3},
                                   {"resnet", "tuned", 1, 1.5, 1},
                                   {"lstm", "tuned", 20, 0.5, 2, {"--preset=small", "--vocab_size=1000"}},
                                   {"mlp", "tuned", 1280, 0.15, 5, {"--lr=0.001"}}}};

/// Each of these tuned entries, after its eager twin.
inline std::vector<Suite::Entry> in_both_engines(const std::vector<Suite::Entry>& tuned) {
  std::vector<Suite::Entry> entries;
  for (const Suite::Entry& entry : tuned) {
    Suite::Entry& eager = entries.emplace_back(entry);
    eager.engine = "eager";
    eager.scales = false;
    entries.push_back(entry);
  }
  return entries;
}

// The limits divide into whole steps for 1, 2, 3, 4, 6 or 8 GPUs.
inline const Suite kLargeSuite = {
    "large-1", 3, 12288,
    in_both_engines(
        {{"gpt2", "tuned", 8, 5, 10, {"--preset=124m", "--limit=768"}, 875.7e9, true},
         {"llama", "tuned", 4, 5, 10, {"--preset=135m", "--limit=768"}, 1043.9e9},
         {"resnet50", "tuned", 128, 5, 10, {"--lr=0.01", "--num_workers=4"}, 24.3e9, true},
         {"vit", "tuned", 64, 5, 10, {"--preset=base", "--lr=0.0001", "--num_workers=4"}, 105.2e9}}),
    true};

/// For GPUs that large-1 does not fill.
inline const Suite kSecondLargeSuite = {
    "large-2",
    3,
    12288,
    {{"gpt2", "tuned", 64, 5, 10, {"--preset=124m", "--limit=768"}},
     {"resnet50", "tuned", 256, 5, 10, {"--lr=0.01"}},
     {.model = "qwen",
      .engine = "tuned",
      .batch_size = 16,
      .time = 5,
      .warmup = 5,
      .flags = {"--preset=0.5b", "--seq_len=1024", "--weights=bf16", "--limit=768"},
      .in_fp8 = true},
     {"llama",
      "tuned",
      2,
      5,
      3,
      {"--preset=8b", "--seq_len=2048", "--lora=16", "--checkpointing=on", "--weights=bf16", "--limit=384"}}},
    true,
    &kLargeSuite};

// On two such pictures ResNet-50 diverges at any rate that teaches it anything. The rate changes no work.
inline const Suite kQuickLargeSuite = {
    "large-1-quick", 2, 96,
    in_both_engines({{"gpt2", "tuned", 2, 0.3, 1, {"--preset=tiny"}, 0, true},
                     {"llama", "tuned", 2, 0.3, 1, {"--preset=tiny"}},
                     {"resnet50", "tuned", 2, 1, 1, {"--lr=1e-12", "--image_size=32"}, 0, true},
                     {"vit", "tuned", 2, 0.5, 1, {"--preset=tiny", "--lr=0.0001", "--image_size=32"}}}),
    true};

/// Null unless the case is of a suite that this build has.
inline const Suite* suite_of(const Spec& spec) {
  for (const Suite* suite :
       std::array{&kFullSuite, &kQuickSuite, &kLargeSuite, &kSecondLargeSuite, &kQuickLargeSuite}) {
    if (spec.suite == suite->version) return suite;
  }
  return nullptr;
}

/// Whether the case is one that a file of its suite may lack, since only some GPUs run it.
inline bool is_extra(const Spec& spec) {
  const Suite* suite = suite_of(spec);
  return suite != nullptr && suite->follows != nullptr;
}

/// The version that every file with such a case has, and by which files are compared.
inline std::optional<std::string> main_suite_of(const Spec& spec) {
  return is_extra(spec) ? suite_of(spec)->follows->version : spec.suite;
}

}  // namespace bench

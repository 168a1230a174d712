// What others have published of GPUs. The table is figures.json.
#pragma once

#include "bench/results/result.h"

namespace bench::published {

/// A rating of arithmetic, one of memory, a short run of matrix products, and a long one.
enum class Kind { peak, memory, matrix, sustained };

struct Figure {
  std::string subject;  // "H100 SXM", or "GPT-2 124M on the H100 SXM"
  double value = 0;     // a second, for one GPU: FLOPs, bytes, and tokens or else samples
  std::string source;
  std::string recipe;
  std::string differs;  // from what bench does

  bool operator==(const Figure&) const = default;
};

/// `gpu` is the whole name that CUDA gives, so a Ti, a laptop's chip or a MIG slice is not taken for the
/// card. Rates of arithmetic are for the 16-bit precisions that the GPU has, and fp8 has its own.
std::optional<Figure> figure_of(Kind kind, const std::string& gpu, Precision precision = Precision::none);

/// Of a GPU that is always wired with all of them. A card's depend on its bridges.
std::optional<int64_t> nvlinks_of(const std::string& gpu);

/// What `bench plan` needs of a GPU.
struct Card {
  std::string word;                // for --gpu: "h100"
  std::string title;               // "H100 SXM"
  std::vector<std::string> names;  // as CUDA gives them, without the brand
  int64_t memory_bytes = 0;        // that CUDA offers
  int64_t capability = 0;
  double link_bytes_per_s =
      0;  // to another, one way, as rated: NVLink where it is always wired, or else PCIe
};
std::vector<Card> cards();
/// By the whole name that CUDA gives.
std::optional<Card> card_named(const std::string& gpu);

/// The highest figure of that kind, for any GPU, other than in fp8.
double highest(Kind kind);

/// Whether the run trained a listed model, at its listed size and context, in 16 bits or fewer on GPUs of one
/// name.
bool is_comparable(const Result& run);
/// Empty unless it is comparable.
std::vector<Figure> training_speeds(const Result& run);

/// "SOURCE: RECIPE; HOW IT DIFFERS".
std::string provenance(const Figure& figure);

}  // namespace bench::published

#include "largest_batch.h"

#include <algorithm>
#include <utility>

#include "base/interrupt.h"
#include "bench/base/error.h"
#include "bench/base/text.h"

namespace bench {
namespace {

/// The rest is for other programs, and for the gaps that a heap gathers in a longer run.
constexpr double kHostShare = 0.85;
constexpr int64_t kMostGrowth = 8;
constexpr int64_t kMostBatch = 1'000'000'000;

struct Fit {
  int64_t batch = 0;
  double bytes = 0;
};

/// Attempts near the limit are the slow ones, so it aims at where the memory of two that fitted points, and
/// then steps from there in growing strides.
class Search {
 public:
  void fitted(Fit fit) {
    before_ = std::exchange(best_, fit);
    rising_ = true;
  }
  void failed(int64_t batch) {
    too_large_ = batch;
    rising_ = false;
  }
  int64_t best() const { return best_.batch; }

  std::optional<int64_t> next(double room) {
    const int64_t precision = std::max<int64_t>(1, best_.batch / 64);
    if (too_large_ - best_.batch <= precision) return std::nullopt;
    if (too_large_ > kMostBatch && stride_ == 0) {
      const double slope = (best_.bytes - before_.bytes) / static_cast<double>(best_.batch - before_.batch);
      const auto most = static_cast<double>((before_.batch == 0 ? 1 : kMostGrowth - 1) * best_.batch);
      const auto more = static_cast<int64_t>(slope > 0 ? std::min((room - best_.bytes) / slope, most) : most);
      if (more > precision) return std::min(best_.batch + more, kMostBatch);
    }
    stride_ = std::max(precision, 2 * stride_);
    const int64_t middle = (best_.batch + too_large_) / 2;
    return rising_ ? std::min(best_.batch + stride_, middle) : std::max(too_large_ - stride_, middle);
  }

 private:
  Fit before_, best_;
  int64_t too_large_ = kMostBatch + 1;
  int64_t stride_ = 0;
  bool rising_ = true;
};

/// A batch that the model or the data refuses is too large as well, once a smaller one has run.
Result try_size(const Request& attempt, Executor& executor, bool may_refuse) {
  Observer nobody;
  try {
    return executor.run(attempt, nobody);
  } catch (const Error& error) {
    if (!may_refuse || error.status() == Exit::interrupted) throw;
    return {.status = Status::failed, .spec = attempt.spec, .notes = {{"failed", error.what()}}};
  }
}

/// On a CPU the attempt's own words would blame a ulimit, which it set itself.
Result blame_memory(Result result, double host_room) {
  for (Note& note : result.notes) {
    if (note.code != kOutOfMemory) continue;
    note.text = fmt::format(
        "{} is out of memory even at batch size {}{}; try a smaller --model or --preset, or free some",
        result.spec.model, result.spec.batch_size,
        result.spec.device.is_cpu() ? ", with " + bytes_text(host_room) : "");
  }
  return result;
}

}  // namespace

std::variant<Request, Result> find_largest_batch(Request request, Executor& executor,
                                                 const std::function<void(int64_t batch, bool fits)>& tried) {
  const double host_room =
      kHostShare * static_cast<double>(executor.available_bytes()) / static_cast<double>(request.spec.ranks);
  Request attempt = request;
  attempt.search_bytes = static_cast<int64_t>(host_room);
  attempt.spec.warmup = 2;  // the optimizer's state is there from the second step on
  const int64_t least = request.spec.scaling == "weak" ? 1 : request.spec.ranks;

  Search search;
  double room = host_room;
  std::string limit;
  // It starts from the account's guess. BatchNorm may need two samples on a rank, so one is tried only if two
  // do not fit.
  for (std::optional<int64_t> batch = std::max(request.first_batch, 2 * least); batch;) {
    attempt.spec.batch_size = *batch;
    Result result = try_size(attempt, executor, search.best() > 0 || *batch > 2 * least);
    if (interrupts() > 0) result.status = Status::interrupted;
    if (result.status == Status::interrupted) return result;
    if (!result.finished() && *batch == least) return blame_memory(std::move(result), host_room);
    tried(*batch, result.finished());
    if (!result.finished()) {
      search.failed(*batch);
      if (!result.has_note(kOutOfMemory) && !result.notes.empty())
        limit = "; a larger one failed: " + result.notes.back().text;
      if (search.best() == 0) limit.clear();
      batch = search.best() > 0 ? search.next(room) : *batch > 2 * least ? 2 * least : least;
      continue;
    }
    const Summary& summary = result.summary;
    if (summary.peak_device_memory_bytes)
      room = static_cast<double>(result.machine.gpu_memory_bytes.value_or(0));
    search.fitted({result.spec.batch_size, static_cast<double>(summary.peak_device_memory_bytes.value_or(
                                               summary.peak_memory_bytes.value_or(0)))});
    if (result.spec.batch_size < *batch) limit = "; it holds all the training samples";
    batch = result.spec.batch_size < *batch ? std::nullopt : search.next(room);
  }
  request.spec.batch_size = search.best();
  add_note(request.notes, kLargestBatchNote, "the largest batch that fits into {}{} is {}{}",
           bytes_text(room), request.spec.ranks > 1 ? " a rank" : "", search.best(), limit);
  return request;
}

}  // namespace bench

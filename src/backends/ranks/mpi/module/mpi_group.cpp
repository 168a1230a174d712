// MPI has no time-outs, so nothing here blocks inside it. A rank that has waited a while calls the roll,
// every rank answers when it next waits or finishes a step, and one that does not answer in time is named.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <fstream>
#include <numeric>
#include <thread>
#include <utility>

#include "bench/base/clock.h"
#include "bench/base/scoped.h"
#include "bench/device/group.h"

namespace bench {
namespace {

constexpr int kCall = 1;
constexpr int kAnswer = 2;
constexpr double kCallSeconds = 0.2;
/// A longer gap between two looks at the clock is the whole job having been suspended, as by Ctrl-Z.
constexpr double kLongestGapSeconds = 1;

/// MPICH removes its shared memory's files only when it is finalised, which a job that is killed never is.
/// Once all ranks have them mapped, the names are not needed.
void unlink_shared_memory() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (const size_t name = line.find("/dev/shm/mpich_"); name != std::string::npos) unlink(&line[name]);
  }
}

/// MPI has no such type. Each sum is rounded to the nearest, as NCCL's is.
// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
void add_bf16(void* from, void* to, int* count, MPI_Datatype* /*type*/) {
  const auto* terms = static_cast<const uint16_t*>(from);
  auto* sums = static_cast<uint16_t*>(to);
  const auto widened = [](uint32_t bits) { return std::bit_cast<float>(bits << 16U); };
  for (int i = 0, end = *count; i < end; ++i) {
    const auto bits = std::bit_cast<uint32_t>(widened(terms[i]) + widened(sums[i]));
    sums[i] = static_cast<uint16_t>((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
  }
}

class MpiGroup : public Group, Uncopyable {
 public:
  MpiGroup() {
    int threading = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
    MPI_Op_create(add_bf16, /*commute=*/1, &sum_bf16_);
    place_ = world_ = place_in(MPI_COMM_WORLD);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    local_ = place_in(machine);
    MPI_Barrier(machine);
    MPI_Comm_free(&machine);
    unlink_shared_memory();
    silent_s_.resize(world_.ranks);
    watchdog_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  /// After a failure the others may never get here, and finalising would wait for them.
  ~MpiGroup() override {
    if (lost_ || std::uncaught_exceptions() > 0) return;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int rank = 0; receive(kCall, rank) || receive(kAnswer, rank);) {
    }
    MPI_Op_free(&sum_bf16_);
    MPI_Finalize();
  }

  Shard shard() const override { return place_; }
  Shard local() const override { return local_; }

  void sum(std::span<double> values) override {
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_SUM,
                   members_, &requests_.emplace_back());
    finish();
  }

  std::vector<std::string> gather(const std::string& mine) override {
    std::vector<double> lengths(place_.ranks);
    lengths[place_.rank] = static_cast<double>(mine.size());
    sum(lengths);
    const std::vector<int> counts(lengths.begin(), lengths.end());
    std::vector<int> starts(counts.size());
    std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
    std::string all(starts.back() + counts.back(), '\0');
    MPI_Iallgatherv(mine.data(), counts[place_.rank], MPI_CHAR, all.data(), counts.data(), starts.data(),
                    MPI_CHAR, members_, &requests_.emplace_back());
    finish();
    std::vector<std::string> texts(counts.size());
    for (size_t rank = 0; rank < counts.size(); ++rank) texts[rank] = all.substr(starts[rank], counts[rank]);
    return texts;
  }

  void start(const Transfer& transfer) override {
    const bool divided = transfer.collective != Collective::all_reduce;
    const int64_t values = divided ? transfer.values / place_.ranks : transfer.values;
    if (values > INT32_MAX)
      throw Error("a tensor of {} values is too large for MPI; use more --ranks", values);
    const auto count = static_cast<int>(values);
    const bool narrow = transfer.value_bytes == 2;
    MPI_Datatype type = narrow ? MPI_UINT16_T : MPI_FLOAT;
    MPI_Op sum = narrow ? sum_bf16_ : MPI_SUM;
    MPI_Request* request = &requests_.emplace_back();
    switch (transfer.collective) {
      case Collective::all_reduce:
        MPI_Iallreduce(MPI_IN_PLACE, transfer.whole, count, type, sum, members_, request);
        break;
      case Collective::reduce_scatter:
        MPI_Ireduce_scatter_block(transfer.whole, transfer.part, count, type, sum, members_, request);
        break;
      case Collective::all_gather:
        MPI_Iallgather(MPI_IN_PLACE, count, type, transfer.whole, count, type, members_, request);
        break;
    }
  }

  void finish() override {
    double waited_s = 0;
    double since_call_s = 0;
    for (double previous_s = steady_s(); !advance();) {
      const double now_s = steady_s();
      const double gap_s = std::min(now_s - std::exchange(previous_s, now_s), kLongestGapSeconds);
      waited_s += gap_s;
      since_call_s += gap_s;
      if (since_call_s > kCallSeconds) call_roll(std::exchange(since_call_s, 0));
      // Yielding lets a rank that shares this core run. An idle job should not hold its cores at all.
      if (std::isinf(timeout_s_) && waited_s > kCallSeconds) usleep(1000);
      std::this_thread::yield();
    }
  }

  bool attend() override {
    answer_calls();
    return advance();
  }

  /// Splitting blocks, so the ranks first wait for each other where one that is missing gets named.
  void divide(int64_t part) override {
    any(false);
    MPI_Comm_split(MPI_COMM_WORLD, static_cast<int>(part), 0, &members_);
    place_ = place_in(members_);
  }

  void reunite() override {
    MPI_Comm_free(&members_);
    members_ = MPI_COMM_WORLD;
    place_ = world_;
  }

  void set_timeout(double seconds) override {
    idle_s_ = 0;
    timeout_s_ = seconds;
  }

 private:
  static Shard place_in(MPI_Comm communicator) {
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &ranks);
    return {rank, ranks};
  }

  /// Whether all requests are done.
  bool advance() {
    idle_s_ = 0;
    int done = 0;
    MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) requests_.clear();
    return done != 0;
  }

  static void send(int tag, int rank) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(nullptr, 0, MPI_CHAR, rank, tag, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
  }

  static bool receive(int tag, int& rank) {
    int arrived = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &arrived, &status);
    if (arrived == 0) return false;
    rank = status.MPI_SOURCE;
    MPI_Recv(nullptr, 0, MPI_CHAR, rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return true;
  }

  void answer_calls() {
    int rank = 0;
    while (receive(kCall, rank)) send(kAnswer, rank);
    while (receive(kAnswer, rank)) silent_s_[rank].reset();
  }

  void call_roll(double passed_s) {
    answer_calls();
    if (std::isinf(timeout_s_)) return;
    std::vector<std::string> missing;
    for (int rank = 0; rank < world_.ranks; ++rank) {
      if (rank == world_.rank) continue;
      if (!silent_s_[rank]) send(kCall, rank);
      silent_s_[rank] = silent_s_[rank].value_or(0) + passed_s;
      if (*silent_s_[rank] > timeout_s_) missing.push_back(fmt::format("rank {}", rank));
    }
    if (missing.empty()) return;
    lost_ = true;
    throw RankLost(fmt::format(
        "{} did not answer for {:g} s, so the job was ended; if it was only slow, raise --timeout",
        fmt::join(missing, " and "), timeout_s_.load()));
  }

  /// When every rank is stuck on its device, none is left to call the roll.
  void watch(const std::stop_token& stop) {
    constexpr double kPeriodSeconds = 0.05;
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::duration<double>(kPeriodSeconds));
      idle_s_ += kPeriodSeconds;
      if (idle_s_ < 2 * timeout_s_ + 10) continue;
      std::fputs(fmt::format("bench: rank {} is stuck in a step; if it was only slow, raise --timeout\n",
                             world_.rank)
                     .c_str(),
                 stderr);
      _exit(static_cast<int>(Exit::failed));
    }
  }

  MPI_Op sum_bf16_ = MPI_OP_NULL;
  Shard world_;
  Shard local_;
  MPI_Comm members_ = MPI_COMM_WORLD;
  Shard place_;  // among those
  std::vector<MPI_Request> requests_;
  std::vector<std::optional<double>> silent_s_;  // for each rank that has a call to answer
  bool lost_ = false;
  std::atomic<double> timeout_s_ = INFINITY;
  std::atomic<double> idle_s_ = 0;
  std::jthread watchdog_;
};

}  // namespace

extern "C" Group* bench_new_mpi_group() { return new MpiGroup(); }

}  // namespace bench

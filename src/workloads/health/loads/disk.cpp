#include "disk.h"

#include <ATen/Parallel.h>
#include <sys/resource.h>

#include <atomic>
#include <deque>
#include <future>

#include "backends/backends.h"
#include "base/activity.h"
#include "base/host/host.h"
#include "base/interrupt.h"
#include "data/augment.h"
#include "data/readers/picture.h"
#include "results/text/wording.h"
#include "scratch_file.h"

namespace bench {
namespace {

constexpr int64_t kLeastTestBytes = 64 << 20;
constexpr int64_t kShareOfFreeSpace = 4;    // a quarter
constexpr int64_t kImageBytes = 112 << 10;  // about the mean of ImageNet's files

/// Runs `work` on each of so many threads, and gives the seconds until all have ended.
double seconds_on_threads(int64_t threads, const std::function<void()>& work) {
  const double began_s = steady_s();
  std::vector<std::future<void>> running(threads);
  for (std::future<void>& one : running) one = std::async(std::launch::async, work);
  for (std::future<void>& one : running) one.get();
  return steady_s() - began_s;
}

/// fsync cannot be interrupted, so a first small file says how much the disk takes in the time.
int64_t test_size(const DiskTask& task, int64_t free_bytes) {
  ScratchFile probe(task.folder);
  const double began_s = steady_s();
  probe.append(kLeastTestBytes / 2);
  probe.flush();
  const auto in_time =
      static_cast<int64_t>(static_cast<double>(probe.bytes()) / (steady_s() - began_s) * task.seconds);
  const int64_t most = std::min({in_time, task.most_bytes, free_bytes / kShareOfFreeSpace});
  return std::max<int64_t>(1, most / kLeastTestBytes) * kLeastTestBytes;
}

void test_large_file(const DiskTask& task, Disk& disk) {
  announce("writing a checkpoint");
  const int64_t size = test_size(task, disk.free_bytes);
  ScratchFile file(task.folder);
  double began_s = steady_s();
  while (file.bytes() < size && interrupts() == 0) file.append(kLeastTestBytes);
  if (interrupts() > 0) return;
  file.flush();
  if (!file.may_be_staged()) disk.write_bytes_per_s = static_cast<double>(size) / (steady_s() - began_s);
  disk.tested_bytes = size;

  announce("reading it back");
  // A fast disk takes under a second for it, which is too short to be steady.
  std::vector<char> buffer(1 << 20);
  double reading_s = 0;
  int64_t total = 0;
  do {
    disk.cold = file.evict();
    began_s = steady_s();
    for (int64_t offset = 0; offset < size && interrupts() == 0 && steady_s() - began_s < task.seconds;
         offset += std::ssize(buffer)) {
      file.read(offset, buffer);
      total += std::ssize(buffer);
    }
    reading_s += steady_s() - began_s;
  } while (disk.cold && reading_s < task.seconds / 2 && interrupts() == 0);
  if (interrupts() == 0) disk.read_bytes_per_s = static_cast<double>(total) / reading_s;
}

/// In a random order, as training reads them. A file without a name must be held open.
void test_small_files(const DiskTask& task, Disk& disk) {
  constexpr int64_t kMostFiles = 4000;
  announce("reading small files");
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit raised{std::clamp<rlim_t>(2 * kMostFiles, usual.rlim_cur, usual.rlim_max), usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);
  const ScopeExit restore([&] { setrlimit(RLIMIT_NOFILE, &usual); });
  const int64_t count =
      std::min({kMostFiles, disk.tested_bytes / kImageBytes, static_cast<int64_t>(raised.rlim_cur / 2)});

  std::deque<ScratchFile> files;
  const double began_s = steady_s();
  do {
    files.emplace_back(task.folder).append(kImageBytes);
    files.back().start_flush();
  } while (std::ssize(files) < count && interrupts() == 0 && steady_s() - began_s < task.seconds);
  for (const ScratchFile& file : files) {
    if (interrupts() == 0) file.flush();
  }

  double reading_s = 0;
  int64_t reads = 0;
  for (uint64_t pass = 0; reading_s < task.seconds / 2 && interrupts() == 0 && (pass == 0 || disk.cold);
       ++pass) {
    const auto evicted = std::ranges::count_if(files, &ScratchFile::evict);
    disk.cold = disk.cold && evicted >= std::ssize(files) * 19 / 20;
    const std::vector<int64_t> order = Random(pass, 0).permutation(std::ssize(files));
    std::atomic<size_t> next = 0;
    std::atomic<int64_t> done = 0;
    const double end_s = steady_s() + task.seconds;
    reading_s += seconds_on_threads(disk.readers, [&] {
      std::vector<char> buffer(kImageBytes);
      for (size_t i = 0; (i = next++) < order.size() && steady_s() < end_s && interrupts() == 0; ++done)
        files[order[i]].reopen_and_read(buffer);
    });
    reads += done;
  }
  if (interrupts() == 0) disk.files_per_s = static_cast<double>(reads) / reading_s;
}

/// 500 x 375, as most of ImageNet's are, with enough grain to take about kImageBytes.
std::string typical_jpeg() {
  io::Picture picture{375, 500};
  Random random(0, 0);
  for (int64_t pixel = 0; pixel < picture.rows * picture.columns; ++pixel) {
    const int64_t grey = 40 + pixel % picture.columns / 6 + random.below(58);
    for (const int64_t tint : {int64_t{0}, pixel / picture.columns / 8, random.below(30)})
      picture.rgb += static_cast<char>(grey + tint);
  }
  return io::encode_jpeg(picture, 94);
}

double decoded_per_s(int64_t threads, double seconds) {
  announce("decoding images");
  configure_process({.num_workers = 0});
  const std::string jpeg = typical_jpeg();
  std::atomic<int64_t> done = 0;
  const double end_s = steady_s() + seconds;
  const double took_s = seconds_on_threads(threads, [&] {
    at::init_num_threads();
    do {
      io::Picture picture = io::decode_picture(jpeg, io::Look::as_stored);
      const torch::Tensor whole =
          torch::from_blob(picture.rgb.data(), {1, picture.rows, picture.columns, 3}, torch::kByte);
      random_crop(whole.permute({0, 3, 1, 2}), 224, Random(done++, 0)).contiguous();
    } while (steady_s() < end_s && interrupts() == 0);
  });
  return static_cast<double>(done) / took_s;
}

}  // namespace

void check_disk_folder(const std::string& folder) {
  try {
    ScratchFile file(folder);
    const auto free_bytes = static_cast<int64_t>(std::filesystem::space(folder).available);
    if (free_bytes < kShareOfFreeSpace * kLeastTestBytes) {
      throw Error("'{}' is too full to test, with {} free; free 256 MiB, or give another --dir", folder,
                  report::size_text(static_cast<double>(free_bytes)));
    }
    file.append(kImageBytes);  // a quota does not show in the free space
    file.flush();
  } catch (const std::system_error& error) {
    throw Error("cannot write in '{}': {}; give another --dir", folder, error.code().message());
  }
}

Disk test_disk(const DiskTask& task) {
  Disk disk{.readers = io::usable_cores(), .file_bytes = kImageBytes};
  std::error_code absent;
  if (const auto shared = std::filesystem::space("/dev/shm", absent); !absent)
    disk.shared_memory_bytes = static_cast<int64_t>(shared.capacity);
  try {
    if (const auto space = std::filesystem::space(task.folder, absent); !absent)
      disk.free_bytes = static_cast<int64_t>(space.available);
    test_large_file(task, disk);
    if (interrupts() == 0) test_small_files(task, disk);
    const double decoded = interrupts() == 0 ? decoded_per_s(disk.readers, task.seconds / 3) : 0;
    if (interrupts() == 0) disk.decoded_per_s = decoded;
  } catch (const std::system_error& error) {
    (error.code() == std::errc::io_error ? disk.failure : disk.obstacle) = error.what();
  }
  return disk;
}

}  // namespace bench

// Can the disk keep a training job fed, and take its checkpoints?
#include "bench/base/text.h"
#include "checks.h"

namespace bench::health {
namespace {

using enum Outcome;

constexpr double kLeastBytesPerSecond = 100e6;  // a sound hard disk's
constexpr double kLeastFilesPerSecond = 500;
constexpr double kGibibyte = 1 << 30;
constexpr double kCheckpointBytes = 16e9;  // 8 billion weights in 16 bits
constexpr const char* kLocalDisk = "keep data on a local SSD, and give that as --dir";

HealthCheck reading(const char* name, const Disk& disk, double rate, double least,
                    std::string (*text)(double)) {
  if (!disk.cold)
    return judged(name, unread, "the folder's cache could not be emptied", "", "give a --dir on a disk");
  return judged(name, outcome_of(rate / least, 1), text(rate) + " with a cold cache",
                text(least) + " or more", kLocalDisk);
}

HealthCheck room(const char* name, int64_t bytes, double least, const char* advice) {
  return judged(name, outcome_of(static_cast<double>(bytes) / least, 1),
                report::size_text(static_cast<double>(bytes)), report::size_text(least) + " or more", advice);
}

}  // namespace

Checks disk_checks(const Disk& disk) {
  Checks checks;
  if (disk.failure)
    checks.push_back(
        judged("disk", failed, *disk.failure, "no error", "see dmesg, and trust it with no data"));
  if (disk.obstacle)
    checks.push_back(judged("disk test", doubtful, "it stopped at " + *disk.obstacle, "that it ends",
                            "raise that limit, or give another --dir"));
  if (const Reading rate = disk.write_bytes_per_s) {
    checks.push_back(judged("checkpoint", outcome_of(*rate / kLeastBytesPerSecond, 1),
                            fmt::format("{} with fsync, so an 8B model's 16 GB take {}",
                                        bandwidth_text(*rate), duration_text(kCheckpointBytes / *rate)),
                            bandwidth_text(kLeastBytesPerSecond) + " or more",
                            "save less often, or to a faster disk"));
  }
  if (disk.read_bytes_per_s)
    checks.push_back(
        reading("sequential read", disk, *disk.read_bytes_per_s, kLeastBytesPerSecond, bandwidth_text));
  if (disk.files_per_s) {
    checks.push_back(reading("small files", disk, *disk.files_per_s, kLeastFilesPerSecond,
                             [](double rate) { return three_digits(rate) + " a second"; }));
  }
  checks.push_back(room("free space", disk.free_bytes, 20 * kGibibyte,
                        "a large model's checkpoint may not fit; free some, or add a disk"));
  checks.push_back(disk.shared_memory_bytes
                       ? room("shared memory", *disk.shared_memory_bytes, kGibibyte,
                              "PyTorch's loader workers and NCCL crash when /dev/shm fills; start the "
                              "container with --shm-size 8g")
                       : judged("shared memory", unread, "there is no /dev/shm", "", "see df /dev/shm"));
  return checks;
}

HealthCheck feed_check(const Disk& disk) {
  const double wanted = disk.wanted_per_s.value();
  // However fast the disk is, the cores may be too few.
  const Reading fed = disk.cold || disk.decoded_per_s >= wanted ? disk.fed_per_s() : disk.decoded_per_s;
  if (!fed) return judged("data feed", unread, "no cold read was timed", "", "give a --dir on a disk");
  const bool by_disk = fed != disk.decoded_per_s;
  return judged("data feed", outcome_of(*fed / wanted, 1),
                fmt::format("{} JPEGs a second, which the {} limit", three_digits(*fed),
                            by_disk ? "disk's small files" : "cores"),
                fmt::format("the {} that ResNet-50 trains on here", three_digits(wanted)),
                by_disk ? "the GPUs would wait; pack the images into large files, or use a faster disk"
                        : "the GPUs would wait; get more cores, store smaller images, or decode on the GPU");
}

}  // namespace bench::health

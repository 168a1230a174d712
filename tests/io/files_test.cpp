#include "bench/io/files.h"

#include "bench/io/host.h"
#include "bench/io/safetensors.h"
#include "support/scratch.h"

namespace bench::io {
namespace {

using namespace std::string_literals;

TEST(Files, TextIsTheSameHoweverItWasSaved) {
  const Scratch scratch;
  for (const std::string& bytes :
       {"é\nb"s, "\xef\xbb\xbfé\r\nb"s, "é\rb"s, "\xff\xfe\xe9\0\r\0\n\0b\0"s, "\xfe\xff\0\xe9\0\n\0b"s}) {
    EXPECT_EQ(read_text(scratch.write("f", bytes), 100), "é\nb");
  }
  EXPECT_THAT(error_of([&] { read_text(scratch.path("f"), 2); }), HasSubstr("more than"));
  EXPECT_THAT(error_of([&] { read_text(scratch.path(), 100000); }), HasSubstr("directory"));
}

TEST(Files, ReplacingGoesThroughLinksAndLeavesNothingBehind) {
  const Scratch scratch;
  scratch.write("real", "old");
  std::filesystem::create_symlink("real", scratch.path("link"));
  check_writable(scratch.path("link"));
  EXPECT_EQ(read_file(scratch.path("real"), 9), "old");
  replace_file(scratch.path("link"), "new");
  EXPECT_EQ(read_file(scratch.path("real"), 9), "new");
  EXPECT_EQ(scratch.files(), 2);
}

TEST(Files, UnwritablePlacesAreNamed) {
  const Scratch scratch;
  EXPECT_THAT(error_of([&] { check_writable(scratch.path("absent/f")); }), HasSubstr("No such file"));
  EXPECT_THAT(error_of([&] { check_writable(scratch.path()); }), HasSubstr("Is a directory"));
  EXPECT_THAT(error_of([] { replace_file("/dev/full", "x"); }), HasSubstr("No space left"));
}

TEST(Host, TheTightestCgroupQuotaCounts) {
  const Scratch root;
  EXPECT_FALSE(quota_cores(root.path()));
  root.write("proc/self/cgroup", "0::/pod/job\n");
  root.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota_cores(root.path()), 2.5);
  root.write("proc/self/cgroup", "4:memory:/a\n3:cpu,cpuacct:/docker/1\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota_cores(root.path()), 0.5);
  root.write("proc/self/cgroup", "0::/pods.slice:cri-containerd:1\n");
  root.write("sys/fs/cgroup/pods.slice:cri-containerd:1/cpu.max", "300000 100000\n");
  EXPECT_EQ(quota_cores(root.path()), 3);
}

TEST(Host, StolenTimeAndMemoryErrorsAreRead) {
  const Scratch root;
  const int cpu = physical_cores()[0].cpu;
  root.write("proc/stat", fmt::format("cpu  1 1 1 1 1 1 1 9999\ncpu{} 100 20 30 7 7 7 7 50 0 0\n", cpu));
  EXPECT_DOUBLE_EQ(cpu_usage(root.path()).stolen_s, 0.5);
  EXPECT_DOUBLE_EQ(cpu_usage(root.path()).busy_s, 2);
  EXPECT_FALSE(memory_errors(root.path()));
  for (const std::string controller : {"mc0", "mc1"}) {
    root.write("sys/devices/system/edac/mc/" + controller + "/ce_count", "4\n");
    root.write("sys/devices/system/edac/mc/" + controller + "/ue_count", "1\n");
  }
  EXPECT_EQ(memory_errors(root.path()).value().corrected, 8);
  EXPECT_EQ(memory_errors(root.path()).value().uncorrected, 2);
}

TEST(Safetensors, EveryTruncationIsRefused) {
  const Scratch scratch;
  write_safetensors(scratch.path("w"), {{"a", {"F32", {2}, "12345678"}}, {"n", {"I64", {}, "abcdefgh"}}});
  EXPECT_EQ(read_safetensors(scratch.path("w")).at("a").bytes, "12345678");
  const std::string whole = read_file(scratch.path("w"), 1000);
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(error_of([&] { read_safetensors(scratch.write("cut", whole.substr(0, size))); }),
                HasSubstr("cannot load"));
  }
  write_safetensors(scratch.path("w"), {{"a", {"F32", {1 << 30, 1 << 30}, "1234"}}});
  EXPECT_THAT(error_of([&] { read_safetensors(scratch.path("w")); }), HasSubstr("do not match its shape"));
}

}  // namespace
}  // namespace bench::io

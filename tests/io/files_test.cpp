#include "bench/base/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files/secrets.h"
#include "base/host/host.h"
#include "bench/base/text.h"
#include "data/readers/safetensors.h"
#include "support/safetensors.h"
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

TEST(Files, Utf16NeedsItsMark) {
  const Scratch scratch;
  for (const std::string& bytes : {"a\0b\0"s, "\0a\0b"s})
    EXPECT_THAT(error_of([&] { read_text(scratch.write("f", bytes), 100); }),
                HasSubstr("UTF-16 with a byte-order mark"));
}

TEST(Files, APrivateFileIsPrivateAndItsOwnersAtEveryMoment) {
  namespace fs = std::filesystem;
  const Scratch scratch;
  const std::string path = scratch.write("mine", "old");
  const auto rights = [](const Path& file) {
    struct stat status = {};
    stat(file.c_str(), &status);
    return std::tuple(status.st_mode, status.st_uid, status.st_gid);
  };
  chmod(path.c_str(), 0640);
  ASSERT_TRUE(geteuid() != 0 || chown(path.c_str(), 1234, 5678) == 0);
  const auto before = rights(path);
  const auto fill = [&](const Write& write) {
    EXPECT_EQ(scratch.files(), 2);
    for (const auto& entry : fs::directory_iterator(scratch.path())) EXPECT_EQ(rights(entry), before);
    write("new");
  };
  stream_file(path, fill, path);
  replace_file(path, "newer");
  replace_file(scratch.path("beside"), "part", path);
  EXPECT_EQ(rights(path), before);
  EXPECT_EQ(rights(scratch.path("beside")), before);
  EXPECT_EQ(std::get<0>(rights(TemporaryFile().path())) & 0777U, 0600U);
}

TEST(Secrets, ACommandIsShownWithoutThem) {
  for (const auto& [command, shown] : std::vector<std::pair<std::string, std::string>>{
           {"HF_TOKEN=abc python a.py", "HF_TOKEN=*** python a.py"},
           {"OMP_NUM_THREADS=2 https_proxy='a b' X= run", "OMP_NUM_THREADS=2 https_proxy=*** X= run"},
           {"env DB_URL=\"x y\" CUDA_VISIBLE_DEVICES=0,1 run", "env DB_URL=*** CUDA_VISIBLE_DEVICES=0,1 run"},
           {"sh -c 'WANDB=abc run' lr=0.1", "sh -c 'WANDB=*** run' lr=0.1"},
           {"docker run -e 'MY_KEY=a b' image", "docker run -e 'MY_KEY=***' image"},
           {"run --token abc --api-key=def hub.password=ghi --max-tokens 5 --tokenizer x",
            "run --token *** --api-key=*** hub.password=*** --max-tokens 5 --tokenizer x"},
           {"bench --mirror https://me:p/w@d@host/x", "bench --mirror https://***@host/x"},
           {"run -H 'Authorization: Bearer abc' hf_0123456789abcdefgh",
            "run -H 'Authorization: Bearer ***' ***"},
           {"srun --export=ALL,WANDB_API_KEY=abc run", "srun --export=ALL,WANDB_API_KEY=*** run"},
           {"run --args model=m,token=abc +wandb.api_key=def",
            "run --args model=m,token=*** +wandb.api_key=***"},
           {R"(run 'https://host/d?sig=abc' -H 'X-API-Key: def' '{"token": "ghi"}')",
            R"(run 'https://host/d?***' -H 'X-API-Key: ***' '{"token": "***"}')"},
           {"old/bench --model lenet --time 1", "old/bench --model lenet --time 1"}})
    EXPECT_EQ(without_secrets(command), shown);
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
  root.write("proc/self/cgroup", "3:cpuacct,cpu:/docker/1\n");
  EXPECT_EQ(quota_cores(root.path()), 0.5);
  root.write("proc/self/cgroup", "0::/pods.slice:cri-containerd:1\n");
  root.write("sys/fs/cgroup/pods.slice:cri-containerd:1/cpu.max", "300000 100000\n");
  EXPECT_EQ(quota_cores(root.path()), 3);
}

TEST(Host, AGpuIsSeenWithoutItsDriverUnlessItIsHidden) {
  const ScopedVariable shown("CUDA_VISIBLE_DEVICES", "0");
  const Scratch root;
  root.write("dev/nvidiactl", "");
  root.write("sys/bus/pci/devices/a/vendor", "0x10de\n");
  root.write("sys/bus/pci/devices/a/class", "0x020000\n");
  EXPECT_FALSE(has_nvidia_gpu(root.path()));
  root.write("sys/bus/pci/devices/a/class", "0x030200\n");
  EXPECT_TRUE(has_nvidia_gpu(root.path()));
  for (const char* none : {"", "-1"}) {
    const ScopedVariable hidden("CUDA_VISIBLE_DEVICES", none);
    EXPECT_FALSE(has_nvidia_gpu(root.path()));
  }
}

TEST(Host, AnAmdGpuIsSeenButNotAnAmdChipset) {
  const Scratch root;
  root.write("sys/bus/pci/devices/a/vendor", "0x1002\n");
  for (const auto& [kind, is_gpu] :
       {std::pair("0x040300\n", false), {"0x030000\n", true}, {"0x120000\n", true}}) {
    root.write("sys/bus/pci/devices/a/class", kind);
    EXPECT_EQ(has_amd_gpu(root.path()), is_gpu) << kind;
  }
}

TEST(Host, TheNetworksRateIsThatOfThePortsThatRanksCanUse) {
  const Scratch root;
  root.write("sys/class/net/veth/speed", "10000\n");
  root.write("sys/class/net/virtio/device", "");
  root.write("sys/class/net/virtio/speed", "-1\n");
  EXPECT_FALSE(port_bytes_per_s(8, root.path()));
  root.write("sys/class/net/eth0/device", "");
  root.write("sys/class/net/eth0/speed", "25000\n");
  EXPECT_EQ(port_bytes_per_s(8, root.path()), 25e9 / 8);
  for (const std::string adapter : {"a", "b", "c"}) {
    root.write("sys/class/infiniband/" + adapter + "/ports/1/state",
               adapter == "c" ? "1: DOWN\n" : "4: ACTIVE\n");
    root.write("sys/class/infiniband/" + adapter + "/ports/1/rate", "400 Gb/sec (4X NDR)\n");
  }
  EXPECT_EQ(port_bytes_per_s(8, root.path()), 100e9);
  EXPECT_EQ(port_bytes_per_s(1, root.path()), 50e9);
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
  write_tensors(scratch.path("w"), {{"a", {"F32", {2}, "12345678"}}, {"n", {"I64", {}, "abcdefgh"}}});
  EXPECT_EQ(read_safetensors(scratch.path("w")).at("a").bytes, "12345678");
  const std::string whole = read_file(scratch.path("w"), 1000);
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(error_of([&] { read_safetensors(scratch.write("cut", whole.substr(0, size))); }),
                HasSubstr("cannot load"));
  }
  scratch.write("w", replace_all(whole, "[2]", "[3]"));
  EXPECT_THAT(error_of([&] { read_safetensors(scratch.path("w")); }), HasSubstr("do not match its shape"));
}

}  // namespace
}  // namespace bench::io

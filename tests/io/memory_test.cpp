#include "base/host/host.h"
#include "support/scratch.h"

namespace bench::io {
namespace {

TEST(AvailableMemory, IsTheLeastThatTheMachineAndAnyCgroupLeave) {
  const Scratch root;
  root.write("proc/meminfo", "MemTotal:  9000 kB\nMemAvailable:  4000 kB\n");
  EXPECT_EQ(available_bytes(root.path()), 4000 * 1024);

  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/memory.max", "1000\n");
  root.write("sys/fs/cgroup/job/memory.current", "700\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(available_bytes(root.path()), 600);

  root.write("proc/self/cgroup", "4:memory:/\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "500\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "300\n");
  root.write("sys/fs/cgroup/memory/memory.stat", "inactive_file 7\ntotal_inactive_file 50\n");
  EXPECT_EQ(available_bytes(root.path()), 250);
}

}  // namespace
}  // namespace bench::io

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace bench {

/// What mpirun does for ranks as they start: a table of keys, and a barrier, in version 1 of the Process
/// Management Interface that MPICH and its relatives speak.
class PmiServer {
 public:
  struct Reply {
    int64_t rank;
    std::string line;
  };

  /// MPICH names its shared memory after `job`, so no two jobs may have the same.
  PmiServer(int64_t ranks, std::string job) : ranks_(ranks), job_(std::move(job)) {}
  virtual ~PmiServer() = default;
  std::vector<Reply> answer(int64_t rank, const std::string& request);

  static std::string new_job_name();

 protected:
  virtual void put(const std::string& key, const std::string& value) = 0;
  virtual std::optional<std::string> get(const std::string& key) = 0;
  /// The ranks that may now leave the barrier.
  virtual std::vector<int64_t> enter_barrier(int64_t rank) = 0;

  int64_t ranks_;

 private:
  std::string job_;
};

/// With it bench is the parent of its local ranks, so it knows at once which of them has died, leaves none
/// behind, and opens no port, as mpirun would.
class LocalPmiServer : public PmiServer {
 public:
  explicit LocalPmiServer(int64_t ranks);

 private:
  void put(const std::string& key, const std::string& value) override { table_[key] = value; }
  std::optional<std::string> get(const std::string& key) override;
  std::vector<int64_t> enter_barrier(int64_t rank) override;

  std::vector<int64_t> waiting_;
  std::map<std::string, std::string> table_;
};

}  // namespace bench

#pragma once

// Each stage runs its experiments and judges what they observed.

#include "selftest/experiments/driver.h"
#include "selftest/knowledge.h"
#include "selftest/selftest.h"

namespace gpuready::selftest {

struct TestInput {
  const snapshot::Snapshot& snapshot;
  const catalog::Catalog& catalog;
  const Knowledge& known;
  const TestOptions& options;
  Supervision supervision;

  os::Seconds patience(int usual) const { return options.patience.value_or(os::Seconds(usual)); }
  KernelCode code() const {
    return {catalog.text_of("selftest/compute_70.ptx"), catalog.text_of("selftest/compute_80.ptx")};
  }
  void progress(const std::string& line) const { supervision.show_progress(line); }
};

struct Range {
  double low = 0;
  double high = 0;
};

GPUREADY_ENUM(Status, pass, fail)

struct Measurement {
  std::string name;
  std::string subject;
  Status status = Status::pass;
  std::optional<double> value;  // absent when the experiment did not get that far
  std::string unit;
  std::optional<std::vector<double>> expected;
  std::string detail;
  GPUREADY_FIELDS(name, subject, status, value, unit, expected, detail)

  // It fails if it is wrong or below the range. Faster than the datasheet is no fault.
  static Measurement of(const Reading& reading, const std::string& subject, std::optional<Range> range = {});
  static Measurement lost(const std::string& name, const std::string& subject, const StepResult& step);

  bool is_speed() const { return value && unit.ends_with("/s"); }
  bool is_slow() const { return value && expected && *value < expected->front(); }
  // "41.0 GB/s, expected 31.5 to 63.0"
  std::string describe() const;
};

// To three or four significant digits.
std::string figure(double value);

struct Results {
  report::Report report;
  std::vector<Measurement> measurements;

  // Joins it to an earlier finding of the same cause, or else adds it. If there are `topics`, that finding's
  // subject must mention one.
  void confirm(report::Finding finding, const Strings& topics = {});
};

struct Inventory {
  std::vector<Device> devices;  // those that can be tested
  std::size_t count = 0;        // all that CUDA sees
};

// With no device, there is an error that says why.
Inventory find_gpus(const TestInput& input, Results& results);

// Returns those that computed right. The others would only cast blame on their links.
std::vector<Device> test_gpus(const TestInput& input, std::vector<Device> devices, Results& results);
void test_pairs(const TestInput& input, const std::vector<Device>& offered, Results& results);

struct NcclVerdict {
  enum class State { untested, works, broken };

  State state = State::untested;
  os::VariableChanges changes;  // that it takes to work
};

NcclVerdict test_nccl(const TestInput& input, const std::vector<Device>& devices, Results& results);
void test_python(const TestInput& input, const Inventory& inventory, const NcclVerdict& nccl,
                 Results& results);

// What the stages share.

// For a step that failed, crashed or hung inside CUDA.
report::Finding step_finding(const TestInput& input, const StepResult& step, const std::string& subject);
// Adds the root cause that `explain` finds in a failure's output, unless it has been reported already.
void add_root_cause(const TestInput& input, std::string_view output, const std::string& subject,
                    report::Report& report);
// Those with room for NCCL or torch. The others are listed as not checked for `cause`.
std::vector<Device> roomy_devices(const TestInput& input, const std::vector<Device>& devices,
                                  const report::CauseId& cause, report::Report& report);
// Those that are no MIG instances.
std::vector<Device> whole_gpus(const std::vector<Device>& devices);
// Those that can be the ranks of one all-reduce: the whole GPUs, or else one MIG instance. What is left out
// is listed as not checked.
std::vector<Device> nccl_group(const std::vector<Device>& devices, report::Report& report);
// Best first: the environment's, as torch would load it, and then the system's.
Strings library_paths(const TestInput& input, const LibraryPlaces& places);
// Returns the path. A log is kept if it tells of a failure, or if the user asked for all.
std::optional<std::string> keep_log(const TestInput& input, const std::string& name, std::string_view text,
                                    Status status);
// "GPU 0", "GPUs 0, 1, 2"
std::string labels_of(const std::vector<Device>& devices);
// What this node is called, where several may share a host.
std::string node_name(const snapshot::Snapshot& snapshot);

}  // namespace gpuready::selftest

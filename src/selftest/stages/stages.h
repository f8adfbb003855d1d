#pragma once

// The stages of one node's test. Each runs its experiments, and judges their readings.

#include "os/terminal.h"
#include "selftest/experiments/cuda_context.h"
#include "selftest/knowledge.h"
#include "selftest/selftest.h"

namespace gpuready::selftest {

struct TestInput {
  const snapshot::Snapshot& snapshot;
  const catalog::Catalog& catalog;
  const Knowledge& data;
  const TestOptions& options;
  RunnerOptions runner_options{timeout(data.deadline.loading), [] { return true; }, os::print_to_stderr};

  os::Seconds timeout(int default_seconds) const {
    return options.timeout.value_or(os::Seconds(default_seconds));
  }
  KernelCode code() const {
    return {catalog.text_of("selftest/compute_70.ptx"), catalog.text_of("selftest/compute_80.ptx")};
  }
  void progress(const std::string& line) const { runner_options.show_progress(line); }
};

struct SpeedRange {
  double low = 0;
  double high = 0;
};

GPUREADY_ENUM(MeasurementStatus, pass, fail)

// A reading after it has been judged, as the JSON report shows it.
struct Measurement {
  std::string name;
  std::string subject;
  MeasurementStatus status = MeasurementStatus::pass;
  std::optional<double> value;  // absent if the step failed first
  std::string unit;
  std::optional<std::vector<double>> expected;
  std::string detail;
  GPUREADY_FIELDS(name, subject, status, value, unit, expected, detail)

  // It fails if the reading is wrong or below the range. A speed above the range passes.
  static Measurement of(const Reading& reading, const std::string& subject,
                        std::optional<SpeedRange> range = {});
  static Measurement failed(const std::string& name, const std::string& subject, const StepResult& step) {
    return {.name = name, .subject = subject, .status = MeasurementStatus::fail, .detail = step.describe()};
  }

  bool is_speed() const { return value && unit.ends_with("/s"); }
  bool is_slow() const { return value && expected && *value < expected->front(); }
  // "41.0 GB/s, expected 31.5 to 63.0". There must be a value.
  std::string describe() const;
};

struct TestResults {
  Report report;
  std::vector<Measurement> measurements;
};

struct Inventory {
  std::vector<Device> devices;  // only those that can be tested
  std::size_t count = 0;        // all that CUDA sees
};

struct NcclVerdict {
  bool is_broken = false;
  std::vector<Device> devices;  // the whole GPUs on which NCCL works
  os::VariableChanges changes;  // what it needs in order to work
};

// If it finds no device, it adds an error that says why.
Inventory find_gpus(const TestInput& input, Report& report);
// Returns the GPUs that passed. In later stages, a faulty GPU would make its links look broken.
std::vector<Device> test_gpus(const TestInput& input, const std::vector<Device>& devices,
                              TestResults& results);
void test_pairs(const TestInput& input, const std::vector<Device>& offered, TestResults& results);
NcclVerdict test_nccl(const TestInput& input, const std::vector<Device>& offered, TestResults& results);
void test_python(const TestInput& input, const Inventory& inventory, const NcclVerdict& nccl,
                 TestResults& results);

// Helpers that the stages share.

inline int interrupted_status() {
  return 128 + os::interruption();
}

// Merges `finding` into the first one that has the same cause and satisfies `is_same_fault`, or else adds it.
void merge_finding(Report& report, Finding finding, const std::function<bool(const Finding&)>& is_same_fault);
// The finding for a step that failed, crashed or hung inside CUDA.
Finding step_finding(const TestInput& input, const StepResult& step, const std::string& subject);
// Adds the root cause that `explain` finds in `output`, unless the report has that cause already.
void add_root_cause(const TestInput& input, std::string_view output, const std::string& subject,
                    Report& report);
// The GPUs with enough free memory for NCCL or torch. The others are listed as not checked for `cause`.
std::vector<Device> devices_with_free_memory(const TestInput& input, const std::vector<Device>& devices,
                                             const report::CauseId& cause, Report& report);
// Leaves out MIG instances.
std::vector<Device> whole_gpus(const std::vector<Device>& devices);
// The ranks of one all-reduce: the whole GPUs, or else one MIG instance. The rest is listed as not checked.
std::vector<Device> nccl_group(const std::vector<Device>& devices, Report& report);
// In order of preference: the library that torch would load, and then the system's.
Strings library_paths(const TestInput& input, const LibraryLocations& locations);
// Saves the log of a failure, or any log with --logs, and returns its path.
std::optional<std::string> save_log(const TestInput& input, const std::string& name, std::string_view text,
                                    MeasurementStatus status);

// Three or four significant digits.
std::string format_speed(double value);
// "GPU 0", "GPUs 0, 1, 2"
std::string describe_devices(const std::vector<Device>& devices);
// Prefers the names that NCCL and Slurm use, because several nodes may share a host.
std::string node_name(const snapshot::Snapshot& snapshot);
// Aligns the first column to the left and the others to the right. The last column is not padded.
Strings draw_table(const std::vector<Strings>& rows);

}  // namespace gpuready::selftest

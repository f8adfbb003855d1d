// The `python` stage: data/selftest/stack.py runs the user's torch and extensions, as a worker.
#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"
#include "formats/json_codec.h"
#include "os/file_writing.h"
#include "selftest/stages/stages.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr const char* k_distributed = "torch.distributed";

// The argument of stack.py.
struct ScriptConfig {
  Strings steps;
  std::vector<int> gpus;
  int gpu_count = 0;  // how many GPUs torch must see; 0 skips that check
  int rank = 0;
  int size = 1;
  std::map<std::string, PackageTest> packages;
  int descriptor = -1;
  GPUREADY_FIELDS(steps, gpus, gpu_count, rank, size, packages, descriptor)
};

// For an extension that the data does not know: the top-level package that holds its library.
std::optional<std::string> extension_module(const snapshot::Environment& environment,
                                            const snapshot::Package& package) {
  for (const snapshot::Binary& binary : environment.binaries) {
    if (binary.package == package.name && binary.links_torch && binary.use != snapshot::Use::unlikely) {
      const std::string path = environment.short_path(binary.path);
      const std::string top = path.substr(0, path.find_first_of("/."));
      const std::string same_name = replace_all(package.name, "-", "_");
      if (has(package.modules, same_name) || has(package.modules, top)) {
        return has(package.modules, same_name) ? same_name : top;
      }
    }
  }
  return std::nullopt;
}

// One process runs several steps, and the script prints a marker before the output of each.
// untranslated: the script's marker
std::string_view own_output(const StepResult& step) {
  const std::string mark = fmt::format("gpuready runs {}\n", step.name);
  return contains(step.log, mark) ? text_between(step.log, mark, "gpuready runs ") : step.log;
}

Strings failure_evidence(const StepResult& step, const ExperimentResult& outcome) {
  // An exception's message can be very long, and its start matters most.
  Strings evidence = last_lines(step.error, SIZE_MAX);
  evidence.resize(std::min<std::size_t>(evidence.size(), 4));
  if (!step.activity.empty()) {
    evidence.push_back(tr("last activity: {activity}", step.activity));
  }
  // After a crash, Python's fault handler prints the innermost call first.
  const Strings calls = last_lines(split_once(own_output(step), "Current thread ").second, SIZE_MAX);
  if (step.state == StepState::failed) {
    append(evidence, last_lines(outcome.note(step.name), 1));
  } else if (calls.size() > 1) {
    evidence.push_back(calls[1]);
  } else {
    append(evidence, last_lines(own_output(step), 3));
  }
  return evidence;
}

std::string describe_symptom(StepState state) {
  switch (state) {
    case StepState::hung:
      return tr("Python hangs.");
    case StepState::crashed:
      return tr("Python crashes.");
    case StepState::done:
      return tr("The result is wrong.");
    default:
      return "";
  }
}

class PythonStage {
public:
  PythonStage(const TestInput& input, std::vector<Device> devices, std::string folder, TestResults& results)
      : m_input(input),
        m_environment(*input.snapshot.environment),
        m_devices(std::move(devices)),
        m_folder(std::move(folder)),
        m_results(results) {}

  void run(std::size_t gpu_count, const NcclVerdict& nccl) {
    m_changes = nccl.changes;
    if (nccl.is_broken) {
      m_results.report.skip({cause::python_test_failed},
                            tr("torch.distributed cannot work while NCCL does not"));
    }
    ScriptConfig config{{"torch", "training"},
                        mapped(m_devices, [](const Device& d) { return d.ordinal; }),
                        static_cast<int>(gpu_count)};
    choose_packages(config.steps);
    config.packages = m_packages;
    m_ranks = nccl_group(m_devices, m_results.report);
    // A single rank runs in the same process, because importing torch again would take seconds.
    const bool in_same_process = m_ranks.size() == 1 && m_ranks.front().ordinal == m_devices.front().ordinal;
    if (!nccl.is_broken && in_same_process) {
      config.steps.emplace_back(k_distributed);
    }
    const ExperimentResult outcome = run_experiments({experiment(config)}, m_input.runner_options).front();
    save_log(m_input, "python", outcome.log, MeasurementStatus::pass);
    for (const StepResult& step : outcome.steps) {
      judge(step, outcome);
    }
    if (!nccl.is_broken && !in_same_process && outcome.steps[1].state == StepState::done) {
      sum_across_gpus();
    }
    m_results.report.sections.push_back(std::move(m_section));
  }

private:
  void choose_packages(Strings& steps) {
    const Device& device = m_devices.front();
    for (const snapshot::Package& package : m_environment.packages) {
      const PackageTest* listed = find_mapped(m_input.data.package, package.name);
      const auto module = package.name == "torch" ? std::nullopt : extension_module(m_environment, package);
      if (listed == nullptr && !module) {
        continue;
      }
      PackageTest test = listed != nullptr ? *listed : PackageTest{*module};
      if (device.capability < test.oldest_capability.value_or(0) ||
          device.capability > test.newest_capability.value_or(INT_MAX)) {
        test.check.reset();
        m_results.report.skip(
            {cause::python_test_failed},
            tr("{package} does not support the {model}, so it was only imported", package.name, device.name));
      }
      if (m_packages.emplace(package.name, test).second) {
        steps.push_back(package.name);
      }
    }
  }

  Experiment experiment(const ScriptConfig& config) const {
    const auto work = [this, config](const Strings& steps, const StepReporter& reporter) {
      ScriptConfig own = config;
      own.steps = steps;
      own.descriptor = reporter.descriptor();
      const std::string& python = m_environment.python.interpreter;
      const std::error_code error = os::exec(
          {python, "-u", "-X", "faulthandler", join_path(m_folder, "stack.py"), formats::json_line(own)});
      throw WorkerError(tr("cannot start {program}: {reason}", python, error.message()));
    };
    os::VariableChanges variables = m_changes;
    variables["NCCL_DEBUG"] = "WARN";
    return {config.steps, work, m_input.timeout(m_input.data.deadline.python),
            static_cast<int>(config.steps.size()), variables};
  }

  void sum_across_gpus() {
    ExperimentRunner runner(m_input.runner_options);
    std::vector<const ExperimentResult*> outcomes;
    for (const Device& device : m_ranks) {
      Experiment rank = experiment({.steps = {k_distributed},
                                    .gpus = {device.ordinal},
                                    .rank = static_cast<int>(outcomes.size()),
                                    .size = static_cast<int>(m_ranks.size())});
      rank.timeout = m_input.timeout(m_input.data.deadline.nccl);
      rank.restarts = 0;
      outcomes.push_back(&runner.start(std::move(rank)));
    }
    const auto has_failed = [](const ExperimentResult* outcome) {
      return outcome->first_failure() != nullptr || any(outcome->steps.back().readings, is_wrong);
    };
    runner.wait([&] { return any(outcomes, has_failed); });
    runner.stop();
    const ExperimentResult& reported =
        any(outcomes, has_failed) ? **first(outcomes, has_failed) : *outcomes.front();
    StepResult step = reported.first_failure() != nullptr ? *reported.first_failure() : reported.steps.back();
    step.name = k_distributed;
    judge(step, reported);
  }

  void judge(const StepResult& step, const ExperimentResult& outcome) {
    const std::string name = step.name == k_start_step ? "torch" : step.name;
    const std::string title = m_environment.package(name) != nullptr ? m_environment.title_of(name) : name;
    const std::vector<Device> gpus = name == k_distributed ? m_ranks : std::vector{m_devices.front()};
    const std::string subject = describe_devices(name == "torch" ? m_devices : gpus);
    if (step.has_failed()) {
      m_results.measurements.push_back(Measurement::failed(name, subject, step));
      add_failure(name, title, step, failure_evidence(step, outcome));
    } else if (!step.readings.empty()) {
      Reading reading = step.readings.front();
      reading.name = name;
      m_results.measurements.push_back(Measurement::of(reading, subject));
      if (reading.wrong) {
        add_failure(name, title, step, {*reading.wrong});
      } else if (name == k_distributed && !m_changes.empty()) {
        m_section.rows.push_back({title, tr("{result}, with the fix for NCCL", reading.detail)});
      } else {
        m_section.rows.push_back({title, reading.detail});
      }
    } else if (step.state == StepState::skipped) {
      m_section.rows.push_back({title, tr("imports")});
      m_results.report.skip({cause::python_test_failed},
                            tr("{package} was only imported: {reason}", name, step.error));
    } else if (step.state == StepState::not_reached) {
      m_results.report.skip({cause::python_test_failed},
                            tr("the remaining packages cannot be run while torch does not start"));
    }
  }

  void add_failure(const std::string& name, const std::string& title, const StepResult& step,
                   const Strings& evidence) {
    m_section.rows.push_back({title, tr("FAILED")});
    Finding finding{cause::python_test_failed, Severity::error, title, tr("It fails its test on the GPU."),
                    evidence};
    finding.values[fix::python] = {m_environment.python.interpreter};
    finding.remedies = checks::remedies_in(m_environment, m_input.catalog, name == "torch" ? "" : name);
    if (name != "torch" && m_environment.package(name) != nullptr) {
      finding.values[fix::package] = {name};
    }
    if (step.was_loading) {
      finding.id = cause::import_failed;
      finding.summary = tr("It cannot be imported.");
      finding.values[fix::repair] = {"--python", m_environment.python.interpreter};
      // untranslated: Python code
      finding.values[fix::statement] = {
          m_packages.contains(name) ? "import torch, " + m_packages.at(name).module : "import torch"};
    } else if (step.name == k_start_step) {
      finding.summary = tr("CUDA offers a GPU, but torch cannot start on it.");
    } else if (name == k_distributed) {
      finding.id = cause::nccl_failed;
      finding.summary = tr("An all-reduce through torch fails.");
      if (!m_input.options.stages.contains(TestStage::nccl)) {
        finding.values[fix::untried] = {};
      }
    }
    finding.summary = join_sentences({finding.summary, describe_symptom(step.state)});
    const std::string_view output = own_output(step);
    if (const auto log = save_log(m_input, "python-" + name, output, MeasurementStatus::fail)) {
      finding.values[fix::log] = {*log};
    }
    m_results.report.add(std::move(finding));
    add_root_cause(m_input, output, title, m_results.report);
  }

  const TestInput& m_input;
  const snapshot::Environment& m_environment;
  std::vector<Device> m_devices;
  std::vector<Device> m_ranks;
  std::map<std::string, PackageTest> m_packages;
  std::string m_folder;
  TestResults& m_results;
  os::VariableChanges m_changes;
  report::Section m_section{tr("Python, on the GPU")};
};

Result<os::TemporaryFolder> write_scripts(const catalog::Catalog& catalog) {
  os::TemporaryFolder folder = TRY(os::TemporaryFolder::create());
  for (const char* name : {"stack.py", "extensions.py"}) {
    TRY(os::write_file(join_path(folder.path(), name), catalog.text_of(join_path("selftest", name))));
  }
  return folder;
}

}  // namespace

void test_python(const TestInput& input, const Inventory& inventory, const NcclVerdict& nccl,
                 TestResults& results) {
  const auto& environment = input.snapshot.environment;
  if (!environment) {
    const std::string reason = input.snapshot.no_environment.value_or(tr("none was looked for"));
    return results.report.skip({cause::python_test_failed},
                               tr("no Python environment was found: {reason}", reason));
  }
  if (!environment->torch) {
    return results.report.skip({cause::python_test_failed}, checks::no_torch_reason());
  }
  std::vector<Device> devices =
      devices_with_free_memory(input, inventory.devices, cause::python_test_failed, results.report);
  if (devices.empty()) {
    return;
  }
  const auto folder = write_scripts(input.catalog);
  if (!folder) {
    Finding finding{cause::disk_full, Severity::error, tr("temporary folder"),
                    tr("The Python tests could not be written out.")};
    finding.evidence = {folder.error().message};
    return results.report.add(std::move(finding));
  }
  input.progress(tr("Running torch and its extensions in {folder}", environment->python.prefix));
  // torch may count through NVML, which sees GPUs and not their MIG instances.
  const bool has_mig = whole_gpus(inventory.devices).size() < inventory.devices.size();
  PythonStage(input, std::move(devices), folder->path(), results).run(has_mig ? 0 : inventory.count, nccl);
}

}  // namespace gpuready::selftest

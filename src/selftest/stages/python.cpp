// The user's own torch and extensions, run by data/selftest/stack.py.
#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"
#include "os/file_writing.h"
#include "selftest/stages/remedies.h"
#include "selftest/wire.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr const char* k_distributed = "torch.distributed";

struct ScriptOrders {
  Strings steps;
  std::vector<int> gpus;
  int gpu_count = 0;  // 0 where torch need not agree with it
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
      const std::string namesake = replace_all(package.name, "-", "_");
      if (has(package.modules, namesake) || has(package.modules, top)) {
        return has(package.modules, namesake) ? namesake : top;
      }
    }
  }
  return std::nullopt;
}

class PythonStage {
public:
  PythonStage(const TestInput& input, std::vector<Device> devices, std::string folder, Results& results)
      : m_input(input),
        m_environment(*input.snapshot.environment),
        m_devices(std::move(devices)),
        m_folder(std::move(folder)),
        m_results(results) {}

  void run(std::size_t gpu_count, const NcclVerdict& nccl) {
    m_changes = nccl.changes;
    bool distributed = nccl.state != NcclVerdict::State::broken;
    if (!distributed) {
      m_results.report.skip({cause::python_test_failed}, "torch.distributed cannot work while NCCL does not");
    }
    ScriptOrders orders{{"torch", "training"},
                        mapped(m_devices, [](const Device& d) { return d.ordinal; }),
                        static_cast<int>(gpu_count)};
    choose_packages(orders);
    m_ranks = nccl_group(m_devices, m_results.report);
    // One GPU needs no second process, whose import of torch would take seconds.
    if (m_ranks.size() == 1 && m_ranks.front().ordinal == m_devices.front().ordinal &&
        std::exchange(distributed, false)) {
      orders.steps.emplace_back(k_distributed);
    }
    const Trial trial = run_experiments({experiment(orders)}, m_input.supervision).front();
    keep_log(m_input, "python", trial.log, Status::pass);
    for (const StepResult& step : trial.steps) {
      judge(step, trial);
    }
    if (distributed && trial.steps[1].ending == Ending::done) {
      sum_across_gpus();
    }
    m_results.report.sections.push_back(std::move(m_section));
  }

private:
  void choose_packages(ScriptOrders& orders) const {
    const Device& device = m_devices.front();
    for (const snapshot::Package& package : m_environment.packages) {
      const auto known = m_input.known.package.find(package.name);
      const auto module = package.name == "torch" ? std::nullopt : extension_module(m_environment, package);
      if (known == m_input.known.package.end() && !module) {
        continue;
      }
      PackageTest test = known != m_input.known.package.end() ? known->second : PackageTest{*module};
      if (device.capability < test.oldest_capability.value_or(0) ||
          device.capability > test.newest_capability.value_or(INT_MAX)) {
        test.check.reset();
        m_results.report.skip(
            {cause::python_test_failed},
            fmt::format("{} does not support the {}, so it was only imported", package.name, device.name));
      }
      if (orders.packages.emplace(package.name, test).second) {
        orders.steps.push_back(package.name);
      }
    }
  }

  Experiment experiment(const ScriptOrders& orders) const {
    const auto work = [this, orders](const Strings& steps, const Reporter& reporter) {
      ScriptOrders own = orders;
      own.steps = steps;
      own.descriptor = reporter.descriptor();
      const std::string& python = m_environment.python.interpreter;
      const std::error_code error =
          os::become({python, "-u", "-X", "faulthandler", join_path(m_folder, "stack.py"), to_wire(own)});
      throw Failure(fmt::format("cannot start {}: {}", python, error.message()));
    };
    os::VariableChanges variables = m_changes;
    variables["NCCL_DEBUG"] = "WARN";
    return {orders.steps, work, m_input.patience(m_input.known.deadline.python),
            static_cast<int>(orders.steps.size()), variables};
  }

  void sum_across_gpus() {
    Supervisor supervisor(m_input.supervision);
    std::vector<const Trial*> trials;
    for (const Device& device : m_ranks) {
      Experiment rank = experiment({.steps = {k_distributed},
                                    .gpus = {device.ordinal},
                                    .rank = static_cast<int>(trials.size()),
                                    .size = static_cast<int>(m_ranks.size())});
      rank.patience = m_input.patience(m_input.known.deadline.nccl);
      rank.restarts = 0;
      trials.push_back(&supervisor.start(std::move(rank)));
    }
    const auto has_failed = [](const Trial* trial) {
      return trial->first_fault() != nullptr || any(trial->steps.back().readings, [](const Reading& reading) {
               return reading.wrong.has_value();
             });
    };
    supervisor.wait([&] { return any(trials, has_failed); });
    supervisor.stop();
    const Trial& telling = any(trials, has_failed) ? **first(trials, has_failed) : *trials.front();
    StepResult step = telling.first_fault() != nullptr ? *telling.first_fault() : telling.steps.back();
    step.name = k_distributed;
    judge(step, telling);
  }

  void judge(const StepResult& step, const Trial& trial) {
    const std::string name = step.name == k_start ? "torch" : step.name;
    const std::string title = m_environment.package(name) != nullptr ? m_environment.title_of(name) : name;
    const std::string subject = name == "torch" || name == k_distributed
                                    ? labels_of(name == "torch" ? m_devices : m_ranks)
                                    : m_devices.front().label();
    if (step.went_wrong()) {
      m_results.measurements.push_back(Measurement::lost(name, subject, step));
      m_section.rows.push_back({title, "FAILED"});
      Strings evidence = first_lines(step);
      append(evidence, step.ending == Ending::failed ? last_lines(trial.note(step.name), 1)
                                                     : crash_lines(own_output(step)));
      add_failure(name, title, step,
                  step.ending == Ending::hung      ? "hangs"
                  : step.ending == Ending::crashed ? "crashes"
                                                   : "fails",
                  evidence);
    } else if (!step.readings.empty()) {
      Reading reading = step.readings.front();
      reading.name = name;
      m_results.measurements.push_back(Measurement::of(reading, subject));
      const bool cured = name == k_distributed && !m_changes.empty();
      m_section.rows.push_back(
          {title, reading.wrong ? "FAILED" : reading.detail + (cured ? ", with the fix for NCCL" : "")});
      if (reading.wrong) {
        add_failure(name, title, step, "gives a wrong result", {*reading.wrong});
      }
    } else if (step.ending == Ending::skipped) {
      m_section.rows.push_back({title, "imports"});
      m_results.report.skip({cause::python_test_failed},
                            fmt::format("{} was only imported: {}", name, step.problem));
    } else if (step.ending == Ending::not_reached) {
      m_results.report.skip({cause::python_test_failed},
                            "the remaining packages cannot be run while torch does not start");
    }
  }

  // A process runs several steps, and the script marks where the output of each begins.
  static std::string_view own_output(const StepResult& step) {
    const std::string mark = fmt::format("gpuready runs {}\n", step.name);
    return contains(step.log, mark) ? split_once(split_once(step.log, mark).second, "gpuready runs ").first
                                    : step.log;
  }

  // An exception's message can run to pages, and starts with what matters.
  static Strings first_lines(const StepResult& step) {
    Strings evidence = last_lines(step.problem, SIZE_MAX);
    evidence.resize(std::min<std::size_t>(evidence.size(), 4));
    append(evidence, step.activity.empty() ? Strings() : Strings{"while " + step.activity});
    return evidence;
  }

  // Python's fault handler prints the innermost call first.
  static Strings crash_lines(std::string_view log) {
    const Strings calls = last_lines(split_once(log, "Current thread ").second, SIZE_MAX);
    return calls.size() > 1 ? Strings{calls[1]} : last_lines(log, 3);
  }

  void add_failure(const std::string& name, const std::string& title, const StepResult& step,
                   std::string_view what, const Strings& evidence) {
    report::Finding finding{cause::python_test_failed,
                            report::Severity::error,
                            title,
                            fmt::format("Run on the GPU, it {}.", what),
                            evidence,
                            {{fix::python, {m_environment.python.interpreter}}}};
    finding.remedies = checks::remedies_in(m_environment, m_input.catalog, name == "torch" ? "" : name);
    if (name != "torch" && m_environment.package(name) != nullptr) {
      finding.values[fix::package] = {name};
    }
    if (step.was_loading) {
      finding.id = cause::import_failed;
      finding.summary = fmt::format("Importing it {}.", what);
      finding.values[fix::statement] = {
          fmt::format("import torch{}",
                      name == "torch" ? "" : fmt::format(", {}", split_once(step.activity, " ").second))};
    } else if (step.name == k_start) {
      finding.summary = fmt::format("CUDA offers a GPU, but when torch starts on it, it {}.", what);
    } else if (name == k_distributed) {
      finding.id = cause::nccl_failed;
      finding.summary = fmt::format("An all-reduce through torch {}.", what);
      if (!m_input.options.stages.contains(TestStage::nccl)) {
        finding.values[fix::untried] = {};
      }
    }
    const std::string_view output = own_output(step);
    if (const auto log = keep_log(m_input, "python-" + name, output, Status::fail)) {
      finding.values[fix::log] = {*log};
    }
    m_results.report.add(std::move(finding));
    add_root_cause(m_input, output, title, m_results.report);
  }

  const TestInput& m_input;
  const snapshot::Environment& m_environment;
  std::vector<Device> m_devices;
  std::vector<Device> m_ranks;
  std::string m_folder;
  Results& m_results;
  os::VariableChanges m_changes;
  report::Section m_section{"Python, on the GPU"};
};

Result<os::TemporaryFolder> write_scripts(const catalog::Catalog& catalog) {
  auto folder = os::TemporaryFolder::create();
  for (const char* name : {"stack.py", "extensions.py"}) {
    const auto written =
        folder ? os::write_file(join_path(folder->path(), name), catalog.text_of(join_path("selftest", name)))
               : Result<void>();
    if (!written) {
      return fail(written.error());
    }
  }
  return folder;
}

}  // namespace

void test_python(const TestInput& input, const Inventory& inventory, const NcclVerdict& nccl,
                 Results& results) {
  const auto& environment = input.snapshot.environment;
  if (!environment || !environment->torch) {
    results.report.skip({cause::python_test_failed},
                        environment ? std::string(checks::k_no_torch)
                                    : "no Python environment was found: " +
                                          input.snapshot.no_environment.value_or("none was looked for"));
    return;
  }
  std::vector<Device> devices =
      roomy_devices(input, inventory.devices, cause::python_test_failed, results.report);
  if (devices.empty()) {
    return;
  }
  const auto folder = write_scripts(input.catalog);
  if (!folder) {
    results.report.add({cause::disk_full,
                        report::Severity::error,
                        "temporary folder",
                        "The Python tests could not be written out.",
                        {folder.error().message}});
    return;
  }
  input.progress("Running torch and its extensions in " + environment->python.prefix);
  // torch may count through NVML, which sees GPUs and not their MIG instances.
  const bool split = whole_gpus(inventory.devices).size() < inventory.devices.size();
  PythonStage(input, std::move(devices), folder->path(), results).run(split ? 0 : inventory.count, nccl);
}

}  // namespace gpuready::selftest

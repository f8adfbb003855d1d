// Whether a program started here reaches a GPU. Many faults give the same symptom: no kernel module,
// libraries of another version, a container or job that was given no GPU, or CUDA_VISIBLE_DEVICES. This check
// reports the one that explains the facts.
#include "checks/fix_values.h"
#include "checks/registry.h"
#include "formats/packaging/version.h"
#include "nvidia/api/nvml.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

class GpuAccessChecker {
public:
  GpuAccessChecker(const CheckInput& input, Report& report) : m_input(input), m_report(report) {}

  void run() {
    if (m_nvml.state == snapshot::NvmlState::hung) {
      m_report.add({cause::gpu_hardware_fault,
                    Severity::error,
                    tr("NVIDIA driver"),
                    tr("The driver does not answer."),
                    {m_nvml.error},
                    {{fix::reset, {}}}});
      m_report.skip({cause::driver_library_mismatch, cause::gpu_not_visible},
                    tr("the driver cannot be reached"));
      return;
    }
    check_versions();
    if (snapshot::driver_is_reachable(m_input.snapshot.machine)) {
      check_libcuda();
      check_visible_devices();
    } else if (!m_report.has_finding(cause::driver_library_mismatch)) {
      report_unreachable_driver();
    }
  }

private:
  Strings hardware_evidence() const {
    Strings evidence;
    if (!m_gpus.empty()) {
      const Strings gpus = mapped(
          m_gpus, [](const snapshot::Gpu& gpu) { return tr("{gpu} at {address}", gpu.name, gpu.address); });
      evidence.push_back(tr("on the PCI bus: {gpus}", format_list(gpus, 2)));
    }
    if (m_nvml.state == snapshot::NvmlState::failed) {
      evidence.push_back(m_nvml.error);
    }
    return evidence;
  }

  void report_container(const std::string& summary, const std::string& evidence) {
    Finding finding{cause::gpu_not_visible,
                    Severity::error,
                    tr("{runtime} container", *m_host.container),
                    summary,
                    hardware_evidence(),
                    launch_flag_values(m_input)};
    finding.evidence.push_back(evidence);
    finding.values[fix::not_passed] = {};
    if (!m_driver.module_loaded && !m_host.wsl) {
      finding.evidence.push_back(
          tr("no NVIDIA kernel module shows either, so the host may lack its driver too"));
    }
    m_report.add(std::move(finding));
  }

  void report_unreachable_driver() {
    const bool has_hardware = !m_gpus.empty() || m_driver.module_loaded || m_driver.device_nodes;
    const Severity severity = has_hardware ? Severity::error : Severity::warning;
    // A scheduler hides the GPUs that it did not grant, and then NVML lists none or is refused.
    const bool is_hidden =
        m_nvml.state == snapshot::NvmlState::working || m_nvml.error_code == nvidia::nvml::k_no_permission ||
        (m_driver.module_loaded && !m_host.container && m_nvml.state != snapshot::NvmlState::absent);
    report::FixValues values = launch_flag_values(m_input);
    if (m_host.in_job && (!has_hardware || is_hidden)) {
      values[fix::not_granted] = {};
      m_report.add({cause::gpu_not_visible, severity, tr("{scheduler} job", m_host.scheduler.value_or("")),
                    tr("This job has no GPU."), hardware_evidence(), values});
    } else if (m_host.container && has_hardware && !m_driver.nouveau_loaded) {
      report_container(tr("The machine has a GPU, but this container cannot use it."),
                       m_driver.device_nodes ? tr("the driver's libraries are missing or fail here")
                                             : tr("there is no /dev/nvidia0"));
    } else if (m_host.wsl) {
      m_report.add({cause::driver_not_loaded,
                    severity,
                    "WSL",
                    tr("Windows offers no NVIDIA GPU to this Linux."),
                    hardware_evidence(),
                    {{fix::wsl, {}}}});
    } else if (has_hardware) {
      report_missing_driver();
    } else {
      values[fix::absent] = {};
      if (m_host.container) {
        values[fix::not_passed] = {};
      }
      m_report.add({cause::gpu_not_visible,
                    Severity::note,
                    m_host.scheduler ? tr("login node") : tr("this machine"),
                    m_host.scheduler ? tr("There is no GPU here, as is usual where jobs are submitted.")
                                     : tr("No NVIDIA GPU was found here."),
                    {},
                    values});
    }
  }

  void report_missing_driver() {
    Finding finding{cause::driver_not_loaded, Severity::error, tr("NVIDIA driver"),
                    tr("There is a GPU, but its driver is not running."), hardware_evidence()};
    const bool uses_vfio = any(m_input.snapshot.machine.pci, [](const snapshot::PciDevice& device) {
      return device.role == snapshot::PciRole::gpu && device.driver == "vfio-pci";
    });
    if (m_driver.module_loaded && m_nvml.state == snapshot::NvmlState::absent) {
      finding.summary = tr("The driver's kernel module is loaded, but its libraries are not installed.");
      finding.values[fix::not_installed] = {};
    } else if (m_driver.module_loaded) {
      finding.summary = tr("The driver's kernel module is loaded, but it offers no GPU.");
      finding.values[fix::failed] = {};
    } else if (uses_vfio) {
      finding.summary =
          tr("The GPU is set aside for virtual machines (vfio-pci), so the NVIDIA driver cannot have it.");
      finding.values[fix::vfio] = {};
    } else {
      add_why_module_is_not_loaded(finding);
    }
    const auto install =
        catalog::for_system(m_input.catalog.surroundings.driver_install, m_host.system_family);
    if (install && finding.values.contains(fix::not_installed) && !m_host.container) {
      finding.remedies = {{.action = report::Action::script_install, .script = *install}};
    }
    m_report.add(std::move(finding));
  }

  void add_why_module_is_not_loaded(Finding& finding) const {
    finding.values[m_driver.module_installed == true ? fix::installed : fix::not_installed] = {};
    if (m_driver.module_installed) {
      finding.evidence.push_back(*m_driver.module_installed
                                     ? tr("kernel {version} has an nvidia module installed", m_host.kernel)
                                     : tr("kernel {version} has no nvidia module installed", m_host.kernel));
    }
    if (m_driver.nouveau_loaded) {
      finding.evidence.push_back(
          tr("nouveau, Linux's own display driver, is loaded; it has no CUDA and keeps NVIDIA's driver out"));
      finding.values[fix::nouveau] = {};
    }
    if (m_driver.secure_boot == true) {
      finding.evidence.push_back(
          tr("Secure Boot is on, so the kernel refuses a module that is not signed with an enrolled key"));
      finding.values[fix::secure_boot] = {};
    }
  }

  void report_mismatch(const std::string& subject, const std::string& summary, const Strings& evidence,
                       const report::FixValues& values) {
    m_report.add({cause::driver_library_mismatch, Severity::error, subject, summary, evidence, values});
  }

  void check_versions() {
    const auto kernel = m_driver.module_version ? m_driver.module_version : m_nvml.driver;
    Strings evidence;
    for (const auto& library : {m_driver.libcuda, m_driver.libnvml}) {
      if (library && library->version && kernel && !m_host.wsl && !library->is_forward_compatibility() &&
          formats::Version::parse(*library->version) != formats::Version::parse(*kernel)) {
        evidence.push_back(tr("{library} is version {version}", library->path, *library->version));
      }
    }
    if (m_nvml.error_code == nvidia::nvml::k_version_mismatch) {
      evidence.push_back(m_nvml.error);
    }
    if (!evidence.empty()) {
      evidence.push_back(kernel ? tr("the running kernel module is version {version}", *kernel)
                                : tr("the version of the running kernel module is unknown"));
      report_mismatch(tr("NVIDIA driver"),
                      tr("The driver's libraries and its kernel module are different versions."), evidence,
                      {{m_host.container ? fix::container : fix::upgraded, {}}});
    } else if (kernel && m_driver.libcuda && m_driver.libcuda->is_forward_compatibility()) {
      check_compatibility_package(*m_driver.libcuda, *kernel);
    }
  }

  void check_compatibility_package(const snapshot::DriverLibrary& library, const std::string& kernel) {
    const std::string version = library.version.value_or("");
    const bool is_older = formats::is_older(version, kernel);
    const auto is_geforce = [&](const snapshot::Gpu& gpu) {
      return snapshot::is_consumer(gpu, m_input.catalog);
    };
    if (is_older || (formats::is_older(kernel, version) && any(m_gpus, is_geforce))) {
      report_mismatch(
          tr("CUDA forward-compatibility package"),
          is_older ? tr("A forward-compatibility package older than the driver is loaded in its place.")
                   : tr("A forward-compatibility package is loaded, and GeForce cards do not support those."),
          {tr("{library} is version {version}", library.path, version),
           tr("the running kernel module is version {version}", kernel)},
          values_to_stop_loading(library));
    }
  }

  // The fix removes the library's folder from LD_LIBRARY_PATH. If it is not there, the fix names the folder.
  report::FixValues values_to_stop_loading(const snapshot::DriverLibrary& library) const {
    const std::string value = m_input.snapshot.variable("LD_LIBRARY_PATH").value_or("");
    Strings kept;
    for (const std::string_view folder : split(value, ':')) {
      if (!folder.empty() && file_name(normal_path(folder)) != file_name(parent_of(library.path))) {
        kept.emplace_back(folder);
      }
    }
    if (join(kept, ":") == value) {
      return {{fix::package_folder, {parent_of(library.path)}}};
    }
    return {{fix::assignment, {"LD_LIBRARY_PATH=" + join(kept, ":")}}};
  }

  void check_libcuda() {
    const auto& libcuda = m_driver.libcuda;
    const auto* container =
        find_mapped(m_input.catalog.surroundings.container, m_host.container.value_or(""));
    // Apptainer shares all of /dev, so only the libraries show whether --nv was given.
    const bool is_expected = m_nvml.state == snapshot::NvmlState::working ||
                             (container != nullptr && !container->driver_libraries.empty());
    if (libcuda && contains(libcuda->path, "/stubs/")) {
      report_mismatch(tr("CUDA stub library"),
                      tr("The toolkit's stub, which is only for linking, is loaded in place of the driver."),
                      {libcuda->path, m_input.snapshot.describe_variable("LD_LIBRARY_PATH")},
                      values_to_stop_loading(*libcuda));
    } else if (!libcuda && is_expected && m_host.container) {
      report_container(tr("The machine has a GPU, but this container lacks the driver's CUDA library."),
                       tr("the loader finds no {library}", "libcuda.so.1"));
    } else if (!libcuda && is_expected) {
      m_report.add({cause::driver_not_loaded,
                    Severity::error,
                    tr("NVIDIA driver"),
                    tr("nvidia-smi works, but the driver's CUDA library is not installed."),
                    {tr("the loader finds no {library}", "libcuda.so.1")},
                    {{fix::not_installed, {}}}});
    } else if (m_host.wsl && libcuda && libcuda->version && !contains(libcuda->path, "/wsl/") &&
               !m_host.container) {
      report_mismatch("WSL", tr("A Linux driver's library hides the one that Windows provides."),
                      {libcuda->path}, {{fix::wsl, {}}});
    }
  }

  void check_visible_devices() {
    const auto [visible, invalid_entry] = snapshot::visible_gpus(m_input.snapshot, m_input.catalog);
    // A comma at the end of the list is harmless.
    if (!invalid_entry || m_gpus.empty() || (invalid_entry->empty() && !visible.empty())) {
      return;
    }
    m_report.add({cause::gpu_not_visible,
                  visible.empty() ? Severity::error : Severity::warning,
                  "CUDA_VISIBLE_DEVICES",
                  visible.empty()
                      ? tr("This variable hides every GPU.")
                      : tr("CUDA stops reading this list at '{entry}', which names no GPU.", *invalid_entry),
                  {m_input.snapshot.describe_variable("CUDA_VISIBLE_DEVICES"),
                   tr_plural("there is {count} GPU, numbered from 0",
                             "there are {count} GPUs, numbered from 0", m_gpus.size())},
                  {{fix::hidden, {}}}});
  }

  const CheckInput& m_input;
  Report& m_report;
  const snapshot::Nvml& m_nvml = m_input.snapshot.machine.nvml;
  const snapshot::DriverFiles& m_driver = m_input.snapshot.machine.driver;
  const snapshot::Surroundings& m_host = m_input.snapshot.machine.surroundings;
  std::vector<snapshot::Gpu> m_gpus = snapshot::machine_gpus(m_input.snapshot.machine, m_input.catalog);
};

}  // namespace

Check gpu_access_check() {
  return {.topic = Topic::driver,
          .causes = {cause::driver_not_loaded, cause::driver_library_mismatch, cause::gpu_not_visible,
                     cause::gpu_hardware_fault},
          .needs = {Fact::this_machine},
          .run = [](const CheckInput& input, Report& report) { GpuAccessChecker(input, report).run(); }};
}

}  // namespace gpuready::checks

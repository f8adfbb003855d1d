// Whether a program started here reaches a GPU: the kernel module, its libraries, the container, the job.
#include "catalog/cause_ids.h"
#include "checks/fix_values.h"
#include "formats/packaging/version.h"
#include "nvidia/api/nvml.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

class DriverJudge {
public:
  DriverJudge(const CheckInput& input, report::Report& report)
      : m_input(input),
        m_report(report),
        m_machine(input.snapshot.machine),
        m_driver(m_machine.driver),
        m_place(m_machine.surroundings),
        m_gpus(snapshot::machine_gpus(m_machine, input.catalog)) {}

  void run() {
    if (m_machine.nvml.state == snapshot::NvmlState::hung) {
      m_report.add({cause::gpu_hardware_fault,
                    report::Severity::error,
                    "NVIDIA driver",
                    "The driver does not answer.",
                    {m_machine.nvml.error},
                    {{fix::reset, {}}}});
      return;
    }
    judge_versions();
    if (snapshot::driver_is_reachable(m_machine)) {
      judge_cuda_library();
      judge_visibility();
      check_fabric(m_input, m_report);
    } else if (!m_report.has_finding(cause::driver_library_mismatch)) {
      explain_absence();
    }
  }

private:
  Strings sightings() const {
    Strings evidence;
    if (!m_gpus.empty()) {
      evidence.push_back(fmt::format(
          "on the PCI bus: {}",
          format_list(
              mapped(m_gpus, [](const snapshot::Gpu& gpu) { return gpu.name + " at " + gpu.address; }), 2)));
    }
    if (m_machine.nvml.state == snapshot::NvmlState::failed) {
      evidence.push_back(m_machine.nvml.error);
    }
    return evidence;
  }

  void add_container_finding(const std::string& summary, const std::string& lack) {
    report::Finding finding{cause::gpu_not_visible,
                            report::Severity::error,
                            *m_place.container + " container",
                            summary,
                            sightings(),
                            surroundings_values(m_input)};
    finding.evidence.push_back(lack);
    finding.values[fix::not_passed] = {};
    if (!m_driver.module_loaded && !m_place.wsl) {
      finding.evidence.emplace_back(
          "no NVIDIA kernel module shows either, so the host may lack its driver too");
    }
    m_report.add(std::move(finding));
  }

  void explain_absence() {
    const bool signs = !m_gpus.empty() || m_driver.module_loaded || m_driver.device_nodes;
    report::FixValues values = surroundings_values(m_input);
    const bool denied = m_machine.nvml.state == snapshot::NvmlState::working ||
                        m_machine.nvml.error_code == nvidia::nvml::k_no_permission;
    if (m_place.in_job && (!signs || denied ||
                           (m_driver.module_loaded && !m_place.container &&
                            m_machine.nvml.state != snapshot::NvmlState::absent))) {
      values[fix::not_granted] = {};
      m_report.add({cause::gpu_not_visible, signs ? report::Severity::error : report::Severity::warning,
                    m_place.scheduler.value_or("") + " job", "This job has no GPU.", sightings(), values});
    } else if (m_place.container && signs && !m_driver.nouveau_loaded) {
      add_container_finding("The machine has a GPU, but this container cannot use it.",
                            m_driver.device_nodes ? "the driver's libraries are missing or fail here"
                                                  : "there is no /dev/nvidia0");
    } else if (m_place.wsl) {
      m_report.add({cause::driver_not_loaded,
                    signs ? report::Severity::error : report::Severity::warning,
                    "WSL",
                    "Windows offers no NVIDIA GPU to this Linux.",
                    sightings(),
                    {{fix::wsl, {}}}});
    } else if (signs) {
      explain_missing_driver();
    } else {
      values[fix::absent] = {};
      if (m_place.container) {
        values[fix::not_passed] = {};
      }
      m_report.add({cause::gpu_not_visible,
                    report::Severity::note,
                    m_place.scheduler ? "login node" : "this machine",
                    m_place.scheduler ? "There is no GPU here, as is usual where jobs are submitted."
                                      : "No NVIDIA GPU was found here.",
                    {},
                    values});
    }
  }

  void explain_missing_driver() {
    report::Finding finding{cause::driver_not_loaded, report::Severity::error, "NVIDIA driver",
                            "There is a GPU, but its driver is not running.", sightings()};
    const auto bound_to = [&](std::string_view name) {
      return any(m_machine.pci, [&](const snapshot::PciDevice& d) {
        return d.role == snapshot::PciRole::gpu && d.driver == name;
      });
    };
    if (m_driver.module_loaded) {
      const bool no_library = m_machine.nvml.state == snapshot::NvmlState::absent;
      finding.summary = no_library
                            ? "The driver's kernel module is loaded, but its libraries are not installed."
                            : "The driver's kernel module is loaded, but it offers no GPU.";
      finding.values[no_library ? fix::not_installed : fix::failed] = {};
    } else if (bound_to("vfio-pci")) {
      finding.summary =
          "The GPU is set aside for virtual machines (vfio-pci), so the NVIDIA driver cannot have it.";
      finding.values[fix::vfio] = {};
    } else {
      finding.values[m_driver.module_installed == true ? fix::installed : fix::not_installed] = {};
      if (m_driver.module_installed) {
        finding.evidence.push_back(fmt::format("kernel {} has {} nvidia module installed", m_place.kernel,
                                               *m_driver.module_installed ? "an" : "no"));
      }
      if (m_driver.nouveau_loaded) {
        finding.evidence.emplace_back(
            "nouveau, Linux's own display driver, is loaded; it has no CUDA and keeps NVIDIA's driver out");
        finding.values[fix::nouveau] = {};
      }
      if (m_driver.secure_boot == true) {
        finding.evidence.emplace_back(
            "Secure Boot is on, so the kernel refuses a module that is not signed with an enrolled key");
        finding.values[fix::secure_boot] = {};
      }
    }
    if (const auto install =
            catalog::for_system(m_input.catalog.surroundings.driver_install, m_place.system_family);
        install && finding.values.contains(fix::not_installed) && !m_place.container) {
      finding.remedies = {{.action = report::Action::script_install, .script = *install}};
    }
    m_report.add(std::move(finding));
  }

  void judge_versions() {
    const auto kernel = m_driver.module_version ? m_driver.module_version : m_machine.nvml.driver;
    Strings evidence;
    for (const auto& library : {m_driver.libcuda, m_driver.libnvml}) {
      if (library && library->version && kernel && !m_place.wsl && !library->is_forward_compatibility() &&
          formats::Version::parse(*library->version) != formats::Version::parse(*kernel)) {
        evidence.push_back(fmt::format("{} is version {}", library->path, *library->version));
      }
    }
    if (m_machine.nvml.error_code == nvidia::nvml::k_version_mismatch) {
      evidence.push_back(m_machine.nvml.error);
    }
    if (!evidence.empty()) {
      evidence.push_back(fmt::format("the running kernel module is version {}", kernel.value_or("unknown")));
      m_report.add({cause::driver_library_mismatch,
                    report::Severity::error,
                    "NVIDIA driver",
                    "The driver's libraries and its kernel module are different versions.",
                    evidence,
                    {{m_place.container ? fix::container : fix::upgraded, {}}}});
    } else if (kernel && m_driver.libcuda && m_driver.libcuda->is_forward_compatibility()) {
      judge_compatibility_package(*m_driver.libcuda, *kernel);
    }
  }

  void judge_compatibility_package(const snapshot::DriverLibrary& library, const std::string& kernel) {
    const bool older = formats::is_older(library.version.value_or(""), kernel);
    const bool unsupported =
        formats::is_older(kernel, library.version.value_or("")) &&
        any(m_gpus, [&](const snapshot::Gpu& gpu) { return snapshot::is_consumer(gpu, m_input.catalog); });
    if (unsupported || older) {
      m_report.add(
          {cause::driver_library_mismatch,
           report::Severity::error,
           "CUDA forward-compatibility package",
           older ? "A forward-compatibility package older than the driver is loaded in its place."
                 : "A forward-compatibility package is loaded, and GeForce cards do not support those.",
           {fmt::format("{} is version {}", library.path, *library.version),
            "the running kernel module is version " + kernel},
           without_library_folder(library)});
    }
  }

  report::FixValues without_library_folder(const snapshot::DriverLibrary& library) const {
    const std::string value = m_input.snapshot.variable("LD_LIBRARY_PATH").value_or("");
    Strings kept;
    for (const std::string_view folder : split(value, ':')) {
      if (!folder.empty() && file_name(normal_path(folder)) != file_name(parent_of(library.path))) {
        kept.emplace_back(folder);
      }
    }
    return join(kept, ":") == value
               ? report::FixValues{{fix::package_folder, {parent_of(library.path)}}}
               : report::FixValues{{fix::assignment, {"LD_LIBRARY_PATH=" + join(kept, ":")}}};
  }

  void judge_cuda_library() {
    const auto kind = m_input.catalog.surroundings.container.find(m_place.container.value_or(""));
    // Apptainer shares all of /dev, so only the libraries tell whether --nv was given.
    const bool known_absent =
        m_machine.nvml.state == snapshot::NvmlState::working ||
        (kind != m_input.catalog.surroundings.container.end() && !kind->second.driver_libraries.empty());
    if (m_driver.libcuda && contains(m_driver.libcuda->path, "/stubs/")) {
      m_report.add({cause::driver_library_mismatch,
                    report::Severity::error,
                    "CUDA stub library",
                    "The toolkit's stub, which is only for linking, is loaded in place of the driver.",
                    {m_driver.libcuda->path, m_input.snapshot.describe_variable("LD_LIBRARY_PATH")},
                    without_library_folder(*m_driver.libcuda)});
    } else if (!m_driver.libcuda && known_absent && m_place.container) {
      add_container_finding("The machine has a GPU, but this container lacks the driver's CUDA library.",
                            "the loader finds no libcuda.so.1");
    } else if (!m_driver.libcuda && known_absent) {
      m_report.add({cause::driver_not_loaded,
                    report::Severity::error,
                    "NVIDIA driver",
                    "nvidia-smi works, but the driver's CUDA library is not installed.",
                    {"the loader finds no libcuda.so.1"},
                    {{fix::not_installed, {}}}});
    } else if (m_place.wsl && m_driver.libcuda && m_driver.libcuda->version &&
               !contains(m_driver.libcuda->path, "/wsl/") && !m_place.container) {
      m_report.add({cause::driver_library_mismatch,
                    report::Severity::error,
                    "WSL",
                    "A Linux driver's library hides the one that Windows provides.",
                    {m_driver.libcuda->path},
                    {{fix::wsl, {}}}});
    }
  }

  void judge_visibility() {
    const snapshot::Visibility visibility = snapshot::visible_gpus(m_input.snapshot, m_input.catalog);
    if (!visibility.invalid_entry || m_gpus.empty() ||
        (visibility.invalid_entry->empty() && !visibility.gpus.empty())) {
      return;
    }
    const bool none = visibility.gpus.empty();
    m_report.add({cause::gpu_not_visible,
                  none ? report::Severity::error : report::Severity::warning,
                  "CUDA_VISIBLE_DEVICES",
                  none ? "This variable hides every GPU."
                       : fmt::format("CUDA stops reading this list at '{}', which names no GPU.",
                                     *visibility.invalid_entry),
                  {m_input.snapshot.describe_variable("CUDA_VISIBLE_DEVICES"),
                   fmt::format("there {} {}, numbered from 0", m_gpus.size() == 1 ? "is" : "are",
                               counted(m_gpus.size(), "GPU"))},
                  {{fix::hidden, {}}}});
  }

  const CheckInput& m_input;
  report::Report& m_report;
  const snapshot::Machine& m_machine;
  const snapshot::DriverFiles& m_driver;
  const snapshot::Surroundings& m_place;
  std::vector<snapshot::Gpu> m_gpus;
};

}  // namespace

void check_driver(const CheckInput& input, report::Report& report) {
  DriverJudge(input, report).run();
}

}  // namespace gpuready::checks

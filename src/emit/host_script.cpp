// Writes a script that installs the driver, the toolkit and compilers. The choices are made here, so that an
// impossible combination is refused before anything runs as root.
#include "emit/host_script.h"

#include "formats/packaging/version.h"
#include "snapshot/target.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::emit {
namespace {

Result<HostSystem> choose_system(const HostScriptRequest& request, const HostSettings& settings) {
  std::string wanted = lower(request.system.value_or(request.local_system));
  std::erase_if(wanted, [](char c) { return !is_alphanumeric(c); });
  const auto* entry = first(settings.system, [&](const auto& each) {
    return each.first == wanted || has(each.second.aliases, wanted);
  });
  if (entry == nullptr) {
    const Strings names = mapped(settings.system, [](const auto& each) { return each.first; });
    return request.system
               ? fail("--os {name}: {reason}", *request.system, expected_one_of(*request.system, names))
               : fail("--os is needed: one of {names}", join(names, ", "));
  }
  if (!settings.manager.contains(entry->second.manager)) {
    return fail("in the data, host.system.{name}.manager is not known", entry->first);
  }
  return entry->second;
}

// The requested release, else the project's, else the driver's, else the nearest that compiles for the GPU.
Result<std::string> choose_toolkit(const HostScriptRequest& request, const HostSystem& system,
                                   const snapshot::Target& target, int branch,
                                   const catalog::CudaKnowledge& cuda) {
  const auto validate = [&](const std::string& release) -> Result<std::string> {
    const auto known = cuda.release.find(release);
    if (known == cuda.release.end()) {
      return fail("--toolkit {release}: no such release of CUDA is known", release);
    }
    if (formats::is_older(release, system.oldest_toolkit)) {
      return fail("--toolkit {release}: the oldest for {system} is {oldest}", release, system.title,
                  system.oldest_toolkit);
    }
    if (cuda.driver_runs(std::to_string(branch), release) != true) {
      return fail("--toolkit {release}: driver {branch} is too old for it", release, branch);
    }
    for (const snapshot::TargetGpu& gpu : target.gpus) {
      if (!known->second.targets.empty() && !has(known->second.targets, *gpu.capability)) {
        return fail("CUDA {release} does not compile for the {gpu}", release, gpu.name);
      }
    }
    return release;
  };
  if (target.toolkit) {
    return validate(*target.toolkit);
  }
  if (request.project_cuda && validate(*request.project_cuda)) {
    return *request.project_cuda;
  }
  const std::string newest = cuda.cuda_of_driver(std::to_string(branch)).value_or("");
  if (!validate(newest) && !target.gpus.empty()) {
    const auto nearest = cuda.nearest_release_for(*target.gpus.front().capability, newest);
    if (nearest && validate(*nearest)) {
      return *nearest;
    }
  }
  return validate(newest);
}

}  // namespace

Result<GeneratedFile> emit_host_script(const HostScriptRequest& request, const HostSettings& settings,
                                       const catalog::Catalog& catalog) {
  const HostSystem system = TRY(choose_system(request, settings));
  const snapshot::TargetFlags flags{.gpus = request.gpu ? Strings{*request.gpu} : Strings(),
                                    .driver = request.driver,
                                    .toolkit = request.toolkit};
  const snapshot::Target target = TRY(snapshot::apply_flags({}, flags, catalog));
  const int branch = target.driver ? formats::major_of(*target.driver) : settings.branch;
  const bool open = target.gpus.empty() || target.gpus.front().capability >= settings.open_from_capability;
  if (branch < settings.branch || !any(catalog.cuda.release, [&](const auto& entry) {
        return formats::major_of(entry.second.ships_with_driver) == branch;
      })) {
    return fail("--driver {branch}: expected a branch that NVIDIA has released, from {oldest} on", branch,
                settings.branch);
  }
  if (!open && branch != settings.branch) {
    return fail("--driver {branch}: the last branch for the {gpu} is {last}", branch,
                target.gpus.front().name, settings.branch);
  }
  const std::string cuda = TRY(choose_toolkit(request, system, target, branch, catalog.cuda));
  const PackageManager& manager = settings.manager.at(system.manager);
  const PlaceholderValues values{
      {"title", system.title},
      {"flavour", open ? "open" : "proprietary"},
      {"open", condition_value(open)},
      {"branch", std::to_string(branch)},
      {"oldest_branch",
       std::to_string(formats::major_of(catalog.cuda.oldest_driver_for(cuda).value_or("0")))},
      {"cuda", cuda},
      {"reboot", request.reboots ? "yes" : "no"},
      {"releases", system.releases},
      {"first_open_device", settings.first_open_device},
      {"repository", shell_quote(settings.repository)},
      {"distro", system.distro},
      {"install", manager.install},
      {"prepare", system.prepare},
      {"add_repository", fill_known_placeholders(manager.add_repository, {{"distro", system.distro}})},
      {"kernel", system.kernel},
      {"pin", open ? manager.open_pin : manager.proprietary_pin},
      {"driver", open ? manager.open_driver : manager.proprietary_driver},
      {"update_boot", manager.update_boot},
      {"fabric_manager", manager.fabric_manager}};
  GeneratedFile file{fill_template(catalog.text_of("templates/host.sh.in"), values)};
  if (contains(target.driver.value_or(""), ".")) {
    file.remarks = {tr("The script installs the newest driver of branch {branch}.", branch)};
  }
  return file;
}

}  // namespace gpuready::emit

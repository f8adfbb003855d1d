#include "emit/host.h"

#include "formats/packaging/version.h"
#include "snapshot/target.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::emit {
namespace {

Result<HostSystem> system_named(const std::string& name, const HostFacts& facts) {
  std::string wanted = lower(name);
  std::erase_if(wanted, [](char c) { return !is_alphanumeric(c); });
  const auto* entry = first(facts.system, [&](const auto& each) {
    return each.first == wanted || has(each.second.aliases, wanted);
  });
  if (entry == nullptr) {
    return fail("--os {}: {}", name,
                expected_one_of(name, mapped(facts.system, [](const auto& each) { return each.first; })));
  }
  if (!facts.manager.contains(entry->second.manager)) {
    return fail("in the data, host.system.{}.manager is not known", entry->first);
  }
  return entry->second;
}

Result<std::string> choose_toolkit(const HostRequest& request, const HostSystem& system,
                                   const snapshot::Target& target, int branch,
                                   const catalog::CudaKnowledge& cuda) {
  const auto suits = [&](const std::string& release) -> Result<std::string> {
    const auto known = cuda.release.find(release);
    if (known == cuda.release.end()) {
      return fail("--toolkit {}: no such release of CUDA is known", release);
    }
    if (formats::is_older(release, system.oldest_toolkit)) {
      return fail("--toolkit {}: the oldest for {} is {}", release, system.title, system.oldest_toolkit);
    }
    if (cuda.driver_runs(std::to_string(branch), release) != true) {
      return fail("--toolkit {}: driver {} is too old for it", release, branch);
    }
    for (const snapshot::TargetGpu& gpu : target.gpus) {
      if (!known->second.targets.empty() && !has(known->second.targets, *gpu.capability)) {
        return fail("CUDA {} does not compile for the {}", release, gpu.name);
      }
    }
    return release;
  };
  if (target.toolkit) {
    return suits(*target.toolkit);
  }
  if (request.project_cuda && suits(*request.project_cuda)) {
    return *request.project_cuda;
  }
  const std::string newest = cuda.cuda_of_driver(std::to_string(branch)).value_or("");
  return suits(newest).or_else([&](const Error& error) -> Result<std::string> {
    const auto nearest = target.gpus.empty()
                             ? std::nullopt
                             : cuda.nearest_release_for(*target.gpus.front().capability, newest);
    return nearest && suits(*nearest) ? Result<std::string>(*nearest) : fail(error);
  });
}

}  // namespace

Result<Emitted> emit_host(const HostRequest& request, const HostFacts& facts,
                          const catalog::Catalog& catalog) {
  const auto system = system_named(request.system, facts);
  const auto target = snapshot::apply_flags({},
                                            {.gpus = request.gpu ? Strings{*request.gpu} : Strings(),
                                             .driver = request.driver,
                                             .toolkit = request.toolkit},
                                            catalog);
  if (!system || !target) {
    return fail(system ? target.error() : system.error());
  }
  const int branch = target->driver ? formats::major_of(*target->driver) : facts.branch;
  const bool open = target->gpus.empty() || target->gpus.front().capability >= facts.open_from_capability;
  if (branch < facts.branch || !any(catalog.cuda.release, [&](const auto& entry) {
        return formats::major_of(entry.second.ships_with_driver) == branch;
      })) {
    return fail("--driver {}: expected a branch that NVIDIA has released, from {} on", branch, facts.branch);
  }
  if (!open && branch != facts.branch) {
    return fail("--driver {}: the last branch for the {} is {}", branch, target->gpus.front().name,
                facts.branch);
  }
  return choose_toolkit(request, *system, *target, branch, catalog.cuda).map([&](const std::string& cuda) {
    const PackageManager& manager = facts.manager.at(system->manager);
    const TemplateValues values{
        {"title", system->title},
        {"flavour", open ? "open" : "proprietary"},
        {"open", flag_value(open)},
        {"branch", std::to_string(branch)},
        {"oldest_branch",
         std::to_string(formats::major_of(catalog.cuda.oldest_driver_for(cuda).value_or("0")))},
        {"cuda", cuda},
        {"reboot", request.reboots ? "yes" : "no"},
        {"releases", system->releases},
        {"first_open_device", facts.first_open_device},
        {"repository", shell_quote(facts.repository)},
        {"distro", system->distro},
        {"install", manager.install},
        {"prepare", system->prepare},
        {"add_repository", replace_all(manager.add_repository, "{{distro}}", system->distro)},
        {"kernel", system->kernel},
        {"pin", open ? manager.open_pin : manager.proprietary_pin},
        {"driver", open ? manager.open_driver : manager.proprietary_driver},
        {"update_boot", manager.update_boot},
        {"fabric_manager", manager.fabric_manager}};
    return Emitted{fill_template(catalog.text_of("templates/host.sh.in"), values),
                   contains(target->driver.value_or(""), ".")
                       ? Strings{fmt::format("The script installs the newest driver of branch {}.", branch)}
                       : Strings()};
  });
}

}  // namespace gpuready::emit

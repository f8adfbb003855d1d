#include "formats/packaging/package_metadata.h"
#include "install/managed_project.h"
#include "os/files.h"
#include "os/this_process.h"
#include "util/paths.h"
#include "workflow/commands.h"
#include "workflow/user_data.h"

namespace gpuready::workflow {
namespace {

Result<std::string> trusted_project_folder(const setup::ProjectSearch& search) {
  std::string folder = search.named.value_or(".");
  if (const auto usable = os::require_folder(folder); !usable && search.named) {
    return fail("--dir {path}: {reason}", folder, usable.error().message);
  }
  TRY(search.require_trusted_start());
  return folder;
}

// Nothing if the folder has no pyproject.toml.
Result<std::optional<emit::ImageProject>> read_planned_project(const std::string& folder) {
  const std::string separate = join_path(folder, plan::k_separate_folder);
  const bool is_separate = os::exists(join_path(separate, "pyproject.toml"));
  const auto managed = TRY(install::ManagedProject::open(is_separate ? separate : folder));
  if (!managed.text) {
    return std::nullopt;
  }
  emit::ImageProject project{managed.settings, is_separate, managed.is_workspace(),
                             managed.builds_with_torch()};
  project.settings.env = install::ManagedProject::open(folder).value_or(managed).settings.env;
  return project;
}

// A script needs no project, so an unreadable project is not an error here.
std::optional<std::string> project_cuda(const std::string& folder) {
  const auto project = read_planned_project(folder).value_or(std::nullopt);
  return project ? project->cuda_of_torch() : std::nullopt;
}

// Such as "ubuntu24".
std::string local_system_name() {
  auto release = formats::parse_settings(os::read_text("/etc/os-release").value_or(""));
  return fmt::format("{}{}", unquote(release["id"]), split_once(unquote(release["version_id"]), ".").first);
}

// The one site that a value of --site stands for. A file's sites are added to `sites`.
Result<catalog::Site> choose_site(const std::string& name, catalog::Sites& sites) {
  const Strings names = TRY(find_sites(name, sites));
  if (names.size() > 1) {
    return fail("--site {path}: it holds several sites; put it under GPUREADY_DATA and name one", name);
  }
  return sites.site.at(names.front());
}

}  // namespace

Result<emit::GeneratedFile> run_emit(emit::BatchScriptRequest request, const std::string& site,
                                     const setup::ProjectSearch& search, const catalog::Catalog& catalog) {
  const std::string folder = TRY(trusted_project_folder(search));
  request.project_cuda = project_cuda(folder);
  request.gpuready_folder = parent_of(os::own_path());
  request.trusts_project = search.named.has_value();
  catalog::Sites sites = TRY(catalog::Sites::load(catalog));
  const catalog::Site chosen = TRY(choose_site(site, sites));
  return emit::emit_batch_script(request, chosen, sites, catalog);
}

Result<emit::GeneratedFile> run_emit(emit::ImageRequest request, const setup::ProjectSearch& search,
                                     const catalog::Catalog& catalog) {
  const std::string folder = TRY(trusted_project_folder(search));
  request.project = TRY(read_planned_project(folder));
  request.has_python_version_file = os::exists(join_path(folder, ".python-version"));
  request.gpuready_path = os::own_path();
  if (const std::string path = join_path(folder, join_path(request.lock_folder(), "uv.lock"));
      !os::is_absent(path)) {
    const auto lock = os::read_text(path);
    if (!lock) {
      return fail("{path}: {reason}", path, lock.error().message);
    }
    request.lock = *lock;
  }
  const auto knowledge = TRY(emit::HostKnowledge::load(catalog));
  return emit::emit_apptainer(request, knowledge.image, catalog);
}

Result<emit::GeneratedFile> run_emit(emit::HostScriptRequest request, const setup::ProjectSearch& search,
                                     const catalog::Catalog& catalog) {
  const std::string folder = TRY(trusted_project_folder(search));
  request.project_cuda = project_cuda(folder);
  request.local_system = local_system_name();
  const auto knowledge = TRY(emit::HostKnowledge::load(catalog));
  return emit::emit_host_script(request, knowledge.host, catalog);
}

Result<emit::GeneratedFile> run_emit(const emit::TerraformRequest& request, const std::string& site,
                                     const catalog::Catalog& catalog) {
  const auto knowledge = TRY(emit::HostKnowledge::load(catalog));
  catalog::Sites sites = TRY(catalog::Sites::load(catalog));
  const catalog::Site chosen = TRY(choose_site(site, sites));
  return emit::emit_terraform(request, chosen, knowledge.host, catalog);
}

}  // namespace gpuready::workflow

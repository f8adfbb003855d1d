#include "setup/planning_session.h"

#include "catalog/cause_ids.h"
#include "formats/toml_update.h"
#include "install/build_backend.h"
#include "install/uv_program.h"
#include "os/ownership.h"
#include "os/terminal.h"
#include "os/user.h"
#include "setup/build_host.h"
#include "setup/index_facts.h"
#include "setup/pythons.h"
#include "util/paths.h"

namespace gpuready::setup {
namespace {

// The name of the package at `url`, if an earlier run has written a line with that URL.
std::optional<std::string> stored_package_name(const std::string& url, const std::string& folder) {
  for (const std::string& place : {join_path(folder, plan::k_separate_folder), folder}) {
    const auto managed = install::ManagedProject::open(place).value_or(install::ManagedProject());
    for (const std::string& text : formats::texts_in(managed.stored, "/project/dependencies")) {
      if (const auto line = formats::Requirement::parse(text); line && line->url == url) {
        return line->name;
      }
    }
  }
  return std::nullopt;
}

// The root of the git repository that holds `folder`, or else `folder`. Build code in a subfolder often reads
// a README or a version from above it.
std::string repository_root(const std::string& folder) {
  for (std::string above = folder; above != "/" && above != os::home_folder(); above = parent_of(above)) {
    if (os::exists(above + "/.git")) {
      // Another user's repository would put their files beside the build code.
      const auto owner = os::untrusted_owner(above + "/.git");
      return !owner || owner == os::untrusted_owner(folder) ? above : folder;
    }
  }
  return folder;
}

Result<std::string> fetch_text(const std::string& url) {
  os::HttpResponse answer = TRY(os::download({url}));
  if (answer.status != 200) {
    return fail("HTTP status {status}", answer.status);
  }
  return std::move(answer.content);
}

}  // namespace

Result<install::Uv> PlanningSession::uv_for(const install::IndexSettings& indexes) {
  if (!m_uv_path) {
    os::defer_interruptions();
    m_uv_path = TRY(install::obtain_uv(indexes));
  }
  return install::Uv::create(*m_uv_path, indexes, m_catalog);
}

Result<install::Uv> PlanningSession::uv_while_reading(project::Project& project) {
  Strings pip_indexes;
  return uv_for(install::complete_indexes(project, {}, pip_indexes, m_catalog));
}

Result<project::BuiltMetadata> PlanningSession::metadata_of(const std::string& folder,
                                                            project::Project project,
                                                            const std::optional<std::string>& python) {
  if (!m_metadata_by_folder.contains(folder)) {
    os::print_to_stderr(
        tr("Running the build code of {folder} to learn what it needs, in a temporary copy and "
           "without the indexes' passwords",
           folder));
    const std::string tree = repository_root(is_under(folder, project.folder) ? project.folder : folder);
    auto metadata = uv_while_reading(project).and_then([&](const install::Uv& uv) {
      return install::build_metadata(folder, tree, project, python_for_builds(python, folder), uv, m_stacks,
                                     m_catalog);
    });
    m_metadata_by_folder.emplace(folder, std::move(metadata));
  }
  return m_metadata_by_folder.at(folder).map_error([&](const Error& error) {
    Strings lines{tr("the build code of {folder} fails: {reason}", folder, error.message)};
    if (folder == project.folder && os::exists(folder + "/requirements.txt")) {
      lines.push_back(tr("To install only its requirements.txt, use `gpuready setup --without .`"));
    }
    return Error{join(lines, "\n")};
  });
}

std::optional<std::string> PlanningSession::fetch_package_name(const std::string& url,
                                                               project::Project project) {
  os::print_to_stderr(
      tr("Fetching {url} to learn its name; its build code may run, in a temporary folder", url));
  const plan::PlanRequest request{.target = m_machine.target};
  auto temp_project = uv_while_reading(project).and_then([&](const install::Uv& uv) {
    return install::TempProject::create(project, {}, request, uv, m_catalog);
  });
  return temp_project ? temp_project->name_of_package_at(url) : std::nullopt;
}

void PlanningSession::set_up_tools(const SetupOptions& options) {
  const bool is_online = options.mode == SetupMode::online || options.mode == SetupMode::into_bundle;
  m_tools.name_of_package_at = [this, is_online](const std::string& url, const project::Project& project) {
    if (!m_name_by_url.contains(url)) {
      const auto stored = stored_package_name(url, project.folder);
      m_name_by_url[url] = stored || !is_online ? stored : fetch_package_name(url, project);
    }
    return m_name_by_url[url];
  };
  m_tools.build_metadata = nullptr;
  m_tools.fetch = nullptr;
  if (is_online) {
    m_tools.build_metadata = [this, python = options.python](const auto& folder, const auto& project) {
      return metadata_of(folder, project, python);
    };
    m_tools.fetch = fetch_text;
  }
}

Result<SetupInputs> PlanningSession::read(const SetupOptions& options) {
  set_up_tools(options);
  SetupInputs inputs = TRY(read_inputs(options, m_machine.target, m_stacks, m_catalog, m_tools));
  probe_build_host(inputs, m_machine.snapshot, m_machine.probe.files, m_catalog);
  return inputs;
}

Result<SetupInputs> PlanningSession::read_for_install(const SetupOptions& options) {
  SetupInputs inputs = TRY(read(options));
  for (project::LocalPackage& package : inputs.project.local_packages) {
    if (package.version.empty() && !inputs.project.is_uv_project && m_tools.build_metadata) {
      const auto built = m_tools.build_metadata(package.folder, inputs.project);
      package.version = built ? built->metadata.version : "";
    }
  }
  return inputs;
}

Result<PlanAttempt> PlanningSession::resolve(const SetupOptions& options, SetupInputs inputs,
                                             Progress progress) {
  plan::IndexFacts facts = initial_facts(inputs);
  facts.can_download_python = m_can_download_python;
  // A request that the catalogue refuses needs no installer, and so no download.
  if (ResolverOutcome offline = resolve_offline(inputs, facts, m_catalog);
      !offline.resolution || options.mode == SetupMode::offline) {
    return PlanAttempt{std::move(inputs), std::move(offline)};
  }
  const auto uv = uv_for(inputs.indexes);
  if (!uv) {
    const report::Finding finding{cause::index_unreachable,
                                  report::Severity::error,
                                  "uv",
                                  tr("uv is not installed, and could not be fetched."),
                                  Strings{uv.error().message},
                                  report::FixValues{{fix::no_uv, {}}, {fix::no_bundle, {}}}};
    return PlanAttempt{std::move(inputs), {.refusal = {.findings = {finding}}}};
  }
  TRY(leave_out_conda_only_packages(inputs, *uv, m_catalog));
  ResolverOutcome outcome = TRY(resolve_online(inputs, facts, *uv, m_catalog, progress));
  return PlanAttempt{std::move(inputs), std::move(outcome)};
}

Result<PlanAttempt> PlanningSession::plan(const SetupOptions& options, SetupInputs inputs) {
  auto attempt = resolve(options, std::move(inputs), Progress::shown);
  if (!attempt || attempt->outcome.resolution || os::interruption() != 0) {
    return attempt;
  }
  // If the catalogue alone refused packages that were only typed, search offline too, which takes no time.
  SetupOptions search_options = options;
  if (!m_uv_path && attempt->inputs.project.files_read.empty()) {
    search_options.mode = SetupMode::offline;
  }
  bool must_announce = search_options.mode != SetupMode::offline;
  const auto fix = find_working_command(search_options, *attempt, [&](const SetupOptions& changed) {
    if (std::exchange(must_announce, false)) {
      os::print_to_stderr(tr("Looking for a change that resolves"));
    }
    return read(changed).and_then(
        [&](SetupInputs other) { return resolve(changed, std::move(other), Progress::hidden); });
  });
  if (fix) {
    attempt->outcome.refusal.findings.front().fix.push_back(*fix);
  }
  return attempt;
}

}  // namespace gpuready::setup

#include "setup/planner.h"

#include "catalog/cause_ids.h"
#include "formats/toml_update.h"
#include "install/build_backend.h"
#include "install/draft.h"
#include "install/uv_program.h"
#include "os/host.h"
#include "os/ownership.h"
#include "setup/build_host.h"
#include "setup/index_facts.h"
#include "setup/index_survey.h"
#include "setup/pythons.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

// An earlier run has asked already, if the project has a line with this URL.
std::optional<std::string> stored_name_for(const std::string& url, const std::string& folder) {
  for (const std::string& place : {join_path(folder, plan::k_separate_folder), folder}) {
    const auto managed = install::ManagedProject::open(place);
    for (const std::string& text :
         managed ? formats::texts_in(managed->stored, "/project/dependencies") : Strings()) {
      if (const auto line = formats::Requirement::parse(text); line && line->url == url) {
        return line->name;
      }
    }
  }
  return std::nullopt;
}

// Build code in a repository's subfolder often reads a README or a version from above it.
std::string tree_around(const std::string& folder) {
  for (std::string above = folder; above != "/" && above != os::home_folder(); above = parent_of(above)) {
    if (os::exists(above + "/.git")) {
      // Another user's would put their files beside the build code.
      const auto owner = os::other_owner(above + "/.git");
      return !owner || owner == os::other_owner(folder) ? above : folder;
    }
  }
  return folder;
}

}  // namespace

Result<install::Uv> Planner::uv_for(const install::IndexSettings& indexes) {
  if (!m_uv_path) {
    os::defer_interruptions();
    const auto path = install::obtain_uv(indexes);
    if (!path) {
      return fail(path.error());
    }
    m_uv_path = *path;
  }
  return install::Uv::create(*m_uv_path, indexes, m_catalog);
}

Result<project::BuiltMetadata> Planner::metadata_of(const std::string& folder,
                                                    const project::Project& project,
                                                    const SetupOptions& options) {
  if (!m_metadata.contains(folder)) {
    os::print_progress(fmt::format(
        "Running the build code of {} to learn what it needs, in a temporary copy and without the "
        "indexes' passwords",
        folder));
    project::Project settled = project;
    Strings pip_indexes;
    auto built = uv_for(install::settle_indexes(settled, {}, pip_indexes, m_catalog))
                     .and_then([&](const install::Uv& uv) {
                       return install::build_metadata(
                           folder, tree_around(is_under(folder, project.folder) ? project.folder : folder),
                           settled, python_for_builds(options.python, folder), uv, *m_stacks, m_catalog);
                     });
    m_metadata.emplace(folder, std::move(built));
  }
  return m_metadata.at(folder).map_error([&](const Error& error) {
    const bool has_other_list = folder == project.folder && os::exists(folder + "/requirements.txt");
    return Error{fmt::format(
        "the build code of {} fails: {}{}", folder, error.message,
        has_other_list ? "\nTo install only its requirements.txt, use `gpuready setup --without .`" : "")};
  });
}

void Planner::give_tools(const SetupOptions& options) {
  m_tools.build_metadata = nullptr;
  m_tools.fetch = nullptr;
  const bool is_online = options.mode == SetupMode::online || options.mode == SetupMode::into_bundle;
  m_tools.name_of_package_at = [this, is_online](const std::string& url, project::Project project) {
    const auto [known, is_new] = m_names.emplace(url, std::nullopt);
    known->second = is_new ? stored_name_for(url, project.folder) : known->second;
    if (is_new && !known->second && is_online) {
      os::print_progress(
          fmt::format("Fetching {} to learn its name; its build code may run, in a temporary folder", url));
      Strings pip_indexes;
      const plan::PlanRequest request{.target = m_machine.target};
      auto draft = uv_for(install::settle_indexes(project, {}, pip_indexes, m_catalog))
                       .and_then([&](const install::Uv& uv) {
                         return install::Draft::create(project, {}, request, uv, m_catalog);
                       });
      known->second = draft ? draft->name_of_package_at(url) : std::nullopt;
    }
    return known->second;
  };
  if (is_online) {
    m_tools.build_metadata = [this, options](const std::string& folder, const project::Project& project) {
      return metadata_of(folder, project, options);
    };
    m_tools.fetch = [](const std::string& url) {
      return os::download({url}).and_then([](os::Downloaded answer) -> Result<std::string> {
        return answer.status == 200 ? Result<std::string>(std::move(answer.content))
                                    : fail("HTTP status {}", answer.status);
      });
    };
  }
}

Result<SetupInputs> Planner::read(const SetupOptions& options, bool needs_versions) {
  give_tools(options);
  return read_inputs(options, m_machine.target, m_stacks, m_catalog, m_tools).map([&](SetupInputs inputs) {
    // With a version that is not the real one, the installer would install the package again at each run.
    for (project::LocalPackage& package : inputs.project.local_packages) {
      if (needs_versions && package.version.empty() && !inputs.project.is_uv_project &&
          m_tools.build_metadata) {
        package.version = m_tools.build_metadata(package.folder, inputs.project)
                              .value_or(project::BuiltMetadata())
                              .metadata.version;
      }
    }
    survey_build_host(inputs, m_machine.snapshot, m_machine.probe.files, m_catalog);
    return inputs;
  });
}

Result<PlanAttempt> Planner::resolve(const SetupOptions& options, SetupInputs inputs, bool shows_progress) {
  const plan::IndexFacts facts = initial_facts(inputs, m_can_download_python);
  auto outcome = resolve_stack(inputs, facts, nullptr, m_catalog, shows_progress);
  // A request that the catalogue refuses needs no installer, and so no download.
  if (outcome && outcome->resolution && options.mode != SetupMode::offline) {
    const auto uv = uv_for(inputs.indexes);
    if (uv) {
      outcome = leave_out_absent_translations(inputs, *uv, m_catalog).and_then([&] {
        return resolve_stack(inputs, facts, &*uv, m_catalog, shows_progress);
      });
    } else {
      outcome = ResolverOutcome();
      outcome->report.add({cause::index_unreachable,
                           report::Severity::error,
                           "uv",
                           "uv is not installed, and could not be fetched.",
                           {uv.error().message},
                           {{fix::no_uv, {}}}});
    }
  }
  return outcome.map([&](ResolverOutcome& found) {
    return PlanAttempt{std::move(inputs), std::move(found)};
  });
}

Result<PlanAttempt> Planner::plan(const SetupOptions& options, SetupInputs inputs) {
  auto attempt = resolve(options, std::move(inputs), true);
  if (!attempt || attempt->outcome.resolution || os::interruption() != 0) {
    return attempt;
  }
  // Typed packages that the built-in data refuses are answered from that data alone, and so at once.
  SetupOptions basis = options;
  if (!m_uv_path && attempt->inputs.project.files_read.empty()) {
    basis.mode = SetupMode::offline;
  }
  bool has_said = basis.mode == SetupMode::offline;
  const auto fix = find_working_command(basis, *attempt, [&](const SetupOptions& changed) {
    if (!std::exchange(has_said, true)) {
      os::print_progress("Looking for a change that resolves");
    }
    return read(changed, false).and_then([&](SetupInputs other) {
      return resolve(changed, std::move(other), false);
    });
  });
  report::Finding* refusal = first(attempt->outcome.report.findings, [](const report::Finding& f) {
    return f.severity == report::Severity::error;
  });
  if (fix && refusal != nullptr) {
    refusal->fix.push_back(*fix);
  }
  return attempt;
}

}  // namespace gpuready::setup

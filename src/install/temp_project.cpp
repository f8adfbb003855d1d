#include "install/temp_project.h"

#include "formats/packaging/wheel_name.h"
#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "install/uv_tables.h"
#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

constexpr os::Seconds k_index_timeout{8};

// uv prefers the versions that are already in its output file.
// untranslated: a pylock.toml
std::string preferences_text(const std::vector<project::LockedPackage>& preferred,
                             const catalog::Catalog& catalog) {
  std::string text;
  for (const project::LockedPackage& package : preferred) {
    if (package.is_from_index && formats::Version::parse(package.version) &&
        formats::Requirement::parse(package.name) && !plan::is_torch_or_companion(package.name, catalog)) {
      text += fmt::format("[[packages]]\nname = {}\nversion = {}\n", formats::toml_string(package.name),
                          formats::toml_string(package.version));
    }
  }
  return "lock-version = \"1.0\"\ncreated-by = \"gpuready\"\n" + (text.empty() ? "packages = []\n" : text);
}

// Exploring only asks which torch release the other packages allow, so PyPI's build can stand for any build.
void take_torch_from_default_index(project::Declarations& declarations, const catalog::Catalog& catalog) {
  for (auto* list : {&declarations.dependencies, &declarations.constraints, &declarations.overrides}) {
    for (project::Dependency& line : *list) {
      if (!plan::is_torch_or_companion(line.name, catalog)) {
        continue;
      }
      declarations.sources.erase(line.name);
      if (const auto wheel = formats::WheelName::parse(std::exchange(line.url, ""))) {
        line.specifiers = {{"==", wheel->version}};
      }
      for (formats::Specifier& specifier : line.specifiers) {
        specifier.version = plan::public_version(specifier.version);
      }
      line.text = project::requirement_text(line);
    }
  }
}

// `uv pip` ignores the no-binary and no-build settings of [tool.uv], so they are passed as flags.
Strings binary_flags(const formats::Json& settings) {
  Strings flags;
  for (const auto& [key, flag] :
       {std::pair("/no-binary", "--no-binary="), std::pair("/no-build", "--only-binary=")}) {
    Strings names = formats::texts_in(settings, fmt::format("{}-package", key));
    if (formats::value_in(settings, key) == true) {
      names = {":all:"};
    }
    for (const std::string& name : names) {
      flags.push_back(flag + name);
    }
  }
  return flags;
}

}  // namespace

TempProject::TempProject(const project::Project& project, const plan::PlanRequest& request, Uv uv,
                         const catalog::Catalog& catalog, os::TemporaryFolder folder, std::string preferences)
    : m_project(project),
      m_request(request),
      m_uv(std::move(uv)),
      m_catalog(catalog),
      m_folder(std::move(folder)),
      m_declared(project.all()),
      m_preferences(std::move(preferences)) {
  // uv gives the newest version to the package that is listed first. If that were torch, packages that need
  // an older torch would get very old releases.
  std::stable_partition(
      m_declared.dependencies.begin(), m_declared.dependencies.end(),
      [&](const project::Dependency& line) { return !plan::is_torch_or_companion(line.name, catalog); });
  // No environment exists yet, so a build can neither run without isolation nor use the installed torch.
  formats::Json& settings = m_declared.settings;
  settings.erase("no-build-isolation");
  settings.erase("no-build-isolation-package");
  if (settings.contains("extra-build-dependencies")) {
    for (formats::Json& tools : settings["extra-build-dependencies"]) {
      tools = filtered(formats::texts_in(tools, ""),
                       [](const std::string& tool) { return !tool.starts_with("torch"); });
    }
  }
}

Result<TempProject> TempProject::create(const project::Project& project,
                                        const std::vector<project::LockedPackage>& preferred,
                                        const plan::PlanRequest& request, const Uv& uv,
                                        const catalog::Catalog& catalog) {
  auto folder = TRY(os::TemporaryFolder::create());
  return TempProject(project, request, uv, catalog, std::move(folder), preferences_text(preferred, catalog));
}

std::string TempProject::result_file(const std::string& series) const {
  return fmt::format("{}/pylock.{}.toml", m_folder.path(), replace_all(series, ".", ""));
}

formats::Json TempProject::tables(const project::Declarations& declarations) const {
  formats::Json pyproject = uv_tables(declarations);
  formats::merge_values(pyproject, local_package_tables(m_project, Purpose::resolving));
  return pyproject;
}

// Writes a project with the settings in `declarations`, and a requirements.txt with one line.
Result<void> TempProject::write_requirement(const std::string& line,
                                            const project::Declarations& declarations) {
  TRY(m_uv.write_temp_project(m_folder.path(), uv_tables(declarations)));
  return os::write_file(m_folder.path() + "/requirements.txt", line + "\n", os::FileMode::private_cache);
}

os::Command TempProject::compile_command(const std::string& input, const std::string& series,
                                         const Strings& arguments) const {
  Strings words{"pip", "compile", "--quiet", "--no-header", input, "--python-version", series};
  append(words, {"--python-platform", uv_platform(m_request.target)});
  // Naming an interpreter saves uv a slow search. Any version can resolve, but build code should run on the
  // planned version if it is installed.
  std::vector<plan::PythonOption> pythons = m_request.pythons;
  if (m_request.fixed_python && m_request.fixed_python->interpreter) {
    pythons.insert(pythons.begin(), *m_request.fixed_python);
  }
  const auto* same = first(pythons, [&](const auto& python) { return python.series == series; });
  if (!pythons.empty()) {
    append(words, {"--python", *(same != nullptr ? *same : pythons.front()).interpreter});
  }
  append(words, arguments);
  return m_uv.command(m_folder.path(), words);
}

Result<os::Process> TempProject::start_compile(const std::string& series, Strings arguments) const {
  append(arguments, binary_flags(m_declared.settings));
  append(arguments, {"--output-file", result_file(series)});
  TRY(os::write_file(result_file(series), m_preferences, os::FileMode::private_cache));
  return os::Process::start(compile_command("pyproject.toml", series, arguments));
}

Resolved TempProject::finish_compile(Result<os::Process>& child, const std::string& series) const {
  if (!child) {
    return tl::unexpected(classify_failure(child.error()));
  }
  if (const os::ProcessResult completion = child->wait(); !completion.succeeded()) {
    return tl::unexpected(classify_failure(completion));
  }
  return os::read_text(result_file(series))
      .and_then(project::parse_lock_file)
      .map_error([](const Error& error) { return classify_failure(error); });
}

Resolved TempProject::resolve(const plan::Stack& stack, const plan::PlanProblem& problem,
                              const ResolverHints& hints, Purpose purpose, const VersionLimits& limits) {
  project::Declarations declarations = m_declared;
  if (purpose == Purpose::exploring) {
    take_torch_from_default_index(declarations, m_catalog);
  }
  for (const auto& [name, condition] : limits.floors) {
    declarations.constraints.push_back({{.text = name + condition}});
  }
  // stack_entries() decides how to resolve an extension that is on no index, so drop the project's override.
  for (const plan::ExtensionSource& extension : stack.extensions) {
    if (problem.stacks.extension.at(extension.name).unlisted) {
      std::erase_if(declarations.overrides, [&](const auto& line) { return line.name == extension.name; });
    }
  }
  formats::Json pyproject = tables(declarations);
  const StackEntries entries =
      stack_entries(stack, problem, m_project, hints, purpose, /*is_target_only=*/true);
  formats::merge_values(pyproject, entries.tables);
  Strings arguments;
  if (any(m_declared.dependencies, [](const project::Dependency& line) { return !line.hashes.empty(); })) {
    arguments.emplace_back("--generate-hashes");
  }
  const bool has_binary_flags = !binary_flags(m_declared.settings).empty();
  if (limits.cutoff_day) {
    for (const std::string& name : limits.dated) {
      arguments.push_back(
          fmt::format("--exclude-newer-package={}={}T23:59:59Z", name, day_text(*limits.cutoff_day)));
      if (limits.with_wheels.contains(name) && !has_binary_flags) {
        arguments.push_back("--only-binary=" + name);
      }
    }
  }
  auto child = m_uv.write_temp_project(m_folder.path(), pyproject).and_then([&] {
    return start_compile(stack.python.series, arguments);
  });
  return finish_compile(child, stack.python.series);
}

std::vector<Resolved> TempProject::best_releases(const Strings& requirements, const Strings& python_series) {
  formats::Json pyproject = tables(m_declared);
  pyproject["project"]["dependencies"] = requirements;
  const auto written = m_uv.write_temp_project(m_folder.path(), pyproject);
  auto children = mapped(python_series, [&](const std::string& series) {
    return written.and_then([&] { return start_compile(series, {"--no-deps"}); });
  });
  std::vector<Resolved> answers;
  answers.reserve(children.size());
  for (std::size_t i = 0; i < children.size(); ++i) {
    answers.push_back(finish_compile(children[i], python_series[i]));
  }
  return answers;
}

std::vector<UvFailure> TempProject::probe(bool with_default, const Strings& indexes) {
  // Do not search the project's extra indexes: if one were down, the probed index would get the blame.
  project::Declarations bare{
      .indexes = m_declared.indexes, .find_links = m_declared.find_links, .settings = m_declared.settings};
  for (project::IndexEntry& index : bare.indexes) {
    if (index.role == project::IndexEntry::Role::extra && !index.name.empty()) {
      index.role = project::IndexEntry::Role::only_named_packages;
    }
  }
  std::erase_if(bare.indexes, [](const project::IndexEntry& index) {
    return index.role == project::IndexEntry::Role::extra;
  });
  std::erase_if(bare.find_links, [](const std::string& link) { return contains(link, "://"); });
  const auto written = write_requirement("torch==0.0.0", bare);
  os::Command command =
      compile_command("requirements.txt", "3.12", {"--no-deps", "--refresh-package", "torch"});
  command.timeout = k_index_timeout;
  command.variables["UV_HTTP_RETRIES"] = "1";
  command.variables["UV_HTTP_TIMEOUT"] = "6";
  std::vector<Result<os::Process>> children;
  const auto start = [&] {
    children.push_back(written.and_then([&] { return os::Process::start(command); }));
  };
  if (with_default) {
    start();
  }
  for (const std::string& index : indexes) {
    command.variables["UV_INDEX"] = command.variables["UV_DEFAULT_INDEX"] = index;
    start();
  }
  std::vector<UvFailure> answers;
  answers.reserve(children.size());
  for (Result<os::Process>& child : children) {
    answers.push_back(child ? classify_failure(child->wait()) : classify_failure(child.error()));
  }
  return answers;
}

std::optional<std::string> TempProject::name_of_package_at(const std::string& url) {
  const std::string series = m_request.pythons.empty() ? "3.12" : m_request.pythons.front().series;
  auto child = write_requirement(url, {.indexes = m_declared.indexes}).and_then([&] {
    return os::Process::start(
        compile_command("requirements.txt", series, {"--no-deps", "--output-file", result_file(series)}));
  });
  const Resolved found = finish_compile(child, series);
  return found && found->size() == 1 ? std::optional(found->front().name) : std::nullopt;
}

}  // namespace gpuready::install

#include "install/draft.h"

#include "formats/packaging/wheel_name.h"
#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "install/uv_tables.h"
#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

constexpr os::Seconds k_index_deadline{8};

std::string result_file(const std::string& series) {
  return fmt::format("pylock.{}.toml", replace_all(series, ".", ""));
}

// uv takes the versions in its output file as preferences.
std::string preferences_text(const std::vector<project::LockedPackage>& preferred,
                             const catalog::Catalog& catalog) {
  std::string text = "lock-version = \"1.0\"\ncreated-by = \"gpuready\"\n";
  for (const project::LockedPackage& package : preferred) {
    if (package.is_from_index && formats::Version::parse(package.version) &&
        formats::Requirement::parse(package.name) && !plan::is_torch_or_companion(package.name, catalog)) {
      text += fmt::format("[[packages]]\nname = {}\nversion = {}\n", formats::toml_string(package.name),
                          formats::toml_string(package.version));
    }
  }
  return contains(text, "[[packages]]") ? text : text + "packages = []\n";
}

// To learn which release the other packages allow, PyPI's build serves for any.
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
        specifier.version = std::string(split_once(specifier.version, "+").first);
      }
      line.text = project::requirement_text(line);
    }
  }
}

// `uv pip` has these only as flags.
Strings format_flags(const formats::Json& settings) {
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

Draft::Draft(const project::Project& project, const plan::PlanRequest& request, Uv uv,
             const catalog::Catalog& catalog, os::TemporaryFolder folder)
    : m_project(project),
      m_request(request),
      m_uv(std::move(uv)),
      m_catalog(catalog),
      m_folder(std::move(folder)),
      m_declared(project.all()) {
  // uv favours what is listed first. With torch first, it would take ancient releases of what wants an older
  // one.
  std::stable_partition(
      m_declared.dependencies.begin(), m_declared.dependencies.end(),
      [&](const project::Dependency& line) { return !plan::is_torch_or_companion(line.name, catalog); });
  // There is no environment yet in which to build without isolation, or whose torch a build could match.
  formats::Json& settings = m_declared.settings;
  settings.erase("no-build-isolation");
  settings.erase("no-build-isolation-package");
  settings.erase("extra-build-dependencies");
  const project::Declarations declared = project.all();
  for (const auto& item : formats::value_in(declared.settings, "/extra-build-dependencies").items()) {
    settings["extra-build-dependencies"][item.key()] =
        filtered(formats::texts_in(item.value(), ""),
                 [](const std::string& tool) { return !tool.starts_with("torch"); });
  }
}

Result<Draft> Draft::create(const project::Project& project,
                            const std::vector<project::LockedPackage>& preferred,
                            const plan::PlanRequest& request, const Uv& uv, const catalog::Catalog& catalog) {
  return os::TemporaryFolder::create().map([&](os::TemporaryFolder folder) {
    Draft draft(project, request, uv, catalog, std::move(folder));
    draft.m_preferences = preferences_text(preferred, catalog);
    return draft;
  });
}

formats::Json Draft::tables(const project::Declarations& declarations) const {
  formats::Json pyproject = uv_tables(declarations, m_project.folder, "");
  formats::merge_values(pyproject, local_package_tables(m_project, true));
  return pyproject;
}

Result<void> Draft::write(const formats::Json& pyproject) {
  formats::Json project = {{"name", "your-project"}, {"version", "0"}};
  formats::merge_values(project, formats::value_in(pyproject, "/project"));
  const std::string text = fmt::format("project = {}\ntool = {}\n", formats::inline_toml(project),
                                       formats::inline_toml(as_own_workspace(pyproject)));
  return m_uv.use_settings_of(pyproject).and_then(
      [&] { return os::write_file(m_folder.path() + "/pyproject.toml", text, os::FileMode::private_cache); });
}

Result<os::Child> Draft::start(const std::string& input, const std::string& series, const Strings& arguments,
                               const os::VariableChanges& variables,
                               std::optional<os::Seconds> deadline) const {
  Strings words{"pip",
                "compile",
                "--quiet",
                "--no-header",
                input,
                "--python-version",
                series,
                "--python-platform",
                uv_platform(m_request.target)};
  // Naming an interpreter spares uv a slow search. Any will do to resolve with, but build code should see its
  // own.
  std::vector<plan::PythonOption> pythons = m_request.pythons;
  if (m_request.fixed_python && m_request.fixed_python->interpreter) {
    pythons.insert(pythons.begin(), *m_request.fixed_python);
  }
  if (const auto* same =
          first(pythons, [&](const plan::PythonOption& python) { return python.series == series; });
      !pythons.empty()) {
    append(words, {"--python", *(same != nullptr ? *same : pythons.front()).interpreter});
  }
  append(words, arguments);
  os::Command command = m_uv.command(m_folder.path(), words);
  command.deadline = deadline;
  for (const auto& [name, value] : variables) {
    command.variables[name] = value;
  }
  return os::Child::start(command);
}

Result<os::Child> Draft::start_compile(const std::string& series, Strings arguments) const {
  append(arguments, format_flags(m_declared.settings));
  append(arguments, {"--output-file", result_file(series)});
  return os::write_file(fmt::format("{}/{}", m_folder.path(), result_file(series)), m_preferences,
                        os::FileMode::private_cache)
      .and_then([&] { return start("pyproject.toml", series, arguments); });
}

Resolved Draft::finish_compile(Result<os::Child>& child, const std::string& series) const {
  if (!child) {
    return tl::unexpected(classify_failure(child.error()));
  }
  if (const os::Completion completion = child->wait(); !completion.succeeded()) {
    return tl::unexpected(classify_failure(completion));
  }
  return os::read_text(fmt::format("{}/{}", m_folder.path(), result_file(series)))
      .and_then([](const std::string& text) { return project::parse_lock_file(text); })
      .map_error([](const Error& error) { return classify_failure(error); });
}

Resolved Draft::resolve(const plan::Stack& stack, const plan::PlanProblem& problem, const ResolverAids& aids,
                        Purpose purpose, const VersionLimits& limits) {
  project::Declarations declarations = m_declared;
  if (purpose == Purpose::exploring) {
    take_torch_from_default_index(declarations, m_catalog);
  }
  for (const auto& [name, condition] : limits.floors) {
    declarations.constraints.push_back({{.text = name + condition}});
  }
  // An extension that is fetched only later must not be looked for now.
  for (const plan::Supply& supply : stack.supplies) {
    if (problem.stacks.extension.at(supply.name).unlisted) {
      std::erase_if(declarations.overrides,
                    [&](const project::Dependency& line) { return line.name == supply.name; });
    }
  }
  formats::Json pyproject = tables(declarations);
  formats::merge_values(pyproject, stack_entries(stack, problem, m_project, aids, purpose, true).tables);
  Strings arguments;
  if (any(m_declared.dependencies, [](const project::Dependency& line) { return !line.hashes.empty(); })) {
    arguments.emplace_back("--generate-hashes");
  }
  const bool chooses_formats = !format_flags(m_declared.settings).empty();
  for (const std::string& name : limits.cutoff_day ? limits.dated : std::set<std::string>()) {
    arguments.push_back(
        fmt::format("--exclude-newer-package={}={}T23:59:59Z", name, day_text(*limits.cutoff_day)));
    if (limits.with_wheels.contains(name) && !chooses_formats) {
      arguments.push_back("--only-binary=" + name);
    }
  }
  auto child = write(pyproject).and_then([&] { return start_compile(stack.python.series, arguments); });
  return finish_compile(child, stack.python.series);
}

std::vector<Resolved> Draft::best_releases(const Strings& requirements, const Strings& python_series) {
  formats::Json pyproject = tables(m_declared);
  pyproject["project"]["dependencies"] = requirements;
  const auto written = write(pyproject);
  std::vector<Result<os::Child>> children;
  children.reserve(python_series.size());
  for (const std::string& series : python_series) {
    children.push_back(written.and_then([&] { return start_compile(series, {"--no-deps"}); }));
  }
  std::vector<Resolved> answers;
  answers.reserve(children.size());
  for (std::size_t i = 0; i < children.size(); ++i) {
    answers.push_back(finish_compile(children[i], python_series[i]));
  }
  return answers;
}

std::vector<UvFailure> Draft::probe(bool with_default, const Strings& indexes) {
  // The project's further indexes are left out, or one that is down would be taken for the one that is asked.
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
  const auto written = write(uv_tables(bare, m_project.folder, "")).and_then([&] {
    return os::write_file(m_folder.path() + "/probe.txt", "torch==0.0.0\n", os::FileMode::private_cache);
  });
  std::vector<Result<os::Child>> children;
  const auto ask = [&](os::VariableChanges variables) {
    variables.insert({{"UV_HTTP_RETRIES", "1"}, {"UV_HTTP_TIMEOUT", "6"}});
    children.push_back(written.and_then([&] {
      return start("probe.txt", "3.12", {"--no-deps", "--refresh-package", "torch"}, variables,
                   k_index_deadline);
    }));
  };
  if (with_default) {
    ask({});
  }
  for (const std::string& index : indexes) {
    ask({{"UV_INDEX", index}, {"UV_DEFAULT_INDEX", index}});
  }
  std::vector<UvFailure> answers;
  answers.reserve(children.size());
  for (Result<os::Child>& child : children) {
    answers.push_back(child ? classify_failure(child->wait()) : classify_failure(child.error()));
  }
  return answers;
}

std::optional<std::string> Draft::name_of_package_at(const std::string& url) {
  const std::string series = m_request.pythons.empty() ? "3.12" : m_request.pythons.front().series;
  auto child = write(uv_tables({.indexes = m_declared.indexes}, m_project.folder, ""))
                   .and_then([&] {
                     return os::write_file(m_folder.path() + "/url.txt", url, os::FileMode::private_cache);
                   })
                   .and_then([&] {
                     return start("url.txt", series, {"--no-deps", "--output-file", result_file(series)});
                   });
  const Resolved found = finish_compile(child, series);
  return found && found->size() == 1 ? std::optional(found->front().name) : std::nullopt;
}

}  // namespace gpuready::install

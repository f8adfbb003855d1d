#include "install/uv_pip.h"

#include "formats/json.h"
#include "formats/json_values.h"
#include "install/credentials.h"
#include "install/uv_tables.h"
#include "os/files.h"
#include "util/dates.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

constexpr std::string_view k_described_index = "gpuready-described";

Versions parse_pins(const std::string& text) {
  Versions versions;
  for (const std::string_view line : lines(text)) {
    if (const auto pin = formats::Requirement::parse(line); pin && pin->specifiers.size() == 1) {
      versions[pin->name] = pin->specifiers.front().version;
    }
  }
  return versions;
}

}  // namespace

Result<UvPip> UvPip::create(Uv uv, const project::Declarations& declared, const snapshot::Python& python,
                            Strings flags) {
  UvPip pip(std::move(uv), TRY(os::TemporaryFolder::create()));
  pip.m_declared = {
      .indexes = declared.indexes, .find_links = declared.find_links, .settings = declared.settings};
  // These refer to the project's own dependencies, which are not there.
  for (const std::string key :
       {"extra-build-dependencies", "no-build-isolation", "no-build-isolation-package"}) {
    pip.m_declared.settings.erase(key);
  }
  pip.m_flags = std::move(flags);
  append(pip.m_flags, {"--python", python.interpreter});
  return pip;
}

bool UvPip::has_no_index() const {
  return formats::value_in(m_declared.settings, "/no-index") == true;
}

// The caller has read the index afresh, and may ask for a release that uv's cached page lacks.
Strings UvPip::refresh_flags(const std::vector<WantedPackage>& packages) {
  Strings flags;
  for (const WantedPackage& package : packages) {
    if (!package.versions.empty() && !os::variable("UV_OFFLINE") && m_refreshed.insert(package.name).second) {
      flags.push_back("--refresh-package=" + package.name);
    }
  }
  return flags;
}

formats::Json UvPip::tables_for(const std::vector<WantedPackage>& packages) const {
  project::Declarations declared = m_declared;
  for (const WantedPackage& package : packages) {
    const std::string text = package.name + (package.url.empty() ? package.versions : " @ " + package.url);
    declared.dependencies.push_back({{.text = text}});
    if (package.index.empty() || !package.url.empty()) {
      continue;
    }
    const std::string name = index_name_for(package.index, declared.indexes);
    if (!has_name(declared.indexes, name)) {
      declared.indexes.push_back({name, package.index, project::IndexEntry::Role::only_named_packages});
    }
    declared.sources[package.name] = {{.index = name}};
  }
  return uv_tables(declared);
}

// Each release is an empty file in a folder of wheels. uv does not open a wheel whose metadata it is given.
Result<void> UvPip::describe(const std::vector<DescribedPackage>& packages, formats::Json& tables) const {
  const std::string folder = m_folder.path() + "/described";
  os::remove_tree(folder);
  TRY(os::make_folders(folder));
  formats::Json& uv = tables["tool"]["uv"];
  // no-index would hide that folder too, so an empty default index stands for it.
  if (has_no_index()) {
    TRY(os::make_folders(folder + "/none"));
    uv["no-index"] = false;
    uv["index"] = formats::Json::array(
        {{{"name", "gpuready-none"}, {"url", folder + "/none"}, {"format", "flat"}, {"default", true}}});
  }
  uv["index"].push_back(
      {{"name", k_described_index}, {"url", folder}, {"format", "flat"}, {"explicit", true}});
  for (const DescribedPackage& package : packages) {
    for (const std::string& version : package.versions) {
      TRY(os::create_empty_file(fmt::format("{}/{}-{}-py3-none-any.whl", folder,
                                            replace_all(package.name, "-", "_"),
                                            replace_all(version, "-", "_"))));
    }
    tables["project"]["dependencies"].push_back(package.name);
    uv["sources"][package.name] = {{"index", k_described_index}};
    uv["dependency-metadata"].push_back({{"name", package.name},
                                         {"requires-dist", package.requirements},
                                         {"provides-extras", package.extras}});
  }
  return {};
}

Result<os::Command> UvPip::command(const formats::Json& tables, Strings arguments) {
  TRY(m_uv.write_temp_project(m_folder.path(), tables));
  append(arguments, m_flags);
  return m_uv.command(m_folder.path(), arguments);
}

tl::expected<Versions, UvFailure> UvPip::resolve(const PartialRequest& request) {
  const std::string result = m_folder.path() + "/resolved.txt";
  Strings arguments{"pip",           "compile",       "pyproject.toml", "--quiet",       "--no-header",
                    "--no-annotate", "--only-binary", ":all:",          "--output-file", result};
  append(arguments, refresh_flags(request.wanted));
  if (request.cutoff_day) {
    arguments.push_back(fmt::format("--exclude-newer={}T23:59:59Z", day_text(*request.cutoff_day)));
    for (const auto& [name, day] : request.own_cutoff_days) {
      arguments.push_back(fmt::format("--exclude-newer-package={}={}T23:59:59Z", name, day_text(day)));
    }
  }
  const auto run = [&]() -> Result<os::ProcessResult> {
    formats::Json tables = tables_for(request.wanted);
    TRY(describe(request.described, tables));
    tables["tool"]["uv"]["constraint-dependencies"] = request.constraints;
    tables["tool"]["uv"]["override-dependencies"] = request.overrides;
    // uv prefers the versions that are already in its output file.
    const Strings pins =
        mapped(request.preferred, [](const auto& pin) { return pin.first + "==" + pin.second; });
    TRY(os::write_file(result, join(pins, "\n"), os::FileMode::private_cache));
    os::Command compile = TRY(command(tables, arguments));
    for (const std::string& name :
         has_no_index() ? Strings{"UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"}
                        : Strings()) {
      compile.variables[name] = std::nullopt;
    }
    return os::run_command(compile);
  };
  const auto done = run();
  if (!done || !done->succeeded()) {
    return tl::unexpected(done ? classify_failure(*done) : classify_failure(done.error()));
  }
  return os::read_text(result).map(parse_pins).map_error([](const Error& error) {
    return classify_failure(error);
  });
}

StepResult UvPip::unpack(const std::vector<WantedPackage>& packages, const std::string& folder,
                         const Strings& flags) {
  Strings arguments{"pip",      "install", "--requirements", "pyproject.toml", "--no-deps",
                    "--target", folder,    "--only-binary",  ":all:"};
  append(arguments, flags);
  os::Command unpacking = TRY(command(tables_for(packages), arguments));
  // Compiling would run the interpreter on files that the user has not agreed to yet, and takes long.
  unpacking.words.emplace_back("--no-compile-bytecode");
  return run_uv_step(unpacking);
}

Result<os::Command> UvPip::stage_command(const std::vector<WantedPackage>& packages,
                                         const std::string& folder, const Strings& flags) {
  Strings arguments{"pip", "install", "--requirements", "pyproject.toml", "--no-deps", "--prefix", folder};
  append(arguments, refresh_flags(packages));
  append(arguments, flags);
  return command(tables_for(packages), arguments);
}

}  // namespace gpuready::install

#include "project/project.h"

#include "formats/toml_update.h"
#include "os/files.h"
#include "project/conda.h"
#include "project/project_folder.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::project {
namespace {

class ProjectReader {
public:
  ProjectReader(const ProjectRequest& request, ProjectTools& tools)
      : m_project{.folder = request.folder, .requires_hashes = request.requires_hashes},
        m_request(request),
        m_reader(m_project, m_request, tools),
        m_files(m_reader) {}

  Result<Project> read() {
    TRY(read_package());
    TRY(read_uv_settings_file());
    TRY(read_dependency_files());
    for (const std::string& text : m_request.typed) {
      TRY(m_reader.add_dependency({text, tr("the command line")}, m_project.typed));
    }
    for (const ConfiguredFile& file : m_request.configured_files) {
      if (const auto done = m_files.read_file(file.path, file.use, m_project.copied); !done) {
        return fail("in a file that {setting} names: {reason}", file.named_by, done.error().message);
      }
    }
    TRY(read_lock());
    m_reader.record_extras_and_groups();
    return std::move(m_project);
  }

private:
  // The user chooses pixi features with --extra. Move those names from the request's extras to m_features.
  void separate_features() {
    for (const formats::Json& manifest :
         {read_toml_file(m_project.folder + "/pixi.toml").value_or(formats::Json()),
          formats::value_in(m_request.pyproject, "/tool/pixi")}) {
      for (const auto& feature : formats::value_in(manifest, "/feature").items()) {
        const std::string name = formats::normalize_name(feature.key());
        if (has(m_request.extras, name) &&
            formats::value_in(m_request.pyproject, "/project/optional-dependencies/" + name).is_null()) {
          std::erase(m_request.extras, name);
          m_features.push_back(name);
        }
      }
    }
  }

  Result<void> read_package() {
    separate_features();
    PackageDescription package{.is_standard = false};
    if (m_request.reads_package) {
      package = TRY(describe_package(m_project.folder, m_request.pyproject, !m_request.extras.empty(),
                                     m_project, m_reader.tools));
    }
    if (!formats::value_in(package.pyproject, "/project").is_null()) {
      m_project.files_read.push_back(package.file);
    }
    m_declares_dependencies = !formats::value_in(package.pyproject, "/project/dependencies").empty() ||
                              !formats::value_in(package.pyproject, "/tool/uv/workspace/members").empty();
    return m_reader.add_root(std::move(package));
  }

  Result<void> read_uv_settings_file() {
    const std::string& path = m_request.uv_settings_file;
    if (path.empty()) {
      return {};
    }
    // A uv.toml in the folder makes uv ignore the indexes and build settings that setup writes.
    m_project.is_uv_project &= parent_of(path) != m_project.folder;
    const formats::Json settings = TRY(read_toml_file(path));
    return m_reader.add_uv_settings(settings, parent_of(path), m_reader.display_path(path), m_project.native)
        .map_error(error_in(path));
  }

  Result<void> read_dependency_file(const std::string& name) {
    const std::string path = join_path(m_project.folder, name);
    if (is_pipe(path) || m_reader.tools.piped.contains(path)) {
      return m_files.read_file(path, FileUse::dependencies, m_project.typed);
    }
    m_project.requirement_files.push_back(name);
    if (matches_any({"*.yml", "*.yaml"}, name)) {
      return read_conda_environment(path, m_reader, m_files);
    }
    if (file_name(name) == "pixi.toml") {
      const formats::Json manifest = TRY(read_toml_file(path));
      return read_pixi_manifest(manifest, path, m_features, m_reader);
    }
    if (matches_any({"*.toml", "*.py", "*.cfg"}, name)) {
      return fail("-r {file}: it is not a list of requirements; name its folder with --dir", name);
    }
    return m_files.read_file(path, FileUse::dependencies, m_project.copied);
  }

  Result<void> read_dependency_files() {
    DependencyFiles found = find_dependency_files(m_project.folder);
    Strings names = m_request.requirement_files;
    if (!m_features.empty() && has(found.automatic, "pixi.toml")) {
      add_once(names, "pixi.toml");
    } else if (names.empty() && m_request.looks_for_files && !m_declares_dependencies &&
               !found.automatic.empty()) {
      names = {found.automatic.front()};
    }
    if (const formats::Json& pixi = formats::value_in(m_request.pyproject, "/tool/pixi");
        pixi.is_object() && !os::exists(m_project.folder + "/uv.lock")) {
      m_project.is_uv_project = false;
      TRY(read_pixi_manifest(pixi, m_project.folder + "/pyproject.toml", m_features, m_reader));
    }
    for (const std::string& name : names) {
      TRY(read_dependency_file(name));
    }
    append(found.automatic, found.others);
    m_project.unused_files = filtered(found.automatic, [&](const std::string& name) {
      return !has(names, name) && !m_files.has_read(join_path(m_project.folder, name));
    });
    if (!m_project.unused_files.empty()) {
      // The first -r replaces a file that is read automatically, so the advice names that file too.
      const bool is_automatic = m_request.requirement_files.empty() && !names.empty();
      const std::string flags =
          is_automatic ? fmt::format("-r {} -r FILE", shell_quote(names.front())) : "-r FILE";
      m_reader.leave_out(tr_plural("the file {files}: {flags} adds one",
                                   "the files {files}: {flags} adds one", m_project.unused_files.size(),
                                   format_list(m_project.unused_files, 20), flags));
    }
    return {};
  }

  Result<void> read_lock() {
    if (os::exists(m_project.folder + "/pixi.lock") && has(m_project.files_read, "pixi.toml")) {
      m_reader.leave_out(tr("pixi.lock: its versions are those of conda's builds"));
    }
    for (const std::string name : {"uv.lock", "poetry.lock", "pdm.lock"}) {
      const std::string path = join_path(m_project.folder, name);
      if (os::is_absent(path) ||
          (name == "poetry.lock" && formats::value_in(m_request.pyproject, "/tool/poetry").is_null())) {
        continue;
      }
      m_project.is_uv_project &= name == "uv.lock";
      m_project.files_read.push_back(name);
      m_project.locked = TRY(os::read_text(path).and_then(parse_lock_file).map_error(error_in(path)));
      break;
    }
    return {};
  }

  Project m_project;
  ProjectRequest m_request;
  DeclarationReader m_reader;
  RequirementFileReader m_files;
  Strings m_features;
  bool m_declares_dependencies = false;
};

}  // namespace

Declarations Project::all() const {
  Declarations joined = typed;
  joined.add(copied);
  joined.add(native);
  return joined;
}

Result<Project> read_project(const ProjectRequest& request, ProjectTools& tools) {
  return ProjectReader(request, tools).read();
}

}  // namespace gpuready::project

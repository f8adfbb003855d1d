// A fix for a wrong variable should name the line that sets it. The shell does not record that, so this
// searches start-up files and loaded module files as text. The last line that could give the current value is
// the origin.
#include "os/user.h"
#include "os/variables.h"
#include "probe/machine/probes.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

// Whether a line of sh, csh, fish, Tcl or Lua sets the variable.
bool sets_variable(std::string_view line, const std::string& name) {
  for (std::size_t at = line.find(name); at != std::string_view::npos; at = line.find(name, at + 1)) {
    const std::string_view before = line.substr(0, at);
    const std::string_view after = line.substr(at + name.size());
    const auto continues_name = [](char c) { return is_alphanumeric(c) || c == '_' || c == '$' || c == '{'; };
    if ((!before.empty() && continues_name(before.back())) ||
        (!after.empty() && continues_name(after.front()))) {
      continue;
    }
    if (after.starts_with('=') || matches_any({"setenv*", "pushenv*", "*pend?path*", "set -*"}, before)) {
      return true;
    }
  }
  return false;
}

class OriginSearch {
public:
  OriginSearch(const os::MachineFiles& files, const snapshot::Snapshot& snapshot)
      : m_files(files), m_snapshot(snapshot) {}

  void read(const std::string& path, const std::optional<std::string>& module, int depth = 0) {
    if (depth > 3 || has(m_visited, path)) {
      return;
    }
    m_visited.push_back(path);
    const std::string text = os::read_text(m_files.locate(path)).value_or("");
    int number = 0;
    for (const std::string_view raw : lines(text)) {
      const std::string_view line = trim(raw);
      ++number;
      if (!line.starts_with('#') && !line.starts_with("--")) {
        record_origins(line, {fmt::format("{}:{}", path, number), module});
        read_sourced_files(line, module, depth);
      }
    }
  }

  std::map<std::string, snapshot::Origin> take() { return std::move(m_origins); }

private:
  // False if the line sets a different literal value: it was overridden, or never ran.
  static bool could_set_value(std::string_view line, const std::string& name, const std::string& value) {
    const std::string_view assigned = trim(split_once(line, name).second);
    return contains(assigned, value) || assigned.find_first_of("$`[") != std::string_view::npos ||
           contains(line, "pathJoin") || name.ends_with("PATH");
  }

  void record_origins(std::string_view line, const snapshot::Origin& origin) {
    for (const auto& [name, value] : m_snapshot.variables) {
      if (!sets_variable(line, name) || !could_set_value(line, name, value)) {
        continue;
      }
      if (name != "PATH" && name != "LD_LIBRARY_PATH") {
        m_origins[name] = origin;
        continue;
      }
      // Many files add to a search path, so each of its folders has an origin of its own.
      for (const std::string_view folder : split(value, ':')) {
        const std::size_t at = folder.size() > 1 ? line.find(folder) : std::string_view::npos;
        const std::string_view after = at == std::string_view::npos ? "" : line.substr(at + folder.size());
        if (at != std::string_view::npos && after.find_first_not_of('/') == after.find_first_of(":\"' )$")) {
          m_origins[fmt::format("{}:{}", name, normal_path(folder))] = origin;
        }
      }
    }
  }

  void read_sourced_files(std::string_view line, const std::optional<std::string>& module, int depth) {
    const auto parts = words(line);
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
      const std::string path =
          os::expand_home(replace_all(unquote(split_once(parts[i + 1], ";").first), "$HOME", "~"));
      if ((parts[i] == "source" || parts[i] == ".") && path.starts_with('/')) {
        read(path, module, depth + 1);
      }
    }
  }

  const os::MachineFiles& m_files;
  const snapshot::Snapshot& m_snapshot;
  Strings m_visited;
  std::map<std::string, snapshot::Origin> m_origins;
};

}  // namespace

std::map<std::string, snapshot::Origin> probe_origins(const os::MachineFiles& files,
                                                      const snapshot::Snapshot& snapshot,
                                                      const catalog::SurroundingsKnowledge& knowledge) {
  OriginSearch search(files, snapshot);
  for (const std::string& pattern : knowledge.startup_files) {
    const std::string expanded = replace_all(os::expand_home(pattern), "$CONDA_PREFIX",
                                             os::variable("CONDA_PREFIX").value_or("/nowhere"));
    for (const std::string& path : files.glob(expanded)) {
      search.read(path, std::nullopt);
    }
  }
  const Strings modules = os::path_variable("LOADEDMODULES");
  const Strings module_files = os::path_variable("_LMFILES_");
  for (std::size_t i = 0; i < module_files.size(); ++i) {
    search.read(module_files[i], i < modules.size() ? modules[i] : std::string(file_name(module_files[i])));
  }
  return search.take();
}

}  // namespace gpuready::probe

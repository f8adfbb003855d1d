#include "probe/inspected_files.h"

#include "os/variables.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {

InspectedFiles::InspectedFiles(const snapshot::Python* python, const Strings& projects) {
  Strings roots = projects;
  if (python != nullptr) {
    append(roots, python->search_path);
    append(roots, {python->prefix, join_path(python->prefix, "bin"), python->base_prefix});
  }
  // The system's Python shares its prefix with the machine's own compilers.
  const auto system = mapped(Strings{"/", "/bin", "/usr", "/usr/bin", "/usr/local", "/usr/local/bin"},
                             [](const std::string& folder) { return os::identity_of(folder); });
  for (const std::string& root : roots) {
    // Device and inode numbers, unlike paths, stay the same across bind mounts.
    if (const auto identity = os::identity_of(root); identity && !has(system, identity)) {
      m_roots.push_back(*identity);
    }
  }
}

bool InspectedFiles::contains_target(const std::string& path) const {
  for (std::string place = os::real_path(path).value_or("/"); place != "/"; place = parent_of(place)) {
    if (has(m_roots, os::identity_of(place))) {
      return true;
    }
  }
  return false;
}

bool InspectedFiles::contains_link_or_target(const std::string& path) const {
  constexpr int k_most_links = 40;
  Strings pending{path};
  for (int links = 0; !pending.empty() && !m_roots.empty() && links <= k_most_links; ++links) {
    std::string step = std::move(pending.back());
    pending.pop_back();
    for (; step != "/" && step != "."; step = parent_of(step)) {
      if (has(m_roots, os::identity_of(step))) {
        return true;
      }
      if (const auto target = os::link_target(step)) {
        pending.push_back(join_path(parent_of(step), *target));
      }
    }
  }
  return (!pending.empty() || !path.starts_with('/')) && contains_target(path);
}

bool InspectedFiles::is_named_in(std::string_view text) const {
  constexpr std::string_view k_separators = " \t\r\n\"'`=:;,()<>|&!";
  while (!text.empty()) {
    // A quoted path may hold spaces, so the text up to the closing quote is tried too.
    const bool is_quoted = text.front() == '"' || text.front() == '\'';
    const std::string_view word = is_quoted ? text.substr(1, text.find(text.front(), 1) - 1)
                                            : text.substr(0, text.find_first_of(k_separators));
    if (word.starts_with('/') && contains_link_or_target(std::string(word))) {
      return true;
    }
    text.remove_prefix(is_quoted || word.empty() ? 1 : word.size());
  }
  return false;
}

bool InspectedFiles::is_used_by(const std::string& program) const {
  constexpr std::size_t k_longest_wrapper = 65536;
  const auto file = os::OpenFile::open(program);
  const bool is_script = file && file->read(0, 2) == "#!";
  return contains_link_or_target(program) ||
         (is_script && is_named_in(file->read_start(k_longest_wrapper).value_or("")));
}

os::VariableChanges InspectedFiles::isolating_variables(const Strings& programs) const {
  os::VariableChanges changes;
  for (const auto& entry : os::all_variables()) {
    const std::string& name = entry.first;
    const bool is_search_path = has(Strings{"PATH", "LD_LIBRARY_PATH", "COMPILER_PATH", "PYTHONPATH"}, name);
    const auto points_inside = [&](const std::string& part) {
      if (!part.starts_with('/') && (is_search_path || (contains(part, "/") && contains_target(part)))) {
        return true;
      }
      const auto links_inside = [&](const std::string& program) {
        return os::link_target(join_path(part, program)) && contains_target(join_path(part, program));
      };
      const bool is_absolute = part.starts_with('/');
      return (is_absolute && contains_link_or_target(part)) ||
             is_named_in(part.substr(is_absolute ? 1 : 0)) || (name == "PATH" && any(programs, links_inside));
    };
    Strings parts = mapped(split(entry.second, ':'), [](std::string_view part) { return std::string(part); });
    if (std::erase_if(parts, points_inside) > 0) {
      changes[name] = parts.empty() ? std::nullopt : std::optional(join(parts, ":"));
    }
  }
  return changes;
}

}  // namespace gpuready::probe

#include "probe/loader/library_search.h"

#include "formats/elf/ld_cache.h"
#include "os/variables.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {

LibrarySearch::LibrarySearch(const os::MachineFiles& files, std::string platform)
    : m_files(files), m_platform(std::move(platform)) {
  const std::string multiarch = "lib/" + m_platform + "-linux-gnu";
  m_lib_folder = os::is_folder("/usr/" + multiarch) ? multiarch : "lib64";
  // --root does not apply to the Python environment, so a path that is absent under the root stays as it is.
  const auto located = [&](std::string_view path) {
    return files.has(path) ? files.locate(path) : std::string(path);
  };
  if (const auto library_path = os::variable("LD_LIBRARY_PATH")) {
    m_library_path = mapped(expand(replace_all(*library_path, ";", ":"), nullptr), located);
  }
  const std::string preloads = replace_all(os::variable("LD_PRELOAD").value_or(""), ":", " ") + " " +
                               files.text("/etc/ld.so.preload").value_or("");
  m_preloads = mapped(words(preloads), located);
  m_cache =
      formats::parse_ld_cache(os::read_bytes(files.locate("/etc/ld.so.cache")).value_or(""), m_platform);
  for (auto& entry : m_cache) {
    entry.second = files.locate(entry.second);
  }
  const Strings defaults = os::is_folder("/usr/" + multiarch) || os::is_folder("/" + multiarch)
                               ? Strings{"/" + multiarch, "/usr/" + multiarch, "/lib", "/usr/lib"}
                               : Strings{"/lib64", "/usr/lib64"};
  m_default_folders = mapped(defaults, [&](const std::string& folder) { return files.locate(folder); });
  for (const std::string& folder : defaults) {
    add_once(m_default_folders, folder);
  }
}

Strings LibrarySearch::expand(std::string_view folders, const LoadedObject* owner) const {
  Strings expanded;
  if (folders.empty()) {
    return expanded;
  }
  for (const std::string_view folder : split(folders, ':')) {
    std::string path(folder.empty() ? "." : folder);
    if (contains(path, "$")) {
      const std::string origin = owner != nullptr ? parent_of(owner->path) : ".";
      for (const auto& [token, value] :
           {std::pair("PLATFORM", m_platform), std::pair("LIB", m_lib_folder), std::pair("ORIGIN", origin)}) {
        path = replace_all(replace_all(path, fmt::format("${{{}}}", token), value), fmt::format("${}", token),
                           value);
      }
    }
    expanded.push_back(std::move(path));
  }
  return expanded;
}

std::vector<Candidate> LibrarySearch::candidates(const std::string& name, const LoadedObject* requester,
                                                 const LoadedObject* program) const {
  if (contains(name, "/")) {
    return {{contains(name, "$") ? expand(name, requester).front() : name, snapshot::SearchStep::path}};
  }
  std::vector<Candidate> result;
  const auto add = [&](const Strings& folders, snapshot::SearchStep step) {
    for (const std::string& folder : folders) {
      result.push_back({join_path(folder, name), step});
    }
  };
  const auto add_rpath = [&](const LoadedObject* object) {
    add(expand(object->elf().rpath.value_or(""), object), snapshot::SearchStep::rpath);
  };
  const bool has_runpath = requester != nullptr && requester->elf().runpath;
  if (!has_runpath) {
    for (const LoadedObject* object = requester; object != nullptr && object != program;
         object = object->loader) {
      add_rpath(object);
    }
    if (program != nullptr) {
      add_rpath(program);
    }
  }
  add(m_library_path, snapshot::SearchStep::library_path);
  if (has_runpath) {
    add(expand(*requester->elf().runpath, requester), snapshot::SearchStep::runpath);
  }
  const bool skips_defaults = requester != nullptr && requester->elf().skips_default_folders;
  const auto cached = m_cache.find(name);
  if (cached != m_cache.end() && !(skips_defaults && has(m_default_folders, parent_of(cached->second)))) {
    result.push_back({cached->second, snapshot::SearchStep::cache});
  }
  if (!skips_defaults) {
    add(m_default_folders, snapshot::SearchStep::default_folder);
  }
  // The real loader is already loaded. On Arm its file is in /lib, even where the libraries are in /lib64.
  if (name == "ld-linux-aarch64.so.1") {
    add({m_files.locate("/lib")}, snapshot::SearchStep::default_folder);
  }
  return result;
}

std::optional<std::string> LibrarySearch::locate_on_machine(const std::string& name) const {
  for (const Candidate& candidate : candidates(name, nullptr, nullptr)) {
    const std::string path = m_files.unrooted(candidate.path);
    if (os::file_size(m_files.locate(m_files.resolve(path)))) {
      return path;
    }
  }
  return std::nullopt;
}

}  // namespace gpuready::probe

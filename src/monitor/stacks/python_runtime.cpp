#include "monitor/stacks/python_runtime.h"

#include "formats/elf/elf.h"
#include "os/files.h"
#include "util/paths.h"

namespace gpuready::monitor {

RuntimeFinder::Symbols RuntimeFinder::symbols_of(const std::string& path) {
  const auto file = os::OpenFile::open(path);
  if (!file) {
    return {};
  }
  const auto [entry, is_new] = m_files.try_emplace(file->identity());
  if (!is_new) {
    return entry->second;
  }
  if (const auto object = formats::parse_elf(*file)) {
    const auto offset_of = [&](std::string_view name) {
      const auto address = object->symbols.address_of(name);
      return address ? std::optional(*address - object->base_address) : std::nullopt;
    };
    // Py_Version came with 3.11, and Py_NewRef with 3.10.
    entry->second = {offset_of("_PyRuntime"), offset_of("Py_Version"), offset_of("Py_NewRef").has_value()};
  }
  return entry->second;
}

Result<PythonRuntime> RuntimeFinder::find(int pid, int memory) {
  const std::string process = fmt::format("/proc/{}", pid);
  const std::string program = os::link_target(process + "/exe").value_or("");
  const std::string maps = os::read_bytes(process + "/maps").value_or("");
  for (const std::string_view line : split(maps, '\n')) {
    const std::string_view path = line.substr(std::min(line.find('/'), line.size()));
    const bool is_program = !path.empty() && path == program;
    if ((!is_program && !file_name(path).starts_with("libpython3")) || !contains(line, " 00000000 ")) {
      continue;
    }
    // In a container, the path is valid only under the process's own root.
    const Symbols symbols =
        symbols_of(is_program ? process + "/exe" : fmt::format("{}/root{}", process, path));
    const auto start = static_cast<std::uint64_t>(parse_integer(split_once(line, "-").first, 16).value_or(0));
    if (!symbols.runtime) {
      continue;
    }
    PythonRuntime runtime{start + *symbols.runtime, symbols.is_at_least_3_10 ? 10 : 9};
    if (symbols.version) {
      const std::string version = os::read_at(memory, static_cast<std::int64_t>(start + *symbols.version), 4);
      if (version.empty()) {
        return fail("its memory cannot be read");
      }
      runtime.minor = value_at<std::uint8_t>(version, 2);
    }
    return runtime;
  }
  return fail("no CPython interpreter was found in it");
}

}  // namespace gpuready::monitor

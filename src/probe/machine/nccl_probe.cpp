// Reads NCCL's settings exactly as NCCL does. Its parser is stricter than a shell, so a line in nccl.conf
// that looks right may have no effect. Such lines are recorded with the reason.
#include <set>

#include "formats/elf/elf.h"
#include "os/machine_files.h"
#include "os/user.h"
#include "os/variables.h"
#include "probe/machine/probes.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/text.h"
#include "util/unicode.h"

namespace gpuready::probe {
namespace {

// NCCL splits a line at its first =, and does not trim the name.
std::optional<std::string> why_ignored(std::string_view name, std::string_view line) {
  if (!contains(line, "=")) {
    return tr("it has no =");
  }
  if (trim(name).starts_with("export ")) {
    return tr("NCCL does not understand `export`");
  }
  if (name.starts_with(k_utf8_mark)) {
    return tr("the file starts with a byte-order mark, which becomes part of the name");
  }
  return name != trim(name) ? std::optional(tr("the spaces become part of the name")) : std::nullopt;
}

// The setting that a line is meant for; empty for a comment or any other line.
std::string intended_name(std::string_view line) {
  const std::string_view raw_name = split_once(line, "=").first;
  const std::size_t start = raw_name.find("NCCL_");
  return trim(line).starts_with('#') || start == std::string_view::npos
             ? ""
             : std::string(words(raw_name.substr(start)).front());
}

void read_conf_line(std::string_view line, const std::string& place,
                    const catalog::SurroundingsKnowledge& knowledge, snapshot::NcclFacts& nccl) {
  const auto [raw_name, value] = split_once(line, "=");
  const std::string name = intended_name(line);
  if (name.empty()) {
    return;
  }
  if (const auto reason = why_ignored(raw_name, line)) {
    nccl.ignored_lines.push_back({place, name, *reason});
    return;
  }
  const auto earlier = nccl.settings.find(name);
  if (earlier == nccl.settings.end()) {
    if (knowledge.records(name)) {
      nccl.settings[name] = {std::string(value), place};
    }
  } else if (trim(earlier->second.value) != trim(value) &&
             split_once(earlier->second.file.value_or(""), ":").first == split_once(place, ":").first) {
    nccl.ignored_lines.push_back(
        {place, name, tr("the first line for a name wins, and that is {place}", *earlier->second.file)});
  }
}

// Only a line feed ends a line for NCCL. What follows a lone carriage return joins the value or comment
// before it.
void read_joined_lines(std::string_view line, const std::string& place,
                       const catalog::SurroundingsKnowledge& knowledge, snapshot::NcclFacts& nccl) {
  const auto [start, rest] = split_once(line, "\r");
  // The rest is not recorded, since it may hold the values of secret settings.
  read_conf_line(rest.empty() ? std::string(line) : fmt::format("{}\r...", start), place, knowledge, nccl);
  for (const std::string_view joined : split(rest, '\r')) {
    if (const std::string name = intended_name(joined); !name.empty()) {
      nccl.ignored_lines.push_back(
          {place, name,
           tr("the line before it ends in a carriage return alone, so NCCL reads the two as one")});
    }
  }
}

void read_conf_file(const os::MachineFiles& files, const std::string& path,
                    const catalog::SurroundingsKnowledge& knowledge, snapshot::NcclFacts& nccl) {
  const std::string bytes = os::read_bytes(files.locate(path)).value_or("");
  if (contains(bytes, std::string_view("\0", 1)) && !contains(bytes, "NCCL_")) {
    nccl.ignored_lines.push_back(
        {path, tr("every setting"), tr("the file is not plain text; UTF-16 is the usual reason")});
    return;
  }
  int number = 0;
  // A carriage return at the end stays in the value: the checks know which versions of NCCL strip it.
  for (const std::string_view line : split(bytes, '\n')) {
    read_joined_lines(line.substr(0, line.find('\0')), fmt::format("{}:{}", path, ++number), knowledge, nccl);
  }
}

Strings plugin_names(const std::optional<std::string>& setting) {
  if (!setting) {
    return {"libnccl-net.so"};
  }
  Strings names;
  for (const std::string_view name : split(split_once(*setting, "\r").first, ',')) {
    if (lower(name) == "none") {
      continue;
    }
    names.emplace_back(name);
    if (!contains(name, "/") && !contains(name, ".so")) {
      names.push_back(fmt::format("libnccl-net-{}.so", name));
    }
  }
  return names;
}

std::optional<std::string> find_installed_plugin(const os::MachineFiles& files, const std::string& device,
                                                 const Strings& plugin_names,
                                                 const catalog::SurroundingsKnowledge& knowledge) {
  const std::string event = files.text("/sys/class/infiniband/" + device + "/device/uevent").value_or("");
  const std::string driver(text_between(event, "DRIVER=", "\n"));
  for (const std::string& folder : mapped_or(knowledge.nccl_plugin_folders, driver)) {
    for (const std::string& name : plugin_names) {
      if (const Strings found = files.glob(join_path(folder, name)); !found.empty()) {
        return found.front();
      }
    }
  }
  return std::nullopt;
}

// A library that shadows the environment's NCCL, else the environment's NCCL, else the system's.
std::optional<std::string> find_nccl_library(const os::MachineFiles& files,
                                             const snapshot::Snapshot& snapshot) {
  if (const auto& environment = snapshot.environment) {
    const auto* shadowing = first(environment->shadowings, [](const snapshot::Shadowing& known) {
      return file_name(known.own).starts_with("libnccl.so");
    });
    if (shadowing != nullptr) {
      return shadowing->loaded;
    }
    Strings own;
    for (const std::string& folder : environment->python.search_path) {
      append(own, os::glob_paths(join_path(folder, "nvidia/*/lib/libnccl.so.2")));
      append(own, os::glob_paths(join_path(folder, "torch/lib/libnccl.so.2")));
    }
    if (environment->python.kind == snapshot::PythonKind::conda) {
      append(own, os::glob_paths(join_path(environment->python.prefix, "lib/libnccl.so.2")));
    }
    if (!own.empty()) {
      return own.front();
    }
  }
  const auto path = LibrarySearch(files, snapshot.machine.platform).locate_on_machine("libnccl.so.2");
  return path ? std::optional(files.locate(files.resolve(*path))) : std::nullopt;
}

// .rodata has about a megabyte, of the library's several hundred.
std::string read_library_strings(const std::string& path) {
  constexpr std::uint64_t k_most_bytes = 16 << 20;
  const auto file = os::OpenFile::open(path);
  const auto section = file ? formats::find_elf_section(*file, ".rodata") : std::nullopt;
  return section ? file->read(section->offset, std::min(section->size, k_most_bytes)).value_or("") : "";
}

}  // namespace

void add_nccl_library(snapshot::Snapshot& snapshot, const os::MachineFiles& files) {
  snapshot::NcclFacts& nccl = snapshot.machine.nccl;
  const auto path = nccl.settings.empty() ? std::nullopt : find_nccl_library(files, snapshot);
  const std::string strings = path ? read_library_strings(*path) : "";
  std::set<std::string_view> names;
  nccl.version.reset();
  for (std::size_t at = strings.find("NCCL"); at != std::string::npos; at = strings.find("NCCL", at + 1)) {
    std::string_view text = std::string_view(strings).substr(at, 100);
    text = text.substr(0, text.find('\0'));
    if (text.starts_with("NCCL_")) {
      names.insert(text);
    } else if (const auto version = leading_digits_and_dots(split_once(text, "NCCL version ").second);
               !version.empty()) {
      nccl.version = version;
    }
  }
  for (auto& [name, setting] : nccl.settings) {
    setting.in_library = nccl.version && !names.empty() ? std::optional(names.contains(name)) : std::nullopt;
  }
}

snapshot::NcclFacts probe_nccl(const os::MachineFiles& files, const LibrarySearch& search,
                               const catalog::SurroundingsKnowledge& knowledge) {
  snapshot::NcclFacts nccl;
  for (const auto& [name, value] : os::all_variables()) {
    if (name.starts_with("NCCL_") && knowledge.records(name)) {
      nccl.settings[name] = {std::string(value)};
    }
  }
  read_conf_file(files, os::variable("NCCL_CONF_FILE").value_or(os::home_folder() + "/.nccl.conf"), knowledge,
                 nccl);
  read_conf_file(files, "/etc/nccl.conf", knowledge, nccl);

  nccl.plugin_names = plugin_names(nccl.value("NCCL_NET_PLUGIN"));
  for (const std::string& name : nccl.plugin_names) {
    if (!nccl.plugin) {
      nccl.plugin = search.locate_on_machine(name);
    }
  }
  for (const std::string& name : files.names("/sys/class/net")) {
    if (os::is_folder(files.locate("/sys/class/net/" + name))) {
      nccl.interfaces.push_back(
          {name, !files.text("/sys/class/net/" + name + "/operstate").value_or("").ends_with("down")});
    }
  }
  for (const std::string& name : files.names("/sys/class/infiniband")) {
    const Strings ports = files.glob("/sys/class/infiniband/" + name + "/ports/*/state");
    nccl.rdma_devices.push_back({name, ports.empty() || any(ports, [&](const std::string& port) {
                                         return contains(files.text(port).value_or(""), "ACTIVE");
                                       })});
    if (!nccl.plugin) {
      nccl.rdma_devices.back().plugin_off_path =
          find_installed_plugin(files, name, nccl.plugin_names, knowledge);
    }
  }
  return nccl;
}

}  // namespace gpuready::probe

#include <set>

#include "formats/elf/elf.h"
#include "probe/machine/probes.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::probe {
namespace {

// NCCL splits a line at its first = and tidies nothing, so much that a shell would take is lost.
std::optional<std::string> why_ignored(std::string_view name, std::string_view line) {
  if (!contains(line, "=")) {
    return "it has no =";
  }
  if (trim(name).starts_with("export ")) {
    return "NCCL does not understand `export`";
  }
  if (name.starts_with("\xEF\xBB\xBF")) {
    return "the file starts with a byte-order mark, which becomes part of the name";
  }
  return name != trim(name) ? std::optional("the spaces become part of the name") : std::nullopt;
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
        {place, name, "the first line for a name wins, and that is " + *earlier->second.file});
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
          {place, name, "the line before it ends in a carriage return alone, so NCCL reads the two as one"});
    }
  }
}

void read_conf_file(const os::MachineFiles& files, const std::string& path,
                    const catalog::SurroundingsKnowledge& knowledge, snapshot::NcclFacts& nccl) {
  const std::string bytes = os::read_bytes(files.locate(path)).value_or("");
  if (contains(bytes, std::string_view("\0", 1)) && !contains(bytes, "NCCL_")) {
    nccl.ignored_lines.push_back(
        {path, "every setting", "the file is not plain text; UTF-16 is the usual reason"});
    return;
  }
  int number = 0;
  // A carriage return at the end stays in the value: the checks know which versions of NCCL strip it.
  for (const std::string_view line : split(bytes, '\n')) {
    read_joined_lines(line.substr(0, line.find('\0')), fmt::format("{}:{}", path, ++number), knowledge, nccl);
  }
}

Strings plugin_names(const std::optional<std::string>& setting) {
  Strings names = setting ? Strings() : Strings{"libnccl-net.so"};
  for (const std::string_view name :
       setting ? split(split_once(*setting, "\r").first, ',') : std::vector<std::string_view>()) {
    if (lower(name) != "none") {
      names.emplace_back(name);
      append(names, contains(name, "/") || contains(name, ".so")
                        ? Strings()
                        : Strings{fmt::format("libnccl-net-{}.so", name)});
    }
  }
  return names;
}

// The environment's own, or what the loader takes in its place; else the system's.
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

// About a megabyte of a library of hundreds.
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
    constexpr std::string_view k_banner = "NCCL version ";
    std::string_view text = std::string_view(strings).substr(at, 100);
    text = text.substr(0, text.find('\0'));
    if (text.starts_with("NCCL_")) {
      names.insert(text);
    } else if (text.starts_with(k_banner)) {
      text.remove_prefix(k_banner.size());
      text = text.substr(0, text.find_first_not_of("0123456789."));
      nccl.version = text.empty() ? nccl.version : std::string(text);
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
    nccl.plugin = nccl.plugin ? nccl.plugin : search.locate_on_machine(name);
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
  }
  return nccl;
}

}  // namespace gpuready::probe

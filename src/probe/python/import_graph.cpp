#include "probe/python/import_graph.h"

#include <map>

#include "formats/python/imports.h"
#include "os/files.h"
#include "util/parallel.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

struct ModuleScan {
  Strings required;
  Strings module_level;
  Strings imported;
  Strings mentioned;
};

// Importing a.b.c imports a and a.b first.
void add_with_parents(Strings& modules, const std::string& module) {
  for (std::size_t dot = module.find('.'); dot != std::string::npos; dot = module.find('.', dot + 1)) {
    add_once(modules, std::string_view(module).substr(0, dot));
  }
  modules.push_back(module);
}

void collect_mentions(const formats::PythonSource& source, const WatchedWords& watched, ModuleScan& scan) {
  for (const formats::PythonToken& token : source.tokens()) {
    if (token.is_name() && has(watched.names, token.text)) {
      add_once(scan.mentioned, token.text);
    } else if (token.is_string() && token.text.size() < 120 &&
               has(watched.library_stems, catalog::library_stem(token.text))) {
      add_once(scan.mentioned, catalog::library_stem(token.text));
    }
  }
}

ModuleScan scan_module(const SiteContents& site, const std::string& module, const WatchedWords& watched) {
  ModuleScan scan;
  const auto path = site.source_of(module);
  const std::string text = path ? os::read_text(*path).value_or("") : "";
  const std::string package = formats::package_of(module, path.value_or(""));
  const formats::PythonSource source(text);
  const std::vector<bool> unconditional = formats::unconditional_statements(source);
  std::size_t function_end = 0;
  for (std::size_t i = 0; i < source.statements().size(); ++i) {
    const formats::PythonStatement& statement = source.statements()[i];
    if (i >= function_end && statement.starts_with("def")) {
      function_end = source.block_end(i);
    }
    for (const formats::PythonImport& import : formats::parse_import(statement, package)) {
      const std::string name =
          import.member.empty() || import.member == "*" ? import.module : import.module + "." + import.member;
      add_with_parents(scan.imported, name);
      if (i >= function_end) {
        add_with_parents(scan.module_level, name);
      }
      if (unconditional[i]) {
        add_with_parents(scan.required, name);
      }
    }
  }
  collect_mentions(source, watched, scan);
  return scan;
}

}  // namespace

ImportReach trace_imports(const SiteContents& site, const Strings& entries, const WatchedWords& watched) {
  const Strings tops =
      mapped(entries, [](const std::string& entry) { return std::string(split_once(entry, ".").first); });
  ImportReach reach;
  std::map<std::string, Strings> required_by;
  ImportReach::Names seen(entries.begin(), entries.end());
  for (Strings wave = entries; !wave.empty();) {
    std::vector<ModuleScan> scans(wave.size());
    parallel_for(wave.size(), [&](std::size_t i) { scans[i] = scan_module(site, wave[i], watched); });
    Strings next;
    for (std::size_t i = 0; i < wave.size(); ++i) {
      reach.imported.insert(scans[i].imported.begin(), scans[i].imported.end());
      reach.mentioned.insert(scans[i].mentioned.begin(), scans[i].mentioned.end());
      required_by[wave[i]] = std::move(scans[i].required);
      for (const std::string& module : scans[i].module_level) {
        if (has(tops, split_once(module, ".").first) && seen.insert(module).second &&
            site.source_of(module)) {
          next.push_back(module);
        }
      }
    }
    wave = std::move(next);
  }
  for (Strings pending = entries; !pending.empty();) {
    const std::string module = std::move(pending.back());
    pending.pop_back();
    for (const std::string& needed : required_by[module]) {
      if (reach.required.insert(needed).second) {
        pending.push_back(needed);
      }
    }
  }
  return reach;
}

}  // namespace gpuready::probe

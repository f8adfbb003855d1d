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
  bool tries_libraries = false;
};

// Importing a.b.c imports a and a.b first.
void add_with_parents(Strings& modules, const std::string& module) {
  for (std::size_t dot = module.find('.'); dot != std::string::npos; dot = module.find('.', dot + 1)) {
    add_once(modules, std::string_view(module).substr(0, dot));
  }
  modules.push_back(module);
}

void collect_mentions(const formats::PythonSource& source, const SearchTerms& terms, ModuleScan& scan) {
  for (const formats::PythonToken& token : source.tokens()) {
    if (token.is_name() && has(terms.names, token.text)) {
      add_once(scan.mentioned, token.text);
    } else if (token.is_string() && token.text.size() < 120 &&
               has(terms.library_stems, catalog::library_stem(token.text))) {
      add_once(scan.mentioned, catalog::library_stem(token.text));
    }
  }
}

bool loads_library_in_try(const formats::PythonSource& source, std::size_t index) {
  if (!any(source.statements()[index].tokens,
           [](const formats::PythonToken& token) { return token.is("load_library"); })) {
    return false;
  }
  auto parent = source.parent(index);
  while (parent && !source.statements()[*parent].starts_with("try")) {
    parent = source.parent(*parent);
  }
  return parent.has_value();
}

ModuleScan scan_module(const SiteContents& site, const std::string& module, const SearchTerms& terms) {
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
    scan.tries_libraries |= i >= function_end && !unconditional[i] && loads_library_in_try(source, i);
    for (const formats::PythonImport& import : formats::parse_import(statement, package)) {
      const std::string name = formats::join_dotted(import.module, import.member == "*" ? "" : import.member);
      add_with_parents(scan.imported, name);
      if (i >= function_end) {
        add_with_parents(scan.module_level, name);
      }
      if (unconditional[i]) {
        add_with_parents(scan.required, name);
      }
    }
  }
  collect_mentions(source, terms, scan);
  return scan;
}

}  // namespace

ImportTrace trace_imports(const SiteContents& site, const Strings& entries, const SearchTerms& terms) {
  const Strings top_modules =
      mapped(entries, [](const std::string& entry) { return std::string(formats::top_module(entry)); });
  ImportTrace trace;
  std::map<std::string, Strings> required_by;
  ImportTrace::Names seen(entries.begin(), entries.end());
  for (Strings level = entries; !level.empty();) {
    std::vector<ModuleScan> scans(level.size());
    parallel_for(level.size(), [&](std::size_t i) { scans[i] = scan_module(site, level[i], terms); });
    Strings next;
    for (std::size_t i = 0; i < level.size(); ++i) {
      trace.imported.insert(scans[i].imported.begin(), scans[i].imported.end());
      trace.mentioned.insert(scans[i].mentioned.begin(), scans[i].mentioned.end());
      trace.tries_libraries |= scans[i].tries_libraries;
      required_by[level[i]] = std::move(scans[i].required);
      for (const std::string& module : scans[i].module_level) {
        if (has(top_modules, formats::top_module(module)) && seen.insert(module).second &&
            site.source_of(module)) {
          next.push_back(module);
        }
      }
    }
    level = std::move(next);
  }
  for (Strings pending = entries; !pending.empty();) {
    const std::string module = std::move(pending.back());
    pending.pop_back();
    for (const std::string& needed : required_by[module]) {
      if (trace.required.insert(needed).second) {
        pending.push_back(needed);
      }
    }
  }
  return trace;
}

}  // namespace gpuready::probe

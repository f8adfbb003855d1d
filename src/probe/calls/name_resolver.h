#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "catalog/python_api.h"
#include "formats/python/scope.h"
#include "probe/imports/interpreter.h"

namespace gpuready::probe {

// Finds a function's definition in torch's source by following its name through imports, aliases and base
// classes.
class NameResolver {
public:
  NameResolver(const SiteContents& site, const catalog::PythonApiKnowledge& knowledge)
      : m_site(site), m_knowledge(knowledge) {}

  // Adds a module outside torch that may re-export torch's names. Call it before asking for its names.
  // `imported` has the names that it imports, each between spaces, and * for a star import.
  void add_module(const SiteFile& file, std::string imported);

  // Nothing unless every binding of the name leads to a torch function whose keywords are all known.
  std::optional<imports::Signature> signature_of(const std::string& dotted_name);

private:
  struct Module {
    bool is_read = false;
    std::string file;
    std::string imported;
    formats::PythonScope scope;
    bool exists = false;
    bool is_stub = false;
  };
  struct Search;
  // When a name has several bindings, the greatest of their results counts.
  enum class Lookup { not_found, known, ambiguous };

  // A module outside torch is read only if it imports `attribute`.
  const Module& module(const std::string& name, std::string_view attribute = {});
  Lookup resolve_in_module(const std::string& name, std::string_view attributes, Search& search);
  Lookup resolve_binding(const std::string& name, const formats::Binding& binding,
                         std::string_view attributes, Search& search);
  Lookup resolve_absolute(std::string_view dotted_name, Search& search);

  const SiteContents& m_site;
  const catalog::PythonApiKnowledge& m_knowledge;
  std::unordered_map<std::string, Module> m_torch_modules;  // read on demand
  std::unordered_map<std::string, Module> m_other_modules;
  Module m_no_module;
  std::unordered_map<std::string, std::optional<imports::Signature>> m_signatures;
};

}  // namespace gpuready::probe

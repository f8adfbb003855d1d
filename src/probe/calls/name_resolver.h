#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "catalog/python_api.h"
#include "formats/python/scope.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe {

// The keywords that a function of torch takes.
struct TorchSignature {
  std::string name;
  std::string file;
  Strings keywords;
};

// Follows dotted names through imports, aliases and base classes to a definition in torch's source. It may
// be used from several threads.
class NameResolver {
public:
  NameResolver(const SiteContents& site, const catalog::PythonApiKnowledge& knowledge)
      : m_site(site), m_knowledge(knowledge) {}

  // Lets names be followed through a module outside torch. All are added before the first question.
  void add_module(const std::string& name, formats::PythonScope scope);

  // Nothing unless every way of reading the name ends in a torch function whose keywords are all known.
  std::optional<TorchSignature> signature_of(const std::string& dotted_name);

private:
  struct Module {
    std::once_flag read;
    std::string file;
    formats::PythonScope scope;
    bool exists = false;
    bool is_stub = false;
  };
  struct Search;
  enum class Found { nothing, known, unsure };

  const Module& module(const std::string& name);
  Found in_module(const std::string& name, std::string_view attributes, Search& search);
  Found through(const std::string& name, const formats::Binding& binding, std::string_view attributes,
                Search& search);
  Found absolute(std::string_view dotted_name, Search& search);

  const SiteContents& m_site;
  const catalog::PythonApiKnowledge& m_knowledge;
  std::mutex m_mutex;
  std::unordered_map<std::string, Module> m_torch_modules;  // read on demand, under the mutex
  std::unordered_map<std::string, Module> m_other_modules;
  Module m_no_module;
};

}  // namespace gpuready::probe

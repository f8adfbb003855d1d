#include "probe/calls/name_resolver.h"

#include "formats/python/imports.h"
#include "os/files.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

std::string dotted(std::string_view head, std::string_view rest) {
  return std::string(head).append(rest.empty() ? "" : ".").append(rest);
}

}  // namespace

struct NameResolver::Search {
  TorchSignature signature;
  // The questions being answered, which an import cycle would ask again.
  Strings open;
  int steps = 0;
};

void NameResolver::add_module(const std::string& name, formats::PythonScope scope) {
  Module& added = m_other_modules[name];
  if (!std::exchange(added.exists, true)) {
    added.scope = std::move(scope);
  }
}

const NameResolver::Module& NameResolver::module(const std::string& name) {
  if (split_once(name, ".").first != "torch") {
    const auto added = m_other_modules.find(name);
    return added == m_other_modules.end() ? m_no_module : added->second;
  }
  std::unique_lock lock(m_mutex);
  Module& entry = m_torch_modules[name];
  lock.unlock();
  std::call_once(entry.read, [&] {
    // A stub stands for functions that are compiled; only some stubs are exact enough to rely on.
    const std::string stub = fmt::format("{}{}.pyi", m_site.module_folders.at("torch").front(),
                                         replace_all(name.substr(5), ".", "/"));
    entry.is_stub = has(m_knowledge.exact_stubs, name) && os::exists(stub);
    entry.file = entry.is_stub ? stub : m_site.source_of(name).value_or("");
    entry.exists = !entry.file.empty();
    const std::string text = entry.exists ? os::read_text(entry.file).value_or("") : "";
    entry.scope =
        formats::read_scope(formats::PythonSource(text), std::nullopt, formats::package_of(name, entry.file),
                            formats::ScopeDetail::with_signatures);
    if (const auto source = entry.is_stub ? m_site.source_of(name) : std::nullopt) {
      const std::string code = os::read_text(*source).value_or("");
      formats::PythonScope written =
          formats::read_scope(formats::PythonSource(code), std::nullopt, formats::package_of(name, *source),
                              formats::ScopeDetail::with_signatures);
      // What is written in Python is exact, and adds to what the stub allows.
      std::erase_if(written.names,
                    [](const auto& bound) { return bound.second.kind != formats::Binding::Kind::function; });
      entry.scope.names.merge(written.names);
    }
  });
  return entry;
}

NameResolver::Found NameResolver::absolute(std::string_view dotted_name, Search& search) {
  const auto [top, attributes] = split_once(dotted_name, ".");
  return in_module(std::string(top), attributes, search);
}

NameResolver::Found NameResolver::through(const std::string& name, const formats::Binding& binding,
                                          std::string_view attributes, Search& search) {
  if (binding.kind == formats::Binding::Kind::imported) {
    return absolute(dotted(binding.target, attributes), search);
  }
  if (binding.kind == formats::Binding::Kind::alias) {
    return in_module(name, dotted(binding.target, attributes), search) == Found::known ? Found::known
                                                                                       : Found::unsure;
  }
  const bool transparent = all(binding.decorators, [&](const std::string& decorator) {
    return has(m_knowledge.transparent_decorators, decorator.substr(decorator.rfind('.') + 1));
  });
  if (binding.kind == formats::Binding::Kind::unknown || !attributes.empty() || !transparent) {
    return Found::unsure;
  }
  if (!binding.parameters) {
    return binding.bases.size() == 1 && in_module(name, binding.bases.front(), search) == Found::known
               ? Found::known
               : Found::unsure;
  }
  const Module& home = module(name);
  if (search.signature.file.empty()) {
    search.signature.file = home.file;
  }
  append(search.signature.keywords, binding.parameters->keywords);
  append(search.signature.keywords, home.is_stub ? m_knowledge.keywords_missing_from_stubs : Strings());
  return binding.parameters->takes_any_keyword ? Found::unsure : Found::known;
}

NameResolver::Found NameResolver::in_module(const std::string& name, std::string_view attributes,
                                            Search& search) {
  constexpr int k_most_steps = 2000;
  constexpr std::size_t k_most_star_imports = 8;
  if (attributes.empty() || ++search.steps > k_most_steps || search.open.size() > 64) {
    return Found::unsure;
  }
  const std::string question = fmt::format("{} {}", name, attributes);
  if (has(search.open, question)) {
    return Found::nothing;
  }
  search.open.push_back(question);
  const auto [attribute, rest] = split_once(attributes, ".");
  const Module& home = module(name);
  Found found = Found::nothing;
  const auto [begin, end] = home.scope.names.equal_range(attribute);
  for (auto bound = begin; bound != end; ++bound) {
    const Found outcome = through(name, bound->second, rest, search);
    // An import that leads nowhere comes from compiled code, unless it is the package's own `from . import
    // x`.
    const bool lost =
        outcome == Found::nothing && bound->second.target != dotted(name, attribute) && rest.empty();
    found = std::max(found, lost ? Found::unsure : outcome);
  }
  const std::string submodule = dotted(name, attribute);
  // transformers gathers hundreds of its own modules this way, and none of them is a way into torch.
  const bool gathers =
      home.scope.star_imports.size() > k_most_star_imports && split_once(name, ".").first != "torch";
  if (begin == end && !gathers && (rest.empty() || !module(submodule).exists)) {
    for (const std::string& source : home.scope.star_imports) {
      found = std::max(found, in_module(source, attributes, search));
    }
  }
  if (found != Found::known && !rest.empty() && std::none_of(begin, end, [](const auto& bound) {
        return bound.second.kind != formats::Binding::Kind::imported;
      })) {
    found = in_module(submodule, rest, search);
  }
  search.open.pop_back();
  return found;
}

std::optional<TorchSignature> NameResolver::signature_of(const std::string& dotted_name) {
  Search search{{dotted_name}};
  return absolute(dotted_name, search) == Found::known ? std::optional(std::move(search.signature))
                                                       : std::nullopt;
}

}  // namespace gpuready::probe

#include "probe/calls/name_resolver.h"

#include "formats/python/imports.h"
#include "os/files.h"
#include "util/ranges.h"

namespace gpuready::probe {

struct NameResolver::Search {
  imports::Signature signature;
  // The lookups in progress, to detect import cycles.
  Strings in_progress;
  int steps = 0;
};

void NameResolver::add_module(const SiteFile& file, std::string imported) {
  m_other_modules.try_emplace(file.module,
                              Module{.file = file.path, .imported = std::move(imported), .exists = true});
}

const NameResolver::Module& NameResolver::module(const std::string& name, std::string_view attribute) {
  if (formats::top_module(name) != "torch" || !m_site.module_folders.contains("torch")) {
    Module* added = find_mapped(m_other_modules, name);
    if (added != nullptr && !added->is_read && !attribute.empty() &&
        (contains(added->imported, fmt::format(" {} ", attribute)) || contains(added->imported, "*"))) {
      const std::string text = os::read_text(added->file).value_or("");
      added->is_read = true;
      added->scope =
          formats::read_scope(formats::PythonSource(text, formats::FunctionBodies::skipped), std::nullopt,
                              formats::package_of(name, added->file), formats::ScopeDetail::names_only);
    }
    return added == nullptr ? m_no_module : *added;
  }
  Module& entry = m_torch_modules[name];
  if (!std::exchange(entry.is_read, true)) {
    // Compiled functions are described only by .pyi stubs, and only some stubs are accurate.
    const std::string stub = fmt::format("{}{}.pyi", m_site.module_folders.at("torch").front(),
                                         replace_all(name.substr(5), ".", "/"));
    entry.is_stub = has(m_knowledge.exact_stubs, name) && os::exists(stub);
    entry.file = entry.is_stub ? stub : m_site.source_of(name).value_or("");
    entry.exists = !entry.file.empty();
    const auto read_scope = [&](const std::string& path) {
      const std::string text = path.empty() ? "" : os::read_text(path).value_or("");
      return formats::read_scope(formats::PythonSource(text, formats::FunctionBodies::skipped), std::nullopt,
                                 formats::package_of(name, path), formats::ScopeDetail::with_signatures);
    };
    entry.scope = read_scope(entry.file);
    if (const auto source = entry.is_stub ? m_site.source_of(name) : std::nullopt) {
      formats::PythonScope python_scope = read_scope(*source);
      // A function that is defined in Python accepts its own keywords as well as the stub's.
      std::erase_if(python_scope.names,
                    [](const auto& bound) { return bound.second.kind != formats::Binding::Kind::function; });
      entry.scope.names.merge(python_scope.names);
    }
  }
  return entry;
}

NameResolver::Lookup NameResolver::resolve_absolute(std::string_view dotted_name, Search& search) {
  const auto [top, attributes] = split_once(dotted_name, ".");
  return resolve_in_module(std::string(top), attributes, search);
}

NameResolver::Lookup NameResolver::resolve_binding(const std::string& name, const formats::Binding& binding,
                                                   std::string_view attributes, Search& search) {
  if (binding.kind == formats::Binding::Kind::imported) {
    return resolve_absolute(formats::join_dotted(binding.target, attributes), search);
  }
  const auto resolve_local = [&](std::string_view local_name) {
    return resolve_in_module(name, local_name, search) == Lookup::known ? Lookup::known : Lookup::ambiguous;
  };
  if (binding.kind == formats::Binding::Kind::alias) {
    return resolve_local(formats::join_dotted(binding.target, attributes));
  }
  const bool transparent = all(binding.decorators, [&](const std::string& decorator) {
    return has(m_knowledge.transparent_decorators, decorator.substr(decorator.rfind('.') + 1));
  });
  if (binding.kind == formats::Binding::Kind::unknown || !attributes.empty() || !transparent) {
    return Lookup::ambiguous;
  }
  if (!binding.parameters) {
    return binding.bases.size() == 1 ? resolve_local(binding.bases.front()) : Lookup::ambiguous;
  }
  const Module& defining = module(name);
  if (search.signature.file.empty()) {
    search.signature.file = defining.file;
  }
  append(search.signature.keywords, binding.parameters->keywords);
  if (defining.is_stub) {
    append(search.signature.keywords, m_knowledge.keywords_missing_from_stubs);
  }
  return binding.parameters->takes_any_keyword ? Lookup::ambiguous : Lookup::known;
}

NameResolver::Lookup NameResolver::resolve_in_module(const std::string& name, std::string_view attributes,
                                                     Search& search) {
  constexpr int k_most_steps = 2000;
  constexpr std::size_t k_most_star_imports = 8;
  if (attributes.empty() || ++search.steps > k_most_steps || search.in_progress.size() > 64) {
    return Lookup::ambiguous;
  }
  const std::string query = fmt::format("{} {}", name, attributes);
  if (has(search.in_progress, query)) {
    return Lookup::not_found;
  }
  search.in_progress.push_back(query);
  const auto [attribute, rest] = split_once(attributes, ".");
  const Module& defining = module(name, attribute);
  const std::string submodule = formats::join_dotted(name, attribute);
  Lookup found = Lookup::not_found;
  const auto [begin, end] = defining.scope.names.equal_range(attribute);
  for (auto bound = begin; bound != end; ++bound) {
    const Lookup outcome = resolve_binding(name, bound->second, rest, search);
    // An import that is not found comes from compiled code, unless it is `from . import submodule`.
    const bool is_compiled =
        outcome == Lookup::not_found && bound->second.target != submodule && rest.empty();
    found = std::max(found, is_compiled ? Lookup::ambiguous : outcome);
  }
  // transformers star-imports hundreds of its own modules, and none of them leads to torch.
  const bool is_aggregator =
      defining.scope.star_imports.size() > k_most_star_imports && formats::top_module(name) != "torch";
  if (begin == end && !is_aggregator && (rest.empty() || !module(submodule).exists)) {
    for (const std::string& source : defining.scope.star_imports) {
      found = std::max(found, resolve_in_module(source, attributes, search));
    }
  }
  if (found != Lookup::known && !rest.empty() && std::none_of(begin, end, [](const auto& bound) {
        return bound.second.kind != formats::Binding::Kind::imported;
      })) {
    found = resolve_in_module(submodule, rest, search);
  }
  search.in_progress.pop_back();
  return found;
}

std::optional<imports::Signature> NameResolver::signature_of(const std::string& dotted_name) {
  const auto [entry, is_new] = m_signatures.try_emplace(dotted_name);
  if (Search search{{.name = dotted_name, .package = "torch"}};
      is_new && resolve_absolute(dotted_name, search) == Lookup::known) {
    entry->second = std::move(search.signature);
  }
  return entry->second;
}

}  // namespace gpuready::probe

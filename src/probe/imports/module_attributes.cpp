// Whether a module has a name. That is easy to confirm and hard to deny: names also come from star imports,
// from __getattr__, and from objects that take the module's place and import on demand.
#include "formats/packaging/requirement.h"
#include "probe/imports/interpreter.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

bool is_under_type_checking(const formats::PythonSource& source, std::size_t index) {
  for (auto parent = source.parent(index); parent; parent = source.parent(*parent)) {
    if (any(source.statements()[*parent].tokens,
            [](const formats::PythonToken& token) { return token.is("TYPE_CHECKING"); })) {
      return true;
    }
  }
  return false;
}

// The text of a file's `__all__ = [...]`, which by convention is at its end.
std::string read_export_list(const std::string& path) {
  constexpr std::uint64_t k_tail_size = 8192;
  const auto file = os::OpenFile::open(path);
  if (!file) {
    return "";
  }
  const std::uint64_t size = std::min(k_tail_size, file->size());
  std::string text = file->read(file->size() - size, size).value_or("");
  if (!contains(text, "\n__all__") && size < file->size()) {
    text = file->read(0, file->size()).value_or("");
  }
  return replace_all(text_between("\n" + text, "\n__all__", "]"), "'", "\"");
}

// Whether a lazy module's __getattr__ treats such names specially, as in name.endswith("Fast").
bool has_rule_for(const Definition& getattr, std::string_view name) {
  const formats::PythonTokens tokens = getattr.source.tokens();
  for (std::size_t i = 2; i < tokens.size(); ++i) {
    if (tokens[i].is_string() &&
        (tokens[i].text == name || (tokens[i - 2].is("endswith") && name.ends_with(tokens[i].text)) ||
         (tokens[i - 2].is("startswith") && name.starts_with(tokens[i].text)))) {
      return true;
    }
  }
  return false;
}

}  // namespace

Value Interpreter::module_attribute(Module& module, std::string_view name, Access access) {
  if (name == "__dict__") {
    return {Kind::dict, module};
  }
  if (module.runs_on_use &&
      (module.state == Module::State::not_run || module.state == Module::State::failed) &&
      !import_module(module.name).is_known()) {
    return {};
  }
  const Table::Entry* entry = module.find(name);
  if (entry != nullptr && !entry->is_certain && !entry->value.is(Kind::module)) {
    doubt();
  }
  Value value = entry != nullptr ? read_state(name, entry->value) : unlisted_attribute(module, name, access);
  if (!is_foreign(module) || !(contains(name, "version") || contains(name, "VERSION"))) {
    return value;
  }
  ++m_effects;
  const snapshot::Package& package = m_environment.packages[module.package - 1];
  // Many packages compute their version in ways that are not followed.
  if (!value.is_known() && !m_raised && name == "__version__" &&
      formats::normalize_name(module.name) == package.name) {
    value = Value(package.version.empty() ? Kind::unknown : Kind::text, package.version);
  }
  return value.kind() <= Kind::list ? value.from_version_of(module.package) : value;
}

Value Interpreter::unlisted_attribute(Module& module, std::string_view name, Access access) {
  const std::string child = formats::join_dotted(module.name, name);
  if (const Value* alias = find_mapped(m_aliases, child)) {
    return *alias;
  }
  if (!module.folders.empty() && find_module(&module, child) != nullptr) {
    if (access == Access::from_import && !module.is_open) {
      return import_child(&module, child);
    }
    // Code that was not followed may have imported it, or bound the name to something else.
    Value submodule;
    uncertainly([&] { submodule = import_child(&module, child); });
    m_doubts += access == Access::attribute ? 1 : 0;
    return submodule;
  }
  if (module.spells_out_names) {
    const std::string& names = m_compiled.constants_of(module.library);
    const bool may_exist =
        names.empty() || name.starts_with('_') || contains(names, std::string(name) + '\0');
    return may_exist ? doubt() : absent_attribute(module, name, access);
  }
  // Python gives modules many such names, but no version.
  const bool may_be_implicit =
      module.is_replaced ? name.starts_with('_') : name.starts_with("__") && !name.starts_with("__version");
  if (module.state != Module::State::done || may_be_implicit ||
      (module.wrapper != nullptr && module.wrapper->find(name) != nullptr)) {
    return doubt();
  }
  if (module.is_replaced) {
    return lazy_attribute(module, name, access);
  }
  const Table::Entry* getattr = module.find("__getattr__");
  // matplotlib makes its __getattr__ from a class, whose properties are the names.
  Class* properties = getattr != nullptr ? getattr->value.as<Class>() : nullptr;
  if (getattr == nullptr ||
      (properties != nullptr && properties->name == "__getattr__" && properties->find(name) == nullptr)) {
    return may_define(module, name) ? doubt() : absent_attribute(module, name, access);
  }
  Function* function = getattr->is_certain ? getattr->value.as<Function>() : nullptr;
  function = function != nullptr ? decorated(*function).as<Function>() : nullptr;
  // lazy_loader reads the names from the module's stub.
  if (function != nullptr && function->module->name == "lazy_loader" && os::exists(module.file + "i")) {
    const auto declared = declared_attribute(module, name);
    if (declared || may_define(module, name) || contains_word(read_again(module.file + "i"), name)) {
      return declared ? *declared : doubt();
    }
    return absent_attribute(module, name, access);
  }
  if (function != nullptr && m_depth < k_deepest_evaluation && m_frame->call_depth < 20) {
    return ask_getattr(module, *function, name, access);
  }
  const auto declared = declared_attribute(module, name);
  return declared ? *declared : doubt();
}

Value Interpreter::ask_getattr(Module& module, Function& getattr, std::string_view name, Access access) {
  const auto ask = [&](const Value& asked) {
    const Module* outer_module = std::exchange(m_asked_module, &module);
    const std::string_view outer_name = std::exchange(m_asked_name, asked.text());
    const Value answer = run_function(getattr, {{asked}});
    m_asked_module = outer_module;
    m_asked_name = outer_name;
    return answer;
  };
  const Value value = ask(m_heap.text(name));
  if (!m_raised) {
    return value.is_known() ? value : declared_attribute(module, name).value_or(Value());
  }
  const bool is_open = may_define(module, name);
  if (m_raised->failure && !is_open) {
    return {};
  }
  const Raised raised = *std::exchange(m_raised, std::nullopt);
  if (raised.failure || raised.chain.empty()) {
    return doubt();
  }
  // If it rejects this name on another line than it rejects nonsense, it knows that the name is gone.
  ask({Kind::text, "no_such_name"});
  const std::optional<Raised> usual = std::exchange(m_raised, std::nullopt);
  const bool was_removed =
      usual && !usual->chain.empty() && usual->chain.front().line != raised.chain.front().line;
  if (is_open && !was_removed) {
    return doubt();
  }
  absent_attribute(module, name, access);
  if (m_raised && m_raised->failure) {
    m_raised->failure->was_removed = was_removed;
    if (is_subclass(raised.type, {Kind::standard, "builtins.AttributeError"}) != true) {
      m_raised->type = raised.type;
    }
  }
  return {};
}

// For a module that an object has replaced. That object is not run. It usually gets a table of submodules and
// their names, and the module declares the same names for type checkers.
Value Interpreter::lazy_attribute(Module& module, std::string_view name, Access access) {
  const Table::Entry* structure = module.find("_import_structure");
  const Table* table = structure != nullptr ? structure->value.as<Table>() : nullptr;
  bool is_complete = table != nullptr && !table->is_open && !module.is_open;
  for (std::size_t i = 0; table != nullptr && i < table->entries().size(); ++i) {
    const Table::Entry entry = table->entries()[i];
    const List* names = entry.value.as<List>();
    is_complete &= names != nullptr && !names->is_open && entry.key != name;
    if (names != nullptr && any(names->items, [&](const Value& item) { return item.text() == name; })) {
      Value value;
      const auto import = [&] { value = import_lazily(formats::join_dotted(module.name, entry.key), name); };
      if (entry.is_certain) {
        import();
      } else {
        uncertainly(import);
      }
      return value;
    }
  }
  // A table that lacks a declared name has probably left it out because a dependency is missing.
  std::optional<Value> declared;
  if (table != nullptr && has(mapped(declarations_of(module),
                                     [](const formats::PythonImport& import) { return import.bound_name(); }),
                              name)) {
    uncertainly([&] { declared = declared_attribute(module, name); });
    doubt();
  } else {
    declared = declared_attribute(module, name);
  }
  // A table that is computed from the files' __all__ lists has the names that the star imports declare.
  is_complete |= table != nullptr && any(declarations_of(module), [](const formats::PythonImport& import) {
                   return import.member == "*";
                 });
  const Instance* object = module.replacement.as<Instance>();
  if (declared || !is_complete || object == nullptr || object->type == nullptr) {
    return declared ? *declared : doubt();
  }
  Function* getattr = class_member(*object->type, "__getattr__").value_or(Value()).as<Function>();
  const bool is_mentioned = contains(read_again(module.file), fmt::format("\"{}\"", name));
  if (getattr == nullptr || is_mentioned || has_rule_for(definition_of(*getattr), name)) {
    return doubt();
  }
  return absent_attribute(module, name, access);
}

// Lazy modules hand out placeholders for what needs a missing package, so that is no failure here.
Value Interpreter::import_lazily(const std::string& module, std::string_view name) {
  if (m_depth > k_deepest_evaluation) {
    return doubt();
  }
  m_depth += k_deepest_evaluation / 50;  // Declarations may form a cycle.
  const Value source = import_module(module);
  const Value value =
      source.is(Kind::module) ? module_attribute(*source.as<Module>(), name, Access::from_import) : doubt();
  m_depth -= k_deepest_evaluation / 50;
  // The line that asked is not to blame for a wrong declaration, either.
  if (m_raised && (m_raised->chain.empty() || !m_raised->failure ||
                   (m_raised->failure->provider.empty() &&
                    m_raised->failure->fault == snapshot::ImportFault::missing_module))) {
    m_raised.reset();
    return doubt();
  }
  return value;
}

// The imports in the module's stub, or else those that only type checkers see.
const std::vector<formats::PythonImport>& Interpreter::declarations_of(Module& module) {
  const auto [entry, is_new] = m_declarations.try_emplace(&module);
  if (is_new) {
    const auto stub = os::read_text(module.file + "i");
    const std::string text = stub ? *stub : os::read_text(module.file).value_or("");
    const formats::PythonSource source(text, formats::FunctionBodies::skipped);
    const std::string package = formats::package_of(module.name, module.file);
    for (std::size_t index = 0; index < source.statements().size(); ++index) {
      if (source.statements()[index].starts_with("from") && (stub || is_under_type_checking(source, index))) {
        append(entry->second, formats::parse_import(source.statements()[index], package));
      }
    }
  }
  return entry->second;
}

// Nothing if the name is not declared.
std::optional<Value> Interpreter::declared_attribute(Module& module, std::string_view name) {
  const auto& declarations = declarations_of(module);
  const auto matching = filtered(declarations, [&](const formats::PythonImport& import) {
    return (import.alias.empty() ? import.member : import.alias) == name;
  });
  if (!matching.empty()) {
    return matching.size() == 1 ? import_lazily(matching.front().module, matching.front().member) : doubt();
  }
  if (m_new_modules == NewModules::unknown) {
    return doubt();
  }
  // `from .models import *` stands for the __all__ of every file in that folder and below.
  for (const formats::PythonImport& import : declarations) {
    std::string_view below = import.module;
    if (import.member != "*" || module.folders.empty() || !consume_prefix(below, module.name + ".")) {
      continue;
    }
    const std::string path = join_path(module.folders.front(), replace_all(below, ".", "/"));
    if (const auto exporter = find_exporter(path, import.module, name, Files::for_training)) {
      const Value value = import_lazily(*exporter, name);
      // If the package that is to blame counts as unavailable, the name is a placeholder.
      std::optional<Raised> raised = std::exchange(m_raised, std::nullopt);
      if (raised && is_unavailable(module, raised->failure->provider)) {
        return doubt();
      }
      m_raised = std::move(raised);
      return value;
    }
    if (find_exporter(path, import.module, name, Files::all)) {
      return doubt();
    }
  }
  return std::nullopt;
}

// The module at or below `path`, which has no extension, whose __all__ has the name.
std::optional<std::string> Interpreter::find_exporter(const std::string& path, const std::string& module,
                                                      std::string_view name, Files files) {
  const auto* entries = m_finder.list(path);
  if (entries == nullptr) {
    const auto [list, is_new] = m_export_lists.try_emplace(path);
    if (is_new) {
      list->second = read_export_list(path + ".py");
    }
    return contains(list->second, fmt::format("\"{}\"", name)) ? std::optional(module) : std::nullopt;
  }
  // There may be thousands of files, so those are tried first whose names are like the wanted one.
  const std::string wanted = replace_all(lower(name), "_", "");
  std::vector<std::string_view> children;
  for (const os::FolderEntry& entry : *entries) {
    const bool is_module = entry.is_folder ? !entry.is_link : entry.name.ends_with(".py");
    if (is_module && !entry.name.starts_with("__") &&
        (files == Files::all || !matches_any(m_knowledge.unscanned, entry.name))) {
      const std::string_view child = split_once(entry.name, ".").first;
      children.insert(wanted.starts_with(replace_all(child, "_", "")) ? children.begin() : children.end(),
                      child);
    }
  }
  for (const std::string_view child : children) {
    if (auto exporter = child.empty() ? std::nullopt
                                      : find_exporter(join_path(path, child),
                                                      formats::join_dotted(module, child), name, files)) {
      return exporter;
    }
  }
  return std::nullopt;
}

// Whether the module has a function such as is_torch_available(), and that may say no.
bool Interpreter::is_unavailable(Module& module, const std::string& package) {
  const Table::Entry* test = module.find(fmt::format("is_{}_available", replace_all(package, "-", "_")));
  const Truth is_available = test == nullptr ? true : truth_of(call(test->value, {}));
  m_raised.reset();
  return is_available != true;
}

Value Interpreter::absent_attribute(Module& module, std::string_view name, Access access) {
  const std::string child = formats::join_dotted(module.name, name);
  if (module.file.empty() && !module.is_compiled) {
    // In a folder that has only stubs, the names come from compiled code.
    const bool has_stub = !module.folders.empty() && os::exists(module.folders.front() + "/__init__.pyi");
    return access == Access::from_import && !has_stub ? import_absent(&module, child) : doubt();
  }
  const std::string_view type =
      access == Access::from_import ? "builtins.ImportError" : "builtins.AttributeError";
  if (!is_foreign(module) && module.package != k_users_code && module.unbound_names.contains(name) &&
      !may_be_added(module, name) && raise_if_unbound(module, name, type)) {
    return {};
  }
  if (!is_foreign(module) || may_be_added(module, name) ||
      (access == Access::from_import && !module.folders.empty() && !module.is_open &&
       may_be_provided(&module, child))) {
    return doubt();
  }
  snapshot::ImportFailure failure = failure_here(snapshot::ImportFault::missing_name, module.package);
  failure.module = module.name;
  failure.name = name;
  raise(type, std::move(failure));
  return {};
}

}  // namespace gpuready::probe::imports

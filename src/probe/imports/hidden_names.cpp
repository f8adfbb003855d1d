// The ways in which a name or module can exist although the interpreter has not seen it. Each is a reason not
// to report it as missing.
#include "formats/packaging/requirement.h"
#include "probe/imports/interpreter.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

// `rest` follows a call of globals().
bool may_add_global(std::string_view rest, std::string_view name) {
  if (consume_prefix(rest, "[")) {
    const auto [key, after] = split_once(rest, "]");
    const bool is_other_name =
        key.size() > 2 && is_variable_name(unquote(key)) && unquote(key) != key && unquote(key) != name;
    return contains(key, "[") || (!is_other_name && after.substr(0, 3).find('=') != std::string_view::npos);
  }
  return !matches_any({".items()*", ".keys()*", ".values()*", ".get(*", ".copy()*", ":*"},
                      rest.substr(0, 10));
}

bool has_function_that_adds_global(const std::string& text, std::string_view name) {
  constexpr std::string_view k_call = "globals()";
  if (!contains(text, k_call)) {
    return false;
  }
  const formats::PythonSource source(text, formats::FunctionBodies::skipped);
  return any(source.statements(), [&](const formats::PythonStatement& statement) {
    std::string_view rest(statement.tokens.front().text.data(), statement.definition_size);
    bool may_add = false;
    if (!rest.starts_with("def __getattr__") && !rest.starts_with("def __dir__")) {
      while (!may_add && contains(rest, k_call)) {
        const auto [before, after] = split_once(rest, k_call);
        may_add = !before.ends_with('_') && !contains(before.substr(before.rfind('\n') + 1), "__import__(") &&
                  may_add_global(after, name);
        rest = after;
      }
    }
    return may_add;
  });
}

bool declares(const std::string& stub, std::string_view name) {
  const formats::PythonSource source(stub);
  return any(source.statements(), [&](const formats::PythonStatement& statement) {
    const bool is_definition = statement.starts_with("def") || statement.starts_with("class");
    return statement.depth == 0 && statement.tokens.size() > 1 &&
           statement.tokens[is_definition ? 1 : 0].is(name);
  });
}

constexpr std::size_t k_large_package = 20;

}  // namespace

// Whether the module may have a name that is not in its table.
bool Interpreter::may_define(Module& module, std::string_view name, int depth) {
  constexpr int k_deepest_star_import = 6;
  if (!module.file.empty() && lacks_compiled_name(module, name)) {
    return false;
  }
  if (module.is_compiled) {
    return !is_foreign(module) || is_uncertain() || m_compiled.has_name(module, name) != false;
  }
  if (module.is_open || depth == k_deepest_star_import || ++m_steps > m_step_limit + k_steps_for_a_module) {
    return true;
  }
  const auto may_have_it = [&](Module* source) {
    return source->find(name) != nullptr || source->is_replaced || source->state != Module::State::done ||
           source->find("__getattr__") != nullptr || may_define(*source, name, depth + 1);
  };
  return any(module.copied_modules, may_have_it) || any(module.star_sources, [&](Module* source) {
           const Table::Entry* exported = source->find("__all__");
           const Table::Entry* entry = source->find(name);
           const Items listed = exported != nullptr ? items_of(exported->value) : Items();
           if (!listed.is_complete ||
               !all(listed.known, [](const Value& item) { return item.is(Kind::text); })) {
             return entry != nullptr || source->is_replaced || source->state != Module::State::done ||
                    (exported != nullptr &&
                     (source->find("__getattr__") != nullptr || !source->folders.empty())) ||
                    (!source->folders.empty() &&
                     find_module(source, formats::join_dotted(source->name, name)) != nullptr) ||
                    may_define(*source, name, depth + 1);
           }
           // A decorator may have added its own definitions to __all__.
           const Function* function = entry != nullptr ? entry->value.as<Function>() : nullptr;
           const Class* type = entry != nullptr ? entry->value.as<Class>() : nullptr;
           return has(mapped(listed.known, [](const Value& item) { return item.text(); }), name) ||
                  (function != nullptr && function->module == source) ||
                  (type != nullptr && type->module == source);
         });
}

// This costs steps, so that a loop cannot repeat it without end.
std::string Interpreter::read_again(const std::string& path) {
  constexpr std::size_t k_bytes_for_a_step = 64;
  std::string text = os::read_text(path).value_or("");
  m_steps += text.size() / k_bytes_for_a_step;
  return text;
}

// Whether compiled code, or a function that was not followed, may add the name later. This reads files again,
// so it is asked last.
bool Interpreter::may_be_added(Module& module, std::string_view name) {
  if (matches_any(m_knowledge.compiled_additions, formats::join_dotted(module.name, name))) {
    return true;
  }
  if (module.is_compiled) {
    return false;
  }
  const std::string text = read_again(module.file);
  if (module.wrapper != nullptr && (contains(text, fmt::format("\"{}\"", name)) ||
                                    contains_word(read_again(module.wrapper->module->file), name))) {
    return true;
  }
  return has_function_that_adds_global(text, name) ||
         (!module.library.empty() && !module.spells_out_names &&
          m_compiled.may_spell(module.library, name)) ||
         (module.find_slot("__getattr__") == nullptr && declares(read_again(module.file + "i"), name));
}

// Whether code has put the module into sys.modules under a name of which only the start is known.
bool Interpreter::may_be_alias(const Module* parent, const std::string& name) {
  const auto* entries = parent == nullptr || parent->file.empty() || parent->folders.empty()
                            ? nullptr
                            : m_finder.list(parent->folders.front());
  return any(m_alias_starts, [&](const std::string& start) {
    if (!name.starts_with(start)) {
      return false;
    }
    const std::string rest = name.substr(start.size());
    const bool is_child = !contains(rest, ".");
    if (entries == nullptr || !start.ends_with('.') ||
        (is_child && (contains(parent->name, ".") || entries->size() < k_large_package))) {
      return true;
    }
    // A large package, or one further down, has its own files. An alias there has a name that the code spells
    // out, or mirrors a module from elsewhere.
    const std::string last = name.substr(name.rfind('.') + 1);
    const auto spells_it = [&](const Module* maker) {
      return maker->package == parent->package &&
             contains(replace_all(read_again(maker->file), "'", "\""), fmt::format("\"{}\"", last));
    };
    const std::string own_ending = "." + last;
    const std::string other_ending = "." + rest;
    return any(m_alias_makers, spells_it) || any(m_modules, [&](const auto& other) {
             return other.second != nullptr && (other.second->package == parent->package
                                                    ? other.first.ends_with(own_ending)
                                                    : !is_child && other.first.ends_with(other_ending));
           });
  });
}

bool Interpreter::may_be_on_changed_path(const std::string& name) {
  // No added folder holds a module such as pkg_resources, unless the package bundles it.
  const bool may_be_anywhere = !m_knowledge.moved_modules.contains(name);
  return any(m_path_changers, [&](const Module* changer) {
    for (const Frame* frame = m_frame; frame != nullptr; frame = frame->caller) {
      if (may_be_anywhere && frame->module->package == changer->package) {
        return true;
      }
    }
    // The change lasts, so the packages that it bundles can be imported by others too.
    const std::string top(formats::top_module(changer->name));
    return std::any_of(m_site.source_folders.lower_bound(top + "."),
                       m_site.source_folders.lower_bound(top + "/"),
                       [&](const auto& folder) { return folder.first.ends_with("vendor." + name); });
  });
}

bool Interpreter::may_be_served_by_hook(const Module& parent, const std::string& name) {
  const auto* entries = parent.folders.empty() ? nullptr : m_finder.list(parent.folders.front());
  const bool is_large_top_level =
      entries != nullptr && entries->size() >= k_large_package && !contains(parent.name, ".");
  return any(m_hook_installers, [&](const Module* installer) {
    if (installer->package != parent.package) {
      return false;
    }
    // A large package's hook serves a few old names, which it spells out.
    if (is_large_top_level) {
      return contains(read_again(installer->file), name.substr(parent.name.size() + 1));
    }
    if (!contains(installer->name, ".") && contains(parent.name, ".")) {
      // Deeper down, it may also have a regular expression for them.
      const std::string text = read_again(installer->file);
      return contains(text, name.substr(parent.name.size() + 1)) ||
             contains(text, fmt::format("\\.{}\\.", split(parent.name, '.')[1]));
    }
    return name.starts_with(formats::parent_module(installer->name));
  });
}

// Whether something other than a file on the search path may provide the module.
bool Interpreter::may_be_provided(Module* parent, const std::string& name) {
  if (m_aliases.contains(name) || matches_any(m_knowledge.compiled_additions, name) ||
      may_be_alias(parent, name)) {
    return true;
  }
  if (parent == nullptr) {
    // An installed package whose module cannot be found has an import hook, or is reported as damaged.
    return name.starts_with('_') || m_owners.by_top_module().contains(name) ||
           m_site.module_files.contains(name) ||
           m_environment.package(formats::normalize_name(name)) != nullptr || may_be_on_changed_path(name) ||
           any(m_hook_installers,
               [&](const Module* module) { return module->package == m_frame->module->package; });
  }
  const Table::Entry* path = parent->find("__path__");
  const List* folders = path != nullptr ? path->value.as<List>() : nullptr;
  const bool has_own_path = path != nullptr && (folders == nullptr || folders->is_open ||
                                                folders->items.size() != parent->folders.size());
  const snapshot::Package* package = m_environment.package(package_name(parent->package));
  if (parent->is_compiled || has_own_path || (package != nullptr && package->editable) ||
      may_be_served_by_hook(*parent, name)) {
    return true;
  }
  // A compiled module may register submodules of the package that it is in.
  const auto* entries = parent->folders.empty() ? nullptr : m_finder.list(parent->folders.front());
  return entries != nullptr && any(*entries, [&](const os::FolderEntry& entry) {
           const Module* child =
               has_module_name(entry.name)
                   ? mapped_or(m_modules, formats::join_dotted(parent->name, formats::top_module(entry.name)))
                   : nullptr;
           if (child == nullptr || !child->is_compiled || only_forwards(child->library)) {
             return false;
           }
           const std::string& strings = m_compiled.constants_of(child->library);
           if (contains(strings, "cython_runtime") || contains(strings, "f2py")) {
             return contains(strings, name);  // These tools make no submodules by themselves.
           }
           return strings.empty() || contains(strings, name.substr(parent->name.size() + 1));
         });
}

}  // namespace gpuready::probe::imports

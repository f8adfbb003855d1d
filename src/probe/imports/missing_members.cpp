// What a class or object of another package lacks. Only classes that are plain Python all the way up are
// judged, and only for names that their files do not mention.
#include "probe/imports/interpreter.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

constexpr std::size_t k_most_ancestors = 40;

bool is_enum_base(const Value& base) {
  return base.is(Kind::standard) &&
         (base.text().starts_with("enum.") || base.text() == "builtins.str" || base.text() == "builtins.int");
}

}  // namespace

std::vector<Class*> ancestors_of(Class& type) {
  std::vector<Class*> ancestors{&type};
  for (std::size_t i = 0; i < ancestors.size() && ancestors.size() < k_most_ancestors; ++i) {
    for (const Value& base : ancestors[i]->bases) {
      if (Class* known = base.as<Class>()) {
        add_once(ancestors, known);
      }
    }
  }
  return ancestors;
}

bool is_module_class(Class& type) {
  return type.bases.size() == 1 && type.bases.front().is_standard("types.ModuleType") && !type.is_opaque;
}

bool is_constant_name(std::string_view name) {
  return !any(name, [](char c) { return c >= 'a' && c <= 'z'; });
}

// Whether neither the class nor any of its bases can have the name.
bool Interpreter::lacks_member(Class& type, std::string_view name) {
  const std::vector<Class*> ancestors = ancestors_of(type);
  // The standard bases of an enum have no such names.
  const bool is_enum_member = type.is_enum && lower(name) != name && !name.starts_with('_');
  return ancestors.size() < k_most_ancestors && all(ancestors, [&](Class* each) {
           return !each->is_opaque && !each->is_open && (!each->may_have_grown || name.starts_with("__")) &&
                  each->find(name) == nullptr && !has(each->fields, name) &&
                  each->find("__init_subclass__") == nullptr && all(each->bases, [&](const Value& base) {
                    return base.is(Kind::class_type) || (is_enum_member && is_enum_base(base));
                  });
         });
}

// `object` is a class or an instance.
bool Interpreter::lacks_attribute(const Value& object, std::string_view name) {
  Instance* instance = object.as<Instance>();
  Class* type = instance != nullptr ? instance->type : object.as<Class>();
  // Python gives all classes some names and renames private ones, and ABCMeta adds more.
  if (type == nullptr || contains(name, "__") || name.starts_with("_abc") || name == "_is_protocol" ||
      name == "mro" || name == "register" || !lacks_member(*type, name)) {
    return false;
  }
  return instance == nullptr ||
         (!instance->is_open && !instance->may_have_grown && instance->find(name) == nullptr &&
          lacks_member(*type, "__getattr__") && lacks_member(*type, "__getattribute__"));
}

// This reads many files, so it is not asked where the exception may be caught.
void Interpreter::check_attribute(const Value& object, std::string_view name) {
  const Instance* instance = object.as<Instance>();
  Class* type = instance != nullptr ? instance->type : object.as<Class>();
  if (type == nullptr || !is_foreign(*type->module) || is_uncertain() || m_frame->doubts_at_try ||
      name.starts_with('_') || !lacks_attribute(object, name)) {
    return;
  }
  std::vector<const Module*> modules;
  for (const Class* each : ancestors_of(*type)) {
    if (m_patched_classes.contains(each->name)) {
      return;
    }
    add_once(modules, each->module);
  }
  for (const Module* module : modules) {
    const std::string text = read_again(module->file);
    // A function that was not followed may set it.
    const bool may_be_set = contains_word(text, "setattr") || contains(text, fmt::format("\"{}\"", name)) ||
                            contains(text, fmt::format("'{}'", name)) ||
                            (instance != nullptr ? contains_word(text, name) || contains(text, "__dict__")
                                                 : contains(text, fmt::format(".{},", name)));
    if (text.empty() || may_be_set) {
      return;
    }
  }
  const std::string assignment = fmt::format(".{} =", name);
  if (any(m_modules, [&](const auto& entry) {
        const Module* other = entry.second;
        return other != nullptr && other->package == type->module->package &&
               other->state != Module::State::not_run && contains(read_again(other->file), assignment);
      })) {
    return;
  }
  snapshot::ImportFailure failure = failure_here(snapshot::ImportFault::missing_name, type->module->package);
  failure.module = formats::join_dotted(type->module->name, type->name);
  failure.name = name;
  raise("builtins.AttributeError", std::move(failure));
}

// For Name[...].
void Interpreter::check_generic(Class& type) {
  if (m_raised || !is_foreign(*type.module) || is_uncertain() || !lacks_member(type, "__class_getitem__") ||
      any(ancestors_of(type), [](const Class* each) { return each->is_generic; })) {
    return;
  }
  snapshot::ImportFailure failure = failure_here(snapshot::ImportFault::not_generic, type.module->package);
  failure.module = type.name;
  raise("builtins.TypeError", std::move(failure));
}

}  // namespace gpuready::probe::imports

// Whether a function or class of another package takes the arguments that it is given.
#include "probe/imports/interpreter.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

bool is_positional(const Parameter& parameter) {
  return parameter.role == Parameter::Role::positional_only || parameter.role == Parameter::Role::ordinary;
}

bool takes_count(const std::vector<Parameter>& parameters, std::size_t positional,
                 const std::vector<Table::Entry>& keywords) {
  for (const Parameter& parameter : parameters) {
    if (parameter.role == Parameter::Role::more_positional) {
      positional = 0;
    } else if (is_positional(parameter) && positional > 0) {
      --positional;
    } else if (parameter.role != Parameter::Role::more_keywords && parameter.default_value.empty() &&
               !any(keywords, [&](const Table::Entry& keyword) { return keyword.key == parameter.name; })) {
      return false;
    }
  }
  return positional == 0;
}

}  // namespace

// False if they are not all known.
bool Interpreter::add_dataclass_fields(Class& type, Strings& fields, int depth) {
  constexpr int k_deepest_dataclass = 8;
  if (type.is_dataclass) {
    fields.insert(fields.end(), type.fields.begin(), type.fields.end());
  }
  return !type.is_opaque && !type.is_open && depth < k_deepest_dataclass &&
         all(type.bases, [&](const Value& base) {
           return base.is(Kind::class_type) && add_dataclass_fields(*base.as<Class>(), fields, depth + 1);
         });
}

// The class whose __init__ or fields take the arguments. Null if other code may get them first.
Class* Interpreter::initializing_class(Class& type) {
  if (class_member(type, "__new__") || class_member(type, "__init_subclass__")) {
    return nullptr;
  }
  Class* found = &type;
  while (found->find("__init__") == nullptr && !found->is_dataclass && found->bases.size() == 1) {
    found = found->bases.front().as<Class>();
  }
  return found;
}

// The function that gets the arguments, if that is known.
Function* Interpreter::function_behind(const Value& callee) {
  Function* function = callee.is(Kind::method) ? callee.as<Method>()->function : callee.as<Function>();
  Class* type = callee.is(Kind::class_type) ? initializing_class(*callee.as<Class>()) : nullptr;
  if (const Table::Entry* initializer = type != nullptr ? type->find("__init__") : nullptr) {
    function = initializer->is_certain ? initializer->value.as<Function>() : nullptr;
  }
  function = function != nullptr ? decorated(*function).as<Function>() : nullptr;
  if (function != nullptr) {
    definition_of(*function);
  }
  return function != nullptr && !function->is_opaque ? function : nullptr;
}

std::optional<Signature> Interpreter::signature_of(const Value& callee) {
  Class* type = callee.is(Kind::class_type) ? initializing_class(*callee.as<Class>()) : nullptr;
  if (type != nullptr && type->is_dataclass && type->find("__init__") == nullptr) {
    Signature fields{{}, type->module->file, package_name(type->module->package)};
    return add_dataclass_fields(*type, fields.keywords) ? std::optional(std::move(fields)) : std::nullopt;
  }
  const Function* function = function_behind(callee);
  if (function == nullptr) {
    return std::nullopt;
  }
  Signature signature{{}, function->module->file, package_name(function->module->package)};
  for (const Parameter& parameter : function->definition->parameters) {
    if (parameter.role == Parameter::Role::more_keywords) {
      return std::nullopt;
    }
    if (parameter.role == Parameter::Role::ordinary || parameter.role == Parameter::Role::keyword_only) {
      signature.keywords.emplace_back(parameter.name);
    }
  }
  return signature;
}

void Interpreter::check_arguments(const Value& callee, const Arguments& arguments, std::string_view name) {
  const Function* named = callee.is(Kind::method) ? callee.as<Method>()->function : callee.as<Function>();
  if (m_raised || is_uncertain() ||
      (named != nullptr ? !is_foreign(*named->module) : !callee.is(Kind::class_type))) {
    return;
  }
  const auto reject = [&](snapshot::ImportFault fault, const std::string& provider,
                          std::string_view keyword) {
    snapshot::ImportFailure failure = failure_here(fault, k_no_package);
    failure.provider = provider;
    failure.module =
        named != nullptr && named->owner != nullptr ? formats::join_dotted(named->owner->name, name) : name;
    failure.name = keyword;
    raise("builtins.TypeError", std::move(failure));
  };
  const auto signature = arguments.keywords.empty() ? std::nullopt : signature_of(callee);
  if (signature && !signature->package.empty() &&
      signature->package != package_name(m_frame->module->package)) {
    for (const Table::Entry& keyword : arguments.keywords) {
      if (keyword.is_certain && !has(signature->keywords, keyword.key)) {
        reject(snapshot::ImportFault::rejected_keyword, signature->package, keyword.key);
        return;
      }
    }
  }
  const Function* function = arguments.has_unknown ? nullptr : function_behind(callee);
  const std::size_t count = arguments.positional.size() + (callee.is(Kind::function) ? 0 : 1);
  if (function != nullptr && is_foreign(*function->module) &&
      !takes_count(function->definition->parameters, count, arguments.keywords)) {
    reject(snapshot::ImportFault::wrong_arguments, package_name(function->module->package), "");
  }
}

}  // namespace gpuready::probe::imports

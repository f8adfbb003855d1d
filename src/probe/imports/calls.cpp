// Calls of functions and classes that are written in Python. Following every call would take as long as the
// real import. So a function is skipped once it has proved to be of no interest, and whatever it might have
// changed is then taken as unknown.
#include "formats/python/calls.h"

#include "probe/imports/interpreter.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

constexpr int k_deepest_call = 16;
constexpr std::size_t k_most_wasted_steps = 200;

// Its definition has been read.
std::string name_of(const Function& function) {
  const std::string_view name = formats::defined_name(function.definition->source.statements().front());
  if (function.owner == nullptr) {
    return std::string(name);
  }
  return formats::join_dotted(function.owner->name, name == "__init__" ? "" : name);
}

bool changes_container(const formats::PythonToken& method) {
  static const std::set<std::string_view> names{"add", "append", "extend",     "insert",
                                                "pop", "remove", "setdefault", "update"};
  return names.contains(method.text);
}

}  // namespace

Value Interpreter::Arguments::at(std::size_t index, std::string_view keyword, Value fallback) const {
  if (index < positional.size()) {
    return positional[index];
  }
  for (const Table::Entry& entry : keywords) {
    if (entry.key == keyword) {
      return entry.is_certain ? entry.value : Value();
    }
  }
  return has_unknown ? Value() : fallback;
}

Interpreter::Arguments Interpreter::evaluate_arguments(const Expression* argument) {
  Arguments arguments;
  for (; argument != nullptr; argument = argument->next) {
    if (argument->kind == Syntax::keyword) {
      arguments.keywords.push_back({argument->text, evaluate(argument->first())});
    } else if (argument->kind == Syntax::double_star) {
      const Table* table = evaluate(argument->first()).as<Table>();
      if (table == nullptr || table->is_open) {
        arguments.has_unknown = true;
      } else {
        append(arguments.keywords, filtered(table->entries(), [](const Table::Entry& entry) {
                 return !entry.value.is(Kind::deleted);
               }));
      }
    } else if (argument->kind == Syntax::star) {
      Items items = items_of(evaluate(argument->first()));
      arguments.has_unknown |= !items.is_complete;
      append(arguments.positional, arguments.has_unknown ? Values() : std::move(items.known));
    } else if (const Value value = evaluate(*argument); !arguments.has_unknown) {
      arguments.positional.push_back(value);
    }
  }
  return arguments;
}

Value Interpreter::evaluate_call(const Expression& expression) {
  const Expression& callee = expression.first();
  const std::size_t doubts = m_doubts;
  Value function;
  if (callee.kind != Syntax::attribute) {
    function = evaluate(callee);
    reject_none(function, callee.text, "builtins.TypeError");
  } else if (const Expression& owner = callee.first();
             owner.kind == Syntax::call && owner.first().text == "super") {
    function = evaluate_super(callee.text);
  } else {
    const Value object = evaluate(owner);
    reject_none(object, owner.text, "builtins.AttributeError");
    if (!object.is(Kind::module) && has(m_knowledge.logging_methods, callee.text)) {
      m_doubts = doubts;
      return {};
    }
    if (object.is_known() && object.kind() <= Kind::dict && !object.is(Kind::standard)) {
      const Arguments arguments = evaluate_arguments(callee.next);
      return m_raised ? Value() : call_method(object, callee.text, arguments);
    }
    function = attribute_of(object, callee.text);
  }
  Arguments arguments = evaluate_arguments(callee.next);
  if (m_raised) {
    return {};
  }
  m_frame->module->is_open |= !function.is_known() && callee.text.starts_with("exec_") &&
                              callee.text != "exec_module";  // six's name for exec
  if (!function.is_known() && callee.kind == Syntax::attribute &&
      (callee.text == "update" || callee.text == "extend")) {
    // These only read their argument.
    std::erase_if(arguments.positional,
                  [](const Value& value) { return value.is(Kind::dict) || value.is(Kind::list); });
  }
  if (function.is_standard("builtins.setattr") && arguments.positional.size() == 3 &&
      callee.next->next != nullptr && copies_name(arguments.positional.front(), *callee.next->next)) {
    return Value(Kind::none);
  }
  m_frame->line = m_frame->code->lines_before + expression.line;
  return call(function, std::move(arguments), callee.text);
}

// super().name, where each class up to the method's own has a single base.
Value Interpreter::evaluate_super(std::string_view name) {
  const Function* method = m_frame->function;
  if (method == nullptr || method->owner == nullptr || m_frame->scope->entries().empty()) {
    return {};
  }
  const Value self = m_frame->scope->entries().front().value;
  Class* type = self.is(Kind::instance) ? self.as<Instance>()->type : self.as<Class>();
  while (type != nullptr && type != method->owner) {
    type = type->bases.size() == 1 ? type->bases.front().as<Class>() : nullptr;
  }
  const Value found =
      type == nullptr ? Value() : bound(inherited_member(*type, name).value_or(Value()), self);
  if (!found.is_known() && self.is(Kind::instance)) {
    self.object()->is_open = true;
  }
  return found;
}

// `name` is what the source calls it.
Value Interpreter::call(const Value& callee, Arguments arguments, std::string_view name) {
  if (callee.is(Kind::standard)) {
    return call_standard(callee.text(), arguments);
  }
  Function* function = callee.as<Function>();
  Class* type = callee.as<Class>();
  std::optional<Value> known;
  if (type != nullptr) {
    known = call_packaging(*type->module, type->name, arguments);
    known = known ? known : instantiate_known_class(*type);
  } else if (function != nullptr) {
    known = call_packaging(*function->module, name, arguments);
    known = known || function->is_opaque || function->owner != nullptr
                ? known
                : call_lazy_importer(*function, arguments);
    check_custom_operator(callee, arguments, arguments.at(1, "fn"));
  }
  if (known) {
    return *known;
  }
  check_arguments(callee, arguments, name);
  if (m_raised) {
    return {};
  }
  if (type != nullptr) {
    return instantiate(*type, std::move(arguments));
  }
  if (const Method* method = callee.as<Method>()) {
    arguments.positional.insert(arguments.positional.begin(), method->self);
    function = method->function;
  } else if (function != nullptr) {
    function = decorated(*function).as<Function>();
  }
  return function != nullptr ? call_function(*function, arguments) : skip_call(callee, arguments);
}

// What the function's decorators make of it.
Value Interpreter::decorated(Function& function) {
  if (function.is_opaque || function.decorators == nullptr) {
    return function.is_opaque ? Value() : value_of(function);
  }
  List& decorators = *function.decorators;
  // Once they are applied, the list is marked open and holds the result.
  if (!std::exchange(decorators.is_open, true)) {
    const Values pending = std::exchange(decorators.items, {Value()});
    auto& plain = m_heap.make<Function>();
    plain = function;
    plain.decorators = nullptr;
    Value result = value_of(plain);
    const std::size_t doubts = m_doubts;
    uncertainly([&] {
      for (const Value& each : pending) {
        Function* decorator = decorated(*each.as<Function>()).as<Function>();
        const bool can_run = decorator != nullptr && !m_raised && m_depth < k_deepest_evaluation;
        result = can_run ? run_function(*decorator, {{result}}) : Value();
      }
    });
    m_doubts = doubts;
    const Function* outcome = result.as<Function>();
    decorators.items = {
        outcome != nullptr && !outcome->is_opaque && outcome->decorators == nullptr ? result : Value()};
  }
  return decorators.items.front();
}

// Whether another package's function may raise for these arguments, though it took all earlier ones.
bool Interpreter::may_refuse(const Function& function, const Arguments& arguments) {
  constexpr std::size_t k_most_tries = 40;
  std::vector<std::size_t>& tried = function.definition->tried_arguments;
  if (!function.definition->has_raise || !is_foreign(*function.module) || tried.size() == k_most_tries) {
    return false;
  }
  // Keywords and flags select what a function does, and versions are passed as numbers.
  constexpr std::size_t k_factor = 31;
  std::size_t hash = 0;
  for (const Value& value : arguments.positional) {
    hash = hash * k_factor + 1 + (value.is_number() && arguments.positional.size() > 2 ? value.number() : 0);
  }
  for (const Table::Entry& keyword : arguments.keywords) {
    hash += std::hash<std::string_view>()(keyword.key) *
            (keyword.value.is(Kind::boolean) ? 2 + keyword.value.number() : 1);
  }
  const std::size_t count = tried.size();
  add_once(tried, hash);
  return tried.size() > count;
}

Value Interpreter::call_function(Function& function, const Arguments& arguments) {
  Definition& definition = definition_of(function);
  if (is_uncertain() || m_frame->call_depth >= k_deepest_call || m_steps > m_step_limit ||
      (definition.wasted_steps > k_most_wasted_steps && !may_refuse(function, arguments))) {
    return skip_call(value_of(function), arguments);
  }
  const std::size_t steps = m_steps;
  const std::size_t effects = m_effects;
  const Reads reads = m_reads;
  Value result = run_function(function, arguments);
  for (const Value& argument : arguments.positional) {
    result = result.is(Kind::boolean) ? result.from_version_of(argument.version_of()) : result;
  }
  // Only what follows from the arguments alone is believed.
  if (m_raised && m_raised->is_deliberate && !m_raised->failure && m_reads == reads &&
      is_foreign(*function.module) && m_frame->module->package != k_no_package && m_asked_module == nullptr) {
    m_raised->failure = failure_here(snapshot::ImportFault::refused_call, function.module->package);
    m_raised->failure->module = name_of(function);
    m_raised->failure->message = m_raised->message;
  }
  List* answer = result.as<List>();
  if (answer != nullptr && answer->type == List::Type::tuple && answer->items.size() == 2 &&
      truth_of(answer->items.front()) != true && answer->returned_by == k_no_package) {
    answer->returned_by = function.module->package;
  }
  // An object with __bool__ often stands for a test of what is installed, and makes it when it is first
  // asked.
  const bool serves_test = function.owner != nullptr && function.owner->find("__bool__") != nullptr;
  if (m_raised || (serves_test && m_effects != effects)) {
    // An import that has failed will be tried again, and must fail in the same way.
    definition.wasted_steps = 0;
  } else if (m_effects == effects && !result.is(Kind::boolean) && result.version_of() == k_no_package) {
    constexpr std::size_t k_discount_for_test = 10;
    definition.wasted_steps += (m_steps - steps) / (serves_test ? k_discount_for_test : 1);
  }
  return result;
}

Value Interpreter::run_function(Function& function, const Arguments& arguments) {
  Definition& definition = definition_of(function);
  if (definition.is_generator) {
    return skip_call(value_of(function), arguments);
  }
  importing_module().is_open |= definition.uses_frames;
  auto& scope = m_heap.make<Table>();
  scope.enclosing = function.enclosing;
  Frame frame{.module = function.module,
              .scope = &scope,
              .code = &definition,
              .function = &function,
              .caller = m_frame,
              .serial = scope.serial,
              .line = function.line,
              .call_depth = m_frame->call_depth + 1};
  m_frame = &frame;
  bind_arguments(definition, arguments);
  const Flow flow = run_block(1, definition.source.statements().size());
  m_frame = frame.caller;
  if (m_raised) {
    return {};
  }
  // A body that ends in a return statement cannot give None by running to its end.
  const Statement& last = definition.source.statements().back();
  const bool may_reach_end = flow != Flow::returned &&
                             !(last.depth == 1 && (last.starts_with("return") || last.starts_with("raise")));
  return may_reach_end ? either(frame.result.value_or(Value(Kind::none)), Value(Kind::none))
                       : frame.result.value_or(Value());
}

void Interpreter::bind_arguments(const Definition& definition, const Arguments& arguments) {
  std::size_t position = 0;
  for (const Parameter& parameter : definition.parameters) {
    Value value;
    if (parameter.role == Parameter::Role::more_positional) {
      const auto begin = arguments.positional.begin() +
                         static_cast<std::ptrdiff_t>(std::min(position, arguments.positional.size()));
      value =
          list_of(m_heap, {{begin, arguments.positional.end()}, !arguments.has_unknown}, List::Type::tuple);
    } else if (parameter.role == Parameter::Role::more_keywords) {
      auto& others = m_heap.make<Table>();
      others.is_open = arguments.has_unknown;
      for (const Table::Entry& keyword : arguments.keywords) {
        if (!has_name(definition.parameters, keyword.key) && others.find(keyword.key) == nullptr) {
          others.add({m_heap.keep(keyword.key), keyword.value, keyword.is_certain});
        }
      }
      value = value_of(others);
    } else {
      const bool by_keyword_only = parameter.role == Parameter::Role::keyword_only;
      value = arguments.at(by_keyword_only ? arguments.positional.size() : position++, parameter.name,
                           Value(Kind::deleted));
      // Only a constant default is still what it was when the function was defined.
      const Tokens tokens = parameter.default_value;
      // untranslated: Python
      const bool is_constant =
          tokens.size() == 1 && (!tokens[0].is_name() || tokens[0].is("None") || tokens[0].is("True") ||
                                 tokens[0].is("False") || is_constant_name(tokens[0].text));
      if (value.is(Kind::deleted)) {
        value = is_constant ? evaluate(tokens) : Value();
      }
    }
    m_heap.count(sizeof(Table::Entry));
    if (m_frame->scope->find(parameter.name) == nullptr) {
      m_frame->scope->add({parameter.name, value});
    }
  }
}

// Whether a module's class leaves to Python the names that it does not mention.
bool Interpreter::passes_on_lookups(Class& type) {
  const Table::Entry* entry = type.find("__getattribute__");
  Function* function = entry != nullptr ? entry->value.as<Function>() : nullptr;
  if (function == nullptr) {
    return entry == nullptr;
  }
  const std::string& text = definition_of(*function).text;
  // untranslated: Python
  return contains(text, "return super().__getattribute__(") && !contains(text, " in ") &&
         !contains(text, "try:");
}

// Wrapper(module), whose __getattr__ starts by asking that module, is taken as the module itself.
std::optional<Value> Interpreter::wrap_module(Class& type, const Arguments& arguments) {
  Module* module = arguments.at(0).as<Module>();
  Function* getattr = class_member(type, "__getattr__").value_or(Value()).as<Function>();
  if (module != &importing_module() || arguments.positional.size() != 1 || !arguments.keywords.empty() ||
      getattr == nullptr || !is_module_class(type) || !passes_on_lookups(type)) {
    return std::nullopt;
  }
  const auto& statements = definition_of(*getattr).source.statements();
  if (statements.size() < 2 ||
      !matches_any({"*=getattr(self.*,*)", "returngetattr(self.*,*)"},
                   formats::join_tokens(statements[1].tokens)) ||
      std::count_if(statements[1].tokens.begin(), statements[1].tokens.end(),
                    [](const formats::PythonToken& token) { return token.is(","); }) != 1) {
    return std::nullopt;
  }
  module->wrapper = &type;
  return value_of(*module);
}

Value Interpreter::instantiate(Class& type, Arguments arguments) {
  const bool is_module = type.bases.size() == 1 && type.bases.front().is_standard("types.ModuleType");
  if (!is_module && class_member(type, "__new__")) {
    // Such a class, as a named tuple, may keep another module, but does not fill it.
    std::erase_if(arguments.positional, [&](const Value& value) {
      return value.is(Kind::module) && value.object() != &importing_module();
    });
    return skip_call({}, arguments);
  }
  if (const auto wrapped = is_module ? wrap_module(type, arguments) : std::nullopt) {
    return *wrapped;
  }
  auto& instance = m_heap.make<Instance>();
  instance.type = &type;
  if (is_module) {  // lazy_attribute() reads its arguments instead.
    instance.is_open = true;
    return value_of(instance);
  }
  const auto initializer = class_member(type, "__init__");
  Function* function = initializer ? initializer->as<Function>() : nullptr;
  function = function != nullptr && (!type.is_dataclass || function->owner == &type)
                 ? decorated(*function).as<Function>()
                 : nullptr;
  arguments.positional.insert(arguments.positional.begin(), value_of(instance));
  if (function != nullptr) {
    call_function(*function, arguments);
  } else {
    skip_call({}, arguments);
  }
  return value_of(instance);
}

Value Interpreter::skip_call(const Value& callee, const Arguments& arguments) {
  const auto may_change = [&](const Value& value) {
    const Module* module = value.as<Module>();
    const List* list = value.as<List>();
    const Table* table = value.as<Table>();
    if (callee.is(Kind::standard)) {
      return table != nullptr && table->is_namespace;
    }
    return (list != nullptr && list->type != List::Type::tuple) || table != nullptr ||
           value.is(Kind::instance) ||
           (module != nullptr && !callee.is(Kind::function) && module->package == m_frame->module->package);
  };
  const auto give_away = [&](const Value& value) {
    if (may_change(value)) {
      value.object()->is_open = true;
      if (List* list = value.as<List>()) {
        list->rest_from = nullptr;
      }
    } else if (Class* type = value.as<Class>()) {
      type->may_have_grown |= !callee.is(Kind::standard) && type->module->package == m_frame->module->package;
    } else if (Function* callback = value.as<Function>();
               callback != nullptr && callback->enclosing != callback->module) {
      assume_effects(*callback, {});
    }
  };
  std::for_each(arguments.positional.begin(), arguments.positional.end(), give_away);
  for (const Table::Entry& keyword : arguments.keywords) {
    give_away(keyword.value);
  }
  if (Function* function = callee.as<Function>()) {
    assume_effects(*function, arguments);
  }
  m_reads.of_state += callee.is(Kind::standard) ? 0 : 1;
  return doubt();
}

// For a function that runs, but is not followed: opens whatever its source may add to.
void Interpreter::assume_effects(Function& function, const Arguments& arguments) {
  Definition& definition = definition_of(function);
  if (!std::exchange(definition.has_been_skipped, true)) {
    const formats::PythonSource whole(definition.text);
    const Tokens tokens = whole.tokens();
    for (std::size_t i = 0; i + 2 < tokens.size(); ++i) {
      function.module->is_open |= (tokens[i].is("globals") || tokens[i].is("exec")) &&
                                  tokens[i + 1].is("(") && !only_reads_names(tokens, i + 2);
      definition.sets_attributes |= tokens[i].is("setattr") || tokens[i].is("__dict__");
      if (tokens[i].is("setattr")) {
        m_patched_classes.emplace(tokens[i + 2].text);
      }
      definition.uses_frames |=
          (tokens[i].is("f_globals") || tokens[i].is("__globals__")) && !only_reads_names(tokens, i);
      definition.uses_modules |= tokens[i].is("sys") && tokens[i + 2].is("modules");
      const bool may_change =
          tokens[i].is_name() &&
          (tokens[i + 1].is("[") || (tokens[i + 1].is(".") && changes_container(tokens[i + 2])));
      const Table::Entry* global = may_change ? function.module->find(tokens[i].text) : nullptr;
      if (global != nullptr && (global->value.is(Kind::list) || global->value.is(Kind::dict))) {
        global->value.object()->is_open = true;
      }
    }
  }
  importing_module().is_open |=
      definition.uses_frames || (definition.uses_modules && definition.sets_attributes);
  for (const Value& argument : arguments.positional) {
    if (definition.sets_attributes && (argument.is(Kind::module) || argument.is(Kind::class_type))) {
      argument.object()->is_open = true;
    } else if (definition.uses_modules && argument.is(Kind::text) && contains(argument.text(), ".")) {
      add_once(m_alias_starts, argument.text());
    }
  }
}

// The module whose body is running.
Module& Interpreter::importing_module() const {
  const Frame* frame = m_frame;
  while (frame->function != nullptr) {
    frame = frame->caller;
  }
  return *frame->module;
}

}  // namespace gpuready::probe::imports

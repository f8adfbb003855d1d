// The interpreter's expressions, and what assignments do to objects.
#include "probe/imports/interpreter.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

bool is_modelled_builtin(std::string_view name) {
  // untranslated: Python
  static const std::set<std::string_view> names{"__import__",   "callable",
                                                "all",          "any",
                                                "bool",         "classmethod",
                                                "dict",         "dir",
                                                "enumerate",    "eval",
                                                "exec",         "exit",
                                                "frozenset",    "getattr",
                                                "globals",      "hasattr",
                                                "int",          "isinstance",
                                                "len",          "list",
                                                "locals",       "map",
                                                "object",       "print",
                                                "property",     "set",
                                                "setattr",      "sorted",
                                                "staticmethod", "str",
                                                "tuple",        "vars",
                                                "zip",          "range",
                                                "Exception",    "BaseException",
                                                "SystemExit",   "KeyboardInterrupt"};
  return names.contains(name) || (name.ends_with("Error") && name != "WindowsError") ||
         name.ends_with("Warning");
}

List::Type list_type(formats::PythonExpression::Kind kind) {
  if (kind == formats::PythonExpression::Kind::tuple) {
    return List::Type::tuple;
  }
  return kind == formats::PythonExpression::Kind::set ? List::Type::set : List::Type::list;
}

}  // namespace

const formats::PythonExpression& Interpreter::parse(Tokens tokens) {
  Code& code = *m_frame->code;
  if (code.repetition == 0 || tokens.empty()) {
    return code.expressions.parse(tokens);
  }
  const Expression*& parsed = code.parsed[tokens.data()];
  if (parsed == nullptr) {
    parsed = &code.expressions.parse(tokens);
  }
  return *parsed;
}

Value Interpreter::evaluate(const Expression& expression) {
  if (m_raised) {
    return {};
  }
  if (m_depth > k_deepest_evaluation || is_exhausted()) {
    return doubt();
  }
  ++m_steps;
  ++m_depth;
  const Value value = evaluate_node(expression);
  --m_depth;
  // Whatever is done with a container may take time for each item.
  constexpr std::size_t k_items_for_a_step = 64;
  if (const List* list = value.as<List>()) {
    m_steps += list->items.size() / k_items_for_a_step;
  } else if (const Table* table = value.as<Table>()) {
    m_steps += table->entries().size() / k_items_for_a_step;
  }
  return value;
}

Value Interpreter::evaluate_node(const Expression& expression) {
  switch (expression.kind) {
    case Syntax::name:
      return evaluate_name(expression.text);
    case Syntax::number: {
      std::string_view digits = expression.text;
      const int base = consume_prefix(digits, "0x") ? 16 : 10;
      const auto number = parse_integer(digits, base);
      if (number) {
        return Value::of_integer(*number);
      }
      // Some code writes a version as 1.11, and passes it to str().
      const bool prints_as_written = digits.size() < 8 && leading_digits_and_dots(digits) == digits &&
                                     matches_pattern("?*.?*", digits) && digits[0] != '0' &&
                                     !digits.ends_with('0');
      return prints_as_written ? m_heap.text(digits, Kind::something) : Value();
    }
    case Syntax::string:
      return m_heap.text(expression.text);
    case Syntax::concatenation:
      return concatenate(m_heap, evaluate_items(expression.child).known);
    case Syntax::tuple:
    case Syntax::list:
    case Syntax::set:
      return list_of(m_heap, evaluate_items(expression.child), list_type(expression.kind));
    case Syntax::dict:
      return evaluate_dict(expression);
    case Syntax::attribute: {
      const Value object = evaluate(expression.first());
      reject_none(object, expression.first().text, "builtins.AttributeError");
      return attribute_of(object, expression.text);
    }
    case Syntax::subscript:
      return evaluate_subscript(expression);
    case Syntax::omitted:
      return Value(Kind::none);
    case Syntax::call:
      return evaluate_call(expression);
    case Syntax::unary: {
      const Value operand =
          expression.text == "not" ? evaluate_condition(expression.first()) : evaluate(expression.first());
      if (expression.text == "-" && operand.is(Kind::integer)) {
        return Value::of_integer(-operand.number());
      }
      const Truth truth = expression.text == "not" ? truth_of(operand) : std::nullopt;
      return truth ? Value::of_truth(!*truth).from_version_of(operand.version_of()) : Value();
    }
    case Syntax::binary:
      return evaluate_binary(expression);
    case Syntax::logical:
    case Syntax::conditional:
      return evaluate_choice(expression);
    case Syntax::assignment: {
      const Value value = evaluate(expression.first());
      bind(expression.text, value);
      return value;
    }
    case Syntax::comprehension:
      return evaluate_comprehension(expression);
    default:
      return {};
  }
}

Value Interpreter::evaluate_name(std::string_view name) {
  if (name == "None") {
    return Value(Kind::none);
  }
  if (name == "True" || name == "False") {
    return Value::of_truth(name == "True");
  }
  if (const Table::Entry* entry = find_name(name)) {
    m_doubts += entry->is_certain ? 0 : 1;
    // A name that may be unbound may also be a built-in one.
    const Value value = entry->is_certain || !is_modelled_builtin(name) ? entry->value : Value();
    const bool is_local = m_frame->function != nullptr && entry >= m_frame->scope->entries().data() &&
                          entry < m_frame->scope->entries().data() + m_frame->scope->entries().size();
    return is_local ? value : read_state(name, value);
  }
  if (name == "__spec__" && m_frame->module != m_script) {
    auto& specification = m_heap.make<Instance>();
    store(specification, "name", evaluate_name("__name__"));
    store(specification, "parent", evaluate_name("__package__"));
    return value_of(specification);
  }
  if (is_modelled_builtin(name)) {
    return standard_attribute("builtins", name);
  }
  return raise_if_unbound(*m_frame->module, name, "builtins.NameError") ? Value() : doubt();
}

const Table::Entry* Interpreter::find_name(std::string_view name) const {
  for (Table* scope = m_frame->scope; scope != nullptr; scope = scope->enclosing) {
    if (const Table::Entry* entry = scope->find(name)) {
      return entry;
    }
  }
  return nullptr;
}

// For a value that outlives calls. Texts, numbers and tuples with names in capitals are taken as constants.
Value Interpreter::read_state(std::string_view name, const Value& value) {
  const List* list = value.as<List>();
  const bool may_be_constant =
      value.is(Kind::text) || value.is(Kind::integer) || (list != nullptr && list->type == List::Type::tuple);
  if (may_be_constant
          ? !is_constant_name(name)
          : list != nullptr || value.is(Kind::dict) || value.is(Kind::none) || value.is(Kind::boolean)) {
    ++m_reads.of_state;
  }
  return value;
}

// Whether a module's __getattr__ looks for the name in a module's own table, which lacks it. ask_getattr()
// decides whether the module may have it all the same.
bool Interpreter::is_asked_in_vain(const Value& names, const Value& key) const {
  Table* table = names.as<Table>();
  return table != nullptr && table->is_namespace && key.is(Kind::text) && key.text() == m_asked_name &&
         table == m_asked_module && table->find(key.text()) == nullptr;
}

Value Interpreter::evaluate_binary(const Expression& expression) {
  const Value left = evaluate(expression.first());
  const Value right = evaluate(expression.second());
  if (expression.text.ends_with("in") && right.is_standard("os.environ")) {
    // untranslated: Python
    return Value::of_truth(compare(expression.text == "in" ? "is not" : "is",
                                   variable_value(left, Value(Kind::none)), Value(Kind::none)));
  }
  if (expression.text.ends_with("in") && is_asked_in_vain(right, left)) {
    return Value::of_truth(expression.text != "in");
  }
  return apply_operator(m_heap, expression.text, left, right);
}

// `and`, `or` and conditional expressions.
Value Interpreter::evaluate_choice(const Expression& expression) {
  const bool is_conditional = expression.kind == Syntax::conditional;
  // `a or b` often picks an object, which must not become a bool.
  const Value condition =
      expression.text == "or" ? evaluate(expression.first()) : evaluate_condition(expression.first());
  const Truth truth = truth_of(condition);
  const Expression& second = expression.second();
  const bool deciding_truth = expression.text == "or";
  if (truth && is_conditional) {
    return evaluate(*truth ? second : *second.next);
  }
  if (truth) {
    return *truth == deciding_truth ? condition : evaluate(second).from_version_of(condition.version_of());
  }
  if (m_raised) {
    return {};
  }
  Value one;
  Value other;
  uncertainly([&] { one = evaluate(second); });
  if (is_conditional) {
    uncertainly([&] { other = evaluate(*second.next); });
    return either(one, other);
  }
  // `unknown and False` is false either way.
  return one.is(Kind::boolean) && truth_of(one) == deciding_truth && !deciding_truth ? one : Value();
}

Value Interpreter::evaluate_subscript(const Expression& expression) {
  const Value container = evaluate(expression.first());
  const Expression& index = expression.second();
  if (index.kind == Syntax::slice) {
    const Value start = evaluate(index.first());
    return slice_of(m_heap, container, start, evaluate(index.second()));
  }
  const Value key = evaluate(index);
  if (Class* type = container.as<Class>()) {
    check_generic(*type);
    return type->is_enum ? doubt() : container;
  }
  if (container.is_standard("typing.Generic")) {
    return container;
  }
  if (is_asked_in_vain(container, key)) {
    raise("builtins.KeyError");
  }
  const Value item =
      container.is_standard("sys.modules") ? loaded_module(key) : item_of(m_heap, container, key);
  return item.is_known() ? item : doubt();
}

Items Interpreter::evaluate_items(const Expression* item) {
  Items items{{}, true};
  for (; item != nullptr; item = item->next) {
    if (item->kind == Syntax::star) {
      Items more = items_of(evaluate(item->first()));
      append(items.known, std::move(more.known));
      items.is_complete &= more.is_complete;
    } else {
      items.known.push_back(evaluate(*item));
    }
  }
  return items;
}

Value Interpreter::evaluate_dict(const Expression& expression) {
  auto& table = m_heap.make<Table>();
  for (const Expression* item = expression.child; item != nullptr; item = item->next) {
    if (item->kind == Syntax::pair) {
      const Value key = evaluate(item->first());
      set_item(value_of(table), key, evaluate(item->second()));
    } else {
      update(table, item->kind == Syntax::double_star ? evaluate(item->first()) : Value());
    }
  }
  return value_of(table);
}

Value Interpreter::evaluate_comprehension(const Expression& expression) {
  const Expression& element = expression.first();
  const Value result = element.kind == Syntax::pair
                           ? value_of(m_heap.make<Table>())
                           : m_heap.list({}, expression.text == "{" ? List::Type::set : List::Type::list);
  auto& scope = m_heap.make<Table>();
  scope.enclosing = std::exchange(m_frame->scope, &scope);
  run_clauses(element.next, element, result);
  m_frame->scope = scope.enclosing;
  if (m_raised && expression.text == "(") {  // A generator may never get that far.
    m_raised.reset();
    return doubt();
  }
  return result;
}

void Interpreter::run_clauses(const Expression* clause, const Expression& element, const Value& result) {
  if (m_raised || m_steps > m_step_limit || m_depth > k_deepest_evaluation) {
    result.object()->is_open = true;
    return;
  }
  ++m_depth;
  if (clause == nullptr && element.kind == Syntax::pair) {
    const Value key = evaluate(element.first());
    set_item(result, key, evaluate(element.second()));
  } else if (clause == nullptr) {
    extend(*result.as<List>(), {{evaluate(element)}, true});
  } else if (clause->kind == Syntax::loop) {
    const Items items = items_of(evaluate(clause->second()));
    for (const Value& item : items.known) {
      assign(clause->first(), item);
      run_clauses(clause->next, element, result);
    }
    result.object()->is_open |= !items.is_complete;
    // What [name for name in names if ...] leaves undecided is among those names too.
    const bool picks_items =
        clause == element.next && element.kind == Syntax::name && element.text == clause->first().text;
    if (List* list = result.as<List>()) {
      list->rest_from = picks_items ? items.rest_from : nullptr;
    }
  } else if (const Truth truth = truth_of(evaluate(*clause)); truth == true) {
    run_clauses(clause->next, element, result);
  } else if (!truth && element.kind == Syntax::pair) {
    uncertainly([&] { run_clauses(clause->next, element, result); });
  } else {
    result.object()->is_open |= !truth;
  }
  --m_depth;
}

Value Interpreter::attribute_of(const Value& object, std::string_view name) {
  if (m_raised) {
    return {};
  }
  Value value;
  if (Module* module = object.as<Module>()) {
    return module_attribute(*module, name, Access::attribute);
  }
  if (object.is(Kind::standard)) {
    if (!check_standard_name(object.text(), name, Access::attribute)) {
      return {};
    }
    value = standard_attribute(object.text(), name);
    // The standard library differs between releases of Python.
    m_doubts += value.is(Kind::standard) && !object.text().starts_with("importlib") &&
                        object.text() != "sys" && !object.text().starts_with("os") && object.text() != "re"
                    ? 1
                    : 0;
  } else if (object.is(Kind::version)) {
    value = version_attribute(m_heap, object.text(), name);
  } else if (object.is(Kind::list) && (name == "major" || name == "minor")) {
    value = item_of(m_heap, object, Value::of_integer(name == "major" ? 0 : 1));
  } else if (Class* type = object.as<Class>()) {
    value = read_state(name, bound(class_member(*type, name).value_or(Value()), object));
  } else if (Instance* instance = object.as<Instance>()) {
    const Table::Entry* entry = instance->find(name);
    if (entry == nullptr && instance->type != nullptr) {
      value = bound(class_member(*instance->type, name).value_or(Value()), object);
    } else if (entry != nullptr && entry->is_certain && !instance->is_open) {
      value = entry->value;
    }
    read_state(name, value);
  }
  if (!value.is_known()) {
    check_attribute(object, name);
  }
  return value.is_known() ? value.from_version_of(object.version_of()) : doubt();
}

// `for name in dir(other): globals()[name] = ...` can add only names that the other module has.
bool Interpreter::copies_name(const Value& target, const Expression& key) {
  Module& module = *m_frame->module;
  if (m_frame->names_from == nullptr || target.object() != &module || key.kind != Syntax::name ||
      key.text != m_frame->name_variable) {
    return false;
  }
  if (m_frame->names_from != &module) {
    add_once(module.copied_modules, m_frame->names_from);
  }
  return true;
}

void Interpreter::assign(const Expression& target, const Value& value) {
  if (target.kind == Syntax::name) {
    bind(target.text, value);
  } else if (target.kind == Syntax::attribute) {
    set_attribute(evaluate(target.first()), {Kind::text, target.text}, value);
  } else if (target.kind == Syntax::subscript) {
    if (const Value container = evaluate(target.first()); !copies_name(container, target.second())) {
      set_item(container, evaluate(target.second()), value);
    }
  } else if (target.kind == Syntax::tuple || target.kind == Syntax::list) {
    bool follows_star = false;
    std::int64_t position = 0;
    for (const Expression* item = target.child; item != nullptr; item = item->next) {
      follows_star |= item->kind == Syntax::star;
      const Value part = follows_star ? Value() : item_of(m_heap, value, Value::of_integer(position++));
      assign(item->kind == Syntax::star ? item->first() : *item, part);
    }
  }
}

void Interpreter::bind(std::string_view name, const Value& value) {
  if (!has(m_frame->outer_names, name) || m_frame->function == nullptr) {
    store(*m_frame->scope, name, value);
    return;
  }
  // Calls that are not followed may change it again.
  Table* scope = m_frame->function->enclosing;
  while (scope->enclosing != nullptr && scope->find(name) == nullptr) {
    scope = scope->enclosing;
  }
  store(*scope, name, {});
}

void Interpreter::store(Table& table, std::string_view key, const Value& value) {
  const bool is_certain = !is_uncertain_for(table);
  Table::Entry* entry = table.find_slot(key);
  if (entry == nullptr) {
    m_heap.count(sizeof(Table::Entry));
    table.add({m_heap.keep(key), value, is_certain});
  } else if (is_certain || entry->value.is(Kind::deleted)) {
    *entry = {entry->key, value, is_certain};
  } else {
    entry->value = either(entry->value, value);
  }
}

void Interpreter::set_attribute(const Value& object, const Value& name, const Value& value) {
  if (m_raised) {
    return;
  }
  if (object.is_standard("sys") && (name.text() == "path" || name.text() == "meta_path")) {
    set_item(standard_attribute("sys", name.text()), {}, {});
  } else if (object.is(Kind::standard)) {
    m_patched_standard_modules.emplace(object.text());
  } else if (Module* module = object.as<Module>()) {
    if (Class* type = value.as<Class>(); name.text() == "__class__") {
      const bool is_plain = type != nullptr && is_module_class(*type) &&
                            type->find("__getattr__") == nullptr && passes_on_lookups(*type);
      module->wrapper = is_plain ? type : nullptr;
      module->is_replaced |= !is_plain;
    }
    set_item({Kind::dict, *module}, name, value);
  } else if (object.is(Kind::class_type) || object.is(Kind::instance)) {
    set_item({Kind::dict, *object.object()}, name, value);
  }
}

void Interpreter::set_item(const Value& container, const Value& key, const Value& value) {
  if (m_raised) {
    return;
  }
  if (Table* table = container.as<Table>(); table != nullptr && key.is(Kind::text)) {
    m_effects += table->is_namespace ? 1 : 0;
    store(*table, key.text(), value);
  } else if (container.is(Kind::dict) || container.is(Kind::list)) {
    container.object()->is_open = true;
  } else if (container.is_standard("sys.modules")) {
    set_loaded_module(key, value);
  } else if (container.is(Kind::standard) && container.text().ends_with(".__dict__")) {
    m_patched_standard_modules.emplace(formats::parent_module(container.text()));
  } else if (container.is_standard("os.environ")) {
    m_changed_variables.emplace(key.text());
  } else if (container.is_standard("sys.path") || container.is_standard("sys.meta_path")) {
    auto& modules = container.is_standard("sys.path") ? m_path_changers : m_hook_installers;
    modules.insert({m_frame->module, &importing_module()});
  }
}

void Interpreter::update(Table& table, const Value& source) {
  const Table* other = source.as<Table>();
  table.is_open |= other == nullptr || other->is_open || other->is_namespace;
  for (std::size_t i = 0; other != nullptr && other != &table && i < other->entries().size();
       ++i, ++m_steps) {
    const Table::Entry entry = other->entries()[i];
    if (!entry.is_certain) {
      uncertainly([&] { store(table, entry.key, entry.value); });
    } else if (!entry.value.is(Kind::deleted)) {
      store(table, entry.key, entry.value);
    }
  }
}

void Interpreter::extend(List& list, const Items& items) {
  const bool is_followed =
      !is_uncertain_for(list) && list.items.size() + items.known.size() <= k_longest_list;
  if (!items.is_complete || !is_followed) {
    list.rest_from =
        is_followed && (!list.is_open || list.rest_from == items.rest_from) ? items.rest_from : nullptr;
    list.is_open = true;
  }
  if (is_followed) {
    m_heap.count(items.known.size() * sizeof(Value));
    list.items.insert(list.items.end(), items.known.begin(), items.known.end());
  }
}

}  // namespace gpuready::probe::imports

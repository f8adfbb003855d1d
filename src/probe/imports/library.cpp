// The few parts of Python's standard library with which packages test their surroundings.
#include "formats/packaging/requirement.h"
#include "os/variables.h"
#include "probe/imports/interpreter.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

// Empty unless the value is of a built-in type.
std::string_view builtin_type_of(const Value& value) {
  static const std::map<Kind, std::string_view> types{
      {Kind::none, "none"}, {Kind::boolean, "bool"}, {Kind::integer, "int"}, {Kind::text, "str"}};
  const List* list = value.as<List>();
  return list != nullptr && list->type == List::Type::tuple ? "tuple" : mapped_or(types, value.kind());
}

Value test_instance(const Value& value, const Value& type) {
  const std::string_view actual = builtin_type_of(value);
  const bool is_plain = !actual.empty() || value.is(Kind::list) || value.is(Kind::dict);
  if (std::string_view wanted = type.text();
      type.is(Kind::standard) && consume_prefix(wanted, "builtins.") &&
      (wanted == "str"
           ? is_plain
           : !actual.empty() && has(std::array<std::string_view, 3>{"bool", "int", "tuple"}, wanted))) {
    return Value::of_truth(actual == wanted || (actual == "bool" && wanted == "int"));
  }
  if (const Class* own = type.as<Class>(); own != nullptr && own->name == "Version" && is_plain) {
    return Value::of_truth(false);
  }
  return {};
}

// Long enough for the parts of a version.
Value short_range(Heap& heap, std::int64_t count) {
  constexpr std::int64_t k_longest = 6;
  Values numbers;
  for (std::int64_t number = 0; number < std::min(count, k_longest); ++number) {
    numbers.push_back(Value::of_integer(number));
  }
  return count <= k_longest ? heap.list(std::move(numbers)) : Value();
}

// enumerate(a) and zip(a, b).
Value pairs_of(Heap& heap, const std::optional<Items>& firsts, Items seconds) {
  if (!seconds.is_complete || (firsts && !firsts->is_complete)) {
    return {};
  }
  seconds.known.resize(std::min(seconds.known.size(), firsts.value_or(seconds).known.size()));
  for (std::int64_t i = 0; i < std::ssize(seconds.known); ++i) {
    seconds.known[i] =
        heap.list({firsts ? firsts->known[i] : Value::of_integer(i), seconds.known[i]}, List::Type::tuple);
  }
  return list_of(heap, std::move(seconds));
}

// any() if `wanted` is true, else all().
Value find_truth(const Items& items, bool wanted) {
  bool is_decided = items.is_complete;
  PackageId package = k_no_package;
  for (const Value& item : items.known) {
    if (truth_of(item) == wanted) {
      return Value::of_truth(wanted).from_version_of(item.version_of());
    }
    is_decided &= truth_of(item).has_value();
    package = std::max(package, item.version_of());
  }
  return is_decided ? Value::of_truth(!wanted).from_version_of(package) : Value();
}

Value sorted_texts(Heap& heap, Items items) {
  if (!all(items.known, [](const Value& item) { return item.is(Kind::text); })) {
    return {};
  }
  std::sort(items.known.begin(), items.known.end(),
            [](const Value& a, const Value& b) { return a.text() < b.text(); });
  return list_of(heap, std::move(items));
}

}  // namespace

Value Interpreter::standard_attribute(std::string_view owner, std::string_view name) {
  static const std::map<std::string_view, std::string_view> texts{{"sys.platform", "linux"},
                                                                  {"os.name", "posix"},
                                                                  {"os.sep", "/"},
                                                                  {"sys.byteorder", "little"},
                                                                  {"sys.implementation.name", "cpython"}};
  const std::string full_name = formats::join_dotted(owner, name);
  if (name == "TYPE_CHECKING") {
    return Value::of_truth(false);
  }
  if (full_name == "sys.version_info") {
    const auto version = formats::Version::parse(m_environment.python.version);
    Values parts = version ? mapped(version->release, Value::of_integer) : Values();
    parts.resize(5);
    return m_heap.list(std::move(parts), List::Type::tuple);
  }
  if (full_name == "sys.maxsize") {
    return Value::of_integer(std::numeric_limits<std::int64_t>::max());
  }
  if (const auto* text = find_mapped(texts, full_name)) {
    return {Kind::text, *text};
  }
  return m_heap.text(full_name, Kind::standard);
}

Value Interpreter::call_standard(std::string_view name, const Arguments& arguments) {
  static const std::map<std::string_view, std::string_view> comparisons{
      {"operator.lt", "<"},  {"operator.le", "<="}, {"operator.eq", "=="},
      {"operator.ne", "!="}, {"operator.ge", ">="}, {"operator.gt", ">"}};
  const Value subject = arguments.at(0);
  std::optional<Value> result;
  if (name == "sys.exit" || name == "builtins.exit") {
    const Raised* handled = m_frame->handled;
    m_raised = handled != nullptr ? *handled : Raised();
    if (!m_raised->failure && m_version_test != k_no_package && m_version_test != m_frame->module->package &&
        m_frame->module->package != k_users_code) {
      m_raised->failure = failure_here(snapshot::ImportFault::rejected_version, m_version_test);
    }
    m_raised->type = {Kind::standard, "builtins.SystemExit"};
    return {};
  }
  if (std::string_view builtin = name; consume_prefix(builtin, "builtins.")) {
    result = call_reflection(builtin, arguments);
    result = result ? result : call_builtin(builtin, arguments);
  } else if (std::string_view function = name; consume_prefix(function, "importlib.metadata.")) {
    result = call_metadata(function, arguments);
  } else if (name.starts_with("importlib.") || name.starts_with("sys.") || name.starts_with("site.")) {
    result = call_import_system(name, arguments);
  } else if (const auto* comparison = find_mapped(comparisons, name)) {
    result = apply_operator(m_heap, *comparison, subject, arguments.at(1));
  } else if (name == "os.getenv" || name == "os.environ.get") {
    result = variable_value(subject, arguments.at(1, "default", Value(Kind::none)));
  } else if (name.starts_with("os.environ.")) {
    m_changed_variables.emplace(subject.text());
    for (const Value& key : items_of(subject).known) {
      m_changed_variables.emplace(key.text());
    }
    for (const Table::Entry& keyword : arguments.keywords) {
      m_changed_variables.emplace(keyword.key);
    }
  } else if (name.starts_with("re.") && arguments.keywords.empty() && arguments.positional.size() <= 2) {
    result = name == "re.compile" && arguments.positional.size() == 1 && subject.is(Kind::text)
                 ? Value(Kind::regex, subject.text())
                 : call_regex_function(m_heap, name.substr(3), subject, arguments.at(1));
  } else if (name == "platform.system" || name == "platform.python_implementation") {
    // untranslated: Python
    result = Value(Kind::text, name == "platform.system" ? "Linux" : "CPython");
  } else if (name == "platform.python_version" && split(m_environment.python.version, '.').size() == 3) {
    result = Value(Kind::text, m_environment.python.version);
  } else if (name == "distutils.version.LooseVersion" && subject.is_string() &&
             formats::Version::parse(subject.text())) {
    result = Value(Kind::version, subject.text()).from_version_of(subject.version_of());
  } else if (name == "dataclasses.field") {
    result = arguments.at(arguments.positional.size(), "default");
    result = result->is(Kind::instance) ? result : std::nullopt;
  } else if (name == "typing.cast") {
    result = arguments.at(1);
  } else if (name == "collections.OrderedDict") {
    result = call_builtin("dict", arguments);
  }
  return result && (result->is_known() || m_raised) ? *result : skip_call({Kind::standard, name}, arguments);
}

std::optional<Value> Interpreter::call_builtin(std::string_view name, const Arguments& arguments) {
  const Value subject = arguments.at(0, {}, Value(Kind::deleted));
  const auto items = [&] { return subject.is(Kind::deleted) ? Items{{}, true} : items_of(subject); };
  Value result;
  if (name == "list" || name == "tuple") {
    result = list_of(m_heap, items(), name == "list" ? List::Type::list : List::Type::tuple);
  } else if (name == "set" || name == "frozenset") {
    result = list_of(m_heap, items(), List::Type::set);
  } else if (name == "sorted" && arguments.keywords.empty()) {
    result = sorted_texts(m_heap, items());
  } else if (name == "dict") {
    result = value_of(m_heap.make<Table>());
    call_dict_method(*result.as<Table>(), "update", arguments);
  } else if (name == "any" || name == "all") {
    result = find_truth(items(), name == "any");
  } else if (name == "bool" && !subject.is(Kind::deleted)) {
    result = Value::of_truth(truth_of(subject));
  } else if (name == "str" && subject.is(Kind::something) && !subject.text().empty()) {
    result = Value(Kind::text, subject.text());
  } else if (name == "str") {
    result = concatenate(m_heap, std::array{subject});
  } else if (name == "int" && arguments.positional.size() == 1) {
    const auto number =
        subject.is_number() ? subject.number() : parse_integer(subject.is(Kind::text) ? subject.text() : "");
    result = number && *number >= 0 ? Value::of_integer(*number) : Value();
  } else if (name == "len" && subject.is(Kind::text)) {
    result = Value::of_integer(std::ssize(subject.text()));
  } else if (name == "len" && items().is_complete &&
             !(subject.is(Kind::list) && subject.as<List>()->type == List::Type::set)) {
    result = Value::of_integer(std::ssize(items().known));
  } else if (name == "isinstance") {
    result = test_instance(subject, arguments.at(1));
  } else if (name == "callable" && (subject.is(Kind::method) || truth_of(subject) == true) &&
             subject.kind() >= Kind::function) {
    result = Value::of_truth(true);
  } else if (name == "enumerate" && arguments.positional.size() == 1 && arguments.keywords.empty()) {
    result = pairs_of(m_heap, std::nullopt, items());
  } else if (name == "zip" && arguments.positional.size() == 2 && !arguments.has_unknown) {
    result = pairs_of(m_heap, items(), items_of(arguments.at(1)));
  } else if (name == "range" && arguments.positional.size() == 1 && subject.is(Kind::integer)) {
    result = short_range(m_heap, subject.number());
  } else if (name == "print") {
    result = Value(Kind::none);
  } else if (name == "map" && subject.is(Kind::standard) && arguments.positional.size() == 2 &&
             subject.text() != "builtins.map") {
    Items results = items_of(arguments.at(1));
    for (Value& item : results.known) {
      item = call_standard(subject.text(), {{item}});
    }
    result = list_of(m_heap, std::move(results));
  }
  return result.from_version_of(subject.version_of());
}

// What hasattr() gives where that needs no lookup, or where a lookup would not decide it.
Value Interpreter::test_attribute(const Value& object, std::string_view name) {
  if (Module* module = object.as<Module>(); module != nullptr && module->is_compiled && !is_uncertain()) {
    return m_compiled.has_name(*module, name) == true ? Value::of_truth(true) : Value();
  }
  // An object that asks itself whether it has computed something yet.
  const Instance* instance = object.as<Instance>();
  const bool is_own =
      instance != nullptr && m_frame->function != nullptr && m_frame->function->owner == instance->type;
  m_reads.of_state += is_own ? 1 : 0;
  return is_own && lacks_attribute(object, name) ? Value::of_truth(false) : Value();
}

std::optional<Value> Interpreter::call_reflection(std::string_view name, const Arguments& arguments) {
  const Value subject = arguments.at(0);
  Module* module = subject.as<Module>();
  if (name == "getattr" || name == "hasattr") {
    const Value attribute = arguments.at(1);
    if (const Value known = name == "hasattr" && attribute.is(Kind::text)
                                ? test_attribute(subject, attribute.text())
                                : Value();
        known.is_known()) {
      return known;
    }
    const std::size_t doubts = m_doubts;
    const bool has_default = name == "hasattr" || arguments.positional.size() > 2;
    const auto outer = std::exchange(m_frame->doubts_at_try, has_default ? doubts : m_frame->doubts_at_try);
    const Value value = attribute.is(Kind::text) ? attribute_of(subject, attribute.text()) : doubt();
    m_frame->doubts_at_try = outer;
    if (!has_default) {
      return value;
    }
    if (m_raised && is_subclass(m_raised->type, {Kind::standard, "builtins.AttributeError"}) != false) {
      m_raised.reset();
      return name == "hasattr" ? Value::of_truth(false) : arguments.at(2);
    }
    if (m_doubts != doubts || value.is(Kind::standard)) {
      return Value();
    }
    return name == "hasattr" ? Value::of_truth(true) : value;
  }
  if (name == "setattr") {
    importing_module().is_open |=
        !subject.is_known() && m_frame->function != nullptr && contains(m_frame->code->text, "modules");
    set_attribute(subject, arguments.at(1), arguments.at(2));
    return Value(Kind::none);
  }
  if (name == "exec" || name == "eval") {
    m_frame->module->is_open |= name == "exec";
    return Value();
  }
  if (name == "__import__") {
    const bool is_plain =
        subject.is(Kind::text) && arguments.positional.size() == 1 && arguments.keywords.empty();
    const Value imported = is_plain ? import_module(subject.text()) : Value();
    return imported.is_known() ? import_module(formats::top_module(subject.text())) : imported;
  }
  if (name != "globals" && name != "locals" && name != "vars" && name != "dir") {
    return std::nullopt;
  }
  if (m_frame->class_body != nullptr && arguments.positional.empty() && name != "globals") {
    m_frame->class_body->is_open = true;
    return Value();
  }
  if (arguments.positional.empty() && (name == "globals" || m_frame->function == nullptr)) {
    module = m_frame->module;
  }
  if (module == nullptr || name != "dir") {
    return module != nullptr ? Value(Kind::dict, *module) : Value();
  }
  Items names = items_of({Kind::dict, *module});
  names.is_complete &= module->star_sources.empty() && module->copied_modules.empty() &&
                       !module->is_replaced && module->find("__dir__") == nullptr;
  names.rest_from = module;
  return list_of(m_heap, std::move(names));
}

std::optional<Value> Interpreter::call_import_system(std::string_view name, const Arguments& arguments) {
  const Value subject = arguments.at(0, "name");
  if (name == "sys.modules.get") {
    return loaded_module(subject);
  }
  if (name == "sys.modules.setdefault") {
    set_loaded_module(subject, {});
  } else if (name == "sys.modules.update") {
    const Items names = subject.is(Kind::dict) ? items_of(subject) : Items();
    for (const Value& each : names.is_complete ? names.known : Values(1)) {
      set_loaded_module(each, {});
    }
  } else if (name.starts_with("sys.path.") || name == "site.addsitedir") {
    set_item({Kind::standard, "sys.path"}, {}, {});
  } else if (name.starts_with("sys.meta_path.")) {
    set_item({Kind::standard, "sys.meta_path"}, {}, {});
  }
  if ((name != "importlib.import_module" && name != "importlib.util.find_spec") || !subject.is(Kind::text)) {
    return std::nullopt;
  }
  std::string module(subject.text());
  if (module.starts_with('.')) {
    const Value package = arguments.at(1, "package");
    if (!package.is(Kind::text) || module.starts_with("..")) {
      return std::nullopt;
    }
    module = formats::join_dotted(package.text(), module.substr(1));
  }
  if (name == "importlib.import_module") {
    return import_module(module);
  }
  ++m_effects;
  ++m_reads.of_surroundings;
  Module* parent =
      contains(module, ".") ? import_module(formats::parent_module(module)).as<Module>() : nullptr;
  if ((parent == nullptr && contains(module, ".")) || is_standard_module(module)) {
    return std::nullopt;
  }
  if (find_module(parent, module) != nullptr) {
    return Value(Kind::something);
  }
  return may_be_provided(parent, module) ? Value() : Value(Kind::none);
}

Value Interpreter::variable_value(const Value& name, const Value& fallback) {
  ++m_reads.of_surroundings;
  // A script's variables are often set by its launcher.
  if (!name.is(Kind::text) || m_changed_variables.contains(name.text()) ||
      m_frame->module->package == k_users_code) {
    return {};
  }
  // A value may be a secret, and must not get into a message. Switches are short.
  constexpr std::size_t k_longest_switch = 10;
  const auto value = os::variable(std::string(name.text()));
  if (!value) {
    return fallback;
  }
  return value->size() <= k_longest_switch ? m_heap.text(*value) : Value();
}

std::optional<Value> Interpreter::call_list_method(List& list, std::string_view name,
                                                   const Arguments& arguments) {
  if (name == "append" || name == "add") {
    extend(list, {{arguments.at(0)}, true});
  } else if (name == "extend" || name == "update") {
    extend(list, items_of(arguments.at(0)));
  } else if (name == "copy" || name == "union") {
    const Value copy = list_of(m_heap, items_of(value_of(list)), list.type);
    for (std::size_t i = 0; i < arguments.positional.size() && copy.is_known(); ++i) {
      extend(*copy.as<List>(), items_of(arguments.positional[i]));
    }
    return copy;
  } else if (name == "remove" || name == "discard") {
    const Value removed = arguments.at(0);
    list.is_open |= is_uncertain_for(list);
    std::erase_if(list.items,
                  [&](const Value& item) { return item.is_same(removed) || !removed.is_known(); });
    list.is_open |= !removed.is_known();
  } else if (name == "insert" || name == "sort" || name == "reverse") {
    list.is_open = true;
  } else {
    if (name == "pop" || name == "clear" || name.ends_with("_update")) {
      list.items.clear();
      list.is_open = true;
    }
    return std::nullopt;
  }
  return Value(Kind::none);
}

std::optional<Value> Interpreter::call_dict_method(Table& table, std::string_view name,
                                                   const Arguments& arguments) {
  const Value dict(Kind::dict, table);
  const Value key = arguments.at(0);
  if (name == "update") {
    if (!arguments.positional.empty() || arguments.has_unknown) {
      update(table, key);
    }
    for (const Table::Entry& keyword : arguments.keywords) {
      store(table, keyword.key, keyword.is_certain ? keyword.value : Value());
    }
    return Value(Kind::none);
  }
  if (name == "copy") {
    return call_builtin("dict", {{dict}});
  }
  if (name == "keys" || name == "values" || name == "items") {
    Items items = items_of(dict);
    m_steps += items.known.size();
    for (Value& item : items.known) {
      if (name != "keys") {
        const Value value = item_of(m_heap, dict, item);
        item = name == "values" ? value : m_heap.list({item, value}, List::Type::tuple);
      }
    }
    return list_of(m_heap, std::move(items));
  }
  const Truth is_present = compare("in", key, dict);
  const Value fallback = arguments.at(1, {}, Value(Kind::none));
  const Value value = is_present == false ? fallback : item_of(m_heap, dict, key);
  if (name == "setdefault" && is_present != true) {
    set_item(dict, key, value);
  } else if (name == "pop" && is_present == true && !is_uncertain_for(table)) {
    table.find(key.text())->value = Value(Kind::deleted);
  } else if (name == "pop" || name == "popitem" || name == "clear") {
    for (const Table::Entry& entry : table.entries()) {
      if (!key.is(Kind::text) || entry.key == key.text()) {
        table.find_slot(entry.key)->is_certain = false;
      }
    }
  }
  const bool gives_value = name == "get" || name == "setdefault" ||
                           (name == "pop" && (is_present == true || arguments.positional.size() > 1));
  return gives_value ? std::optional(value) : std::nullopt;
}

// A method of a built-in type.
Value Interpreter::call_method(const Value& object, std::string_view name, const Arguments& arguments) {
  std::optional<Value> result;
  if (List* list = object.as<List>()) {
    result = call_list_method(*list, name, arguments);
  } else if (Table* table = object.as<Table>()) {
    result = call_dict_method(*table, name, arguments);
  } else if (object.is(Kind::specifiers) && name == "contains") {
    result = apply_operator(m_heap, "in", arguments.at(0), object);
  } else if (!arguments.keywords.empty() || arguments.has_unknown) {
    return doubt();
  } else if (object.is_string()) {
    result = call_string_method(m_heap, object.text(), name, arguments.positional);
  } else if (object.is(Kind::regex) && arguments.positional.size() == 1) {
    result = call_regex_function(m_heap, name, object, arguments.at(0));
  } else if (object.is(Kind::match) && name == "group" && arguments.positional.size() <= 1) {
    result = item_of(m_heap, object, arguments.at(0, {}, Value::of_integer(0)));
  } else if (object.is(Kind::match) && name == "groups" && arguments.positional.empty()) {
    result = slice_of(m_heap, {Kind::list, *object.object()}, Value::of_integer(1), Value(Kind::none));
  }
  return result ? result->from_version_of(object.version_of()) : doubt();
}

}  // namespace gpuready::probe::imports

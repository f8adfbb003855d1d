// Functions and classes. A function is only a place in a file until it is called, which few are.
#include "os/files.h"
#include "probe/imports/interpreter.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

constexpr int k_deepest_inheritance = 12;

// Up to the first comma that is not in brackets, or among the parameters of a lambda.
formats::PythonTokens first_parameter(formats::PythonTokens tokens) {
  int depth = 0;
  int open_lambdas = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    depth += tokens[i].depth_change();
    if (depth == 0 && open_lambdas == 0 && tokens[i].is(",")) {
      return tokens.first(i);
    }
    open_lambdas += depth == 0 && tokens[i].is("lambda") ? 1 : 0;
    open_lambdas -= depth == 0 && open_lambdas > 0 && tokens[i].is(":") ? 1 : 0;
  }
  return tokens;
}

std::vector<Parameter> read_parameters(formats::PythonTokens header) {
  std::vector<Parameter> parameters;
  formats::PythonTokens rest =
      header.subspan(std::min(header.size(), formats::find_outside_brackets(header, "(") + 1));
  rest = rest.first(formats::find_outside_brackets(rest, ")"));
  Parameter::Role role = Parameter::Role::ordinary;
  while (!rest.empty()) {
    const formats::PythonTokens part = first_parameter(rest);
    rest = rest.subspan(std::min(rest.size(), part.size() + 1));
    if (part.empty()) {
      continue;
    }
    if (part.front().is("/")) {
      for (Parameter& parameter : parameters) {
        parameter.role = Parameter::Role::positional_only;
      }
    } else if (part.front().is_name()) {
      const std::size_t equals = formats::find_outside_brackets(part, "=");
      parameters.push_back({part.front().text, role, part.subspan(std::min(part.size(), equals + 1))});
    } else {
      role = Parameter::Role::keyword_only;
      if (part.size() > 1) {
        parameters.push_back({part[1].text, part.front().is("**") ? Parameter::Role::more_keywords
                                                                  : Parameter::Role::more_positional});
      }
    }
  }
  return parameters;
}

// These bases add nothing that matters here.
bool is_plain_base(const Value& base) {
  return base.is_standard("builtins.object") || base.is_standard("abc.ABC") ||
         base.is_standard("typing.Generic");
}

std::string_view standard_base_of(std::string_view exception) {
  static const std::map<std::string_view, std::string_view> bases{
      {"importlib.metadata.PackageNotFoundError", "builtins.ModuleNotFoundError"},
      {"builtins.ModuleNotFoundError", "builtins.ImportError"},
      {"builtins.KeyError", "builtins.LookupError"},
      {"builtins.IndexError", "builtins.LookupError"},
      {"builtins.NotImplementedError", "builtins.RuntimeError"},
      {"builtins.FileNotFoundError", "builtins.OSError"},
      {"builtins.SystemExit", "builtins.BaseException"},
      {"builtins.Exception", "builtins.BaseException"},
      {"builtins.BaseException", ""}};
  return mapped_or(bases, exception, "builtins.Exception");
}

}  // namespace

bool only_reads_names(formats::PythonTokens tokens, std::size_t at) {
  const auto is = [&](std::size_t index, std::string_view word) {
    return index < tokens.size() && tokens[index].is(word);
  };
  const bool is_looked_up = is(at + 1, "[") && is(at + 3, "]") && !is(at + 4, "=");
  // FunctionType(f.__code__, f.__globals__) copies a function.
  return is_looked_up || is(at + 1, ":") || is(at - 4, "__code__") ||
         (is(at + 1, ".") && (is(at + 2, "get") || is(at + 2, "items") || is(at + 2, "keys")));
}

void Interpreter::run_definition(std::size_t first_decorator, std::size_t header) {
  const Statement& statement = statement_at(header);
  const std::size_t name = statement.starts_with("async") ? 2 : 1;
  const Value defined = statement.starts_with("class") ? define_class(header) : define_function(statement);
  for (std::size_t index = header; index > first_decorator && !m_raised; --index) {
    const Tokens decorator = statement_at(index - 1).tokens;
    m_frame->line = m_frame->code->lines_before + decorator.front().line;
    decorate(defined, decorator.subspan(1));
  }
  if (!m_raised && name < statement.tokens.size()) {
    bind(statement.tokens[name].text, defined);
  }
}

Value Interpreter::define_function(const Statement& header) {
  auto& function = m_heap.make<Function>();
  const Code& code = *m_frame->code;
  function.offset = code.offset + (header.tokens.front().text.data() - code.text.data());
  function.size = header.definition_size;
  function.line = code.lines_before + header.tokens.front().line;
  function.module = m_frame->module;
  function.owner = m_frame->class_body;
  function.enclosing = function.owner != nullptr ? function.owner->enclosing : m_frame->scope;
  function.is_opaque = function.size == 0;
  if (const formats::PythonToken& name = header.tokens[1];
      name.is("__init_subclass__") || name.is("__class_getitem__")) {
    function.binding = Function::Binding::class_type;
  } else if (name.is("__new__")) {
    function.binding = Function::Binding::none;
  }
  evaluate_header(header.tokens);
  return value_of(function);
}

// Looks up the names in an annotation, or in a def statement's defaults and annotations.
void Interpreter::evaluate_header(Tokens header) {
  const bool skips_annotations = m_frame->module->postpones_annotations;
  const bool has_unbound_names = !m_frame->module->unbound_names.empty();
  // Only in a def statement does a name stand for a parameter.
  bool in_expression = !header.front().is("def") && !header.front().is("async");
  bool in_annotation = false;
  int depth = 0;
  for (std::size_t i = 0; i < header.size() && !m_raised; ++i) {
    const formats::PythonToken& token = header[i];
    if (token.kind == formats::PythonToken::Kind::symbol) {
      depth += token.depth_change();
      if (token.is("->") || (depth == 1 && (token.is(":") || token.is("=") || token.is(",")))) {
        in_expression = !token.is(",") || !header.back().is(":");
        in_annotation = !token.is("=") && !token.is(",");
      }
    } else if (token.is("lambda") || token.is("for")) {
      return;
    } else if (token.is_name() && in_expression && !(in_annotation && skips_annotations) &&
               (i == 0 || !header[i - 1].is("."))) {
      const std::string_view next = i + 1 < header.size() ? header[i + 1].text : "";
      if (next == "." || next == "[" || (has_unbound_names && next != "=")) {
        check_annotation(header, i);
      }
    }
  }
}

// For the dotted name at `start`.
void Interpreter::check_annotation(Tokens tokens, std::size_t start) {
  const Tokens name = formats::leading_dotted_name(tokens.subspan(start));
  const std::size_t doubts = m_doubts;
  Value value = evaluate_name(name.front().text);
  if (name.size() == 1) {
    m_doubts = doubts;
  } else {
    reject_none(value, name.front().text, "builtins.AttributeError");
  }
  for (std::size_t part = 2; part < name.size(); part += 2) {
    value =
        value.is(Kind::module) || value.is(Kind::class_type) ? attribute_of(value, name[part].text) : Value();
  }
  if (Class* type = value.as<Class>();
      type != nullptr && start + name.size() < tokens.size() && tokens[start + name.size()].is("[")) {
    check_generic(*type);
  }
  if (m_raised && any(tokens, [](const formats::PythonToken& each) {
        return each.is("if") || each.is("and") || each.is("or");
      })) {
    m_raised.reset();
  }
}

Value Interpreter::define_class(std::size_t header) {
  const Tokens tokens = statement_at(header).tokens;
  auto& type = m_heap.make<Class>();
  type.module = m_frame->module;
  type.enclosing = m_frame->class_body != nullptr ? m_frame->class_body->enclosing : m_frame->scope;
  type.name = m_heap.keep(tokens[std::min<std::size_t>(1, tokens.size() - 1)].text);
  if (tokens.size() > 3) {
    // `Name(bases)` has the form of a call.
    const Expression& call = parse(tokens.subspan(1, tokens.size() - 2));
    const Arguments bases = call.kind == Syntax::call ? evaluate_arguments(call.first().next) : Arguments();
    type.bases = filtered(bases.positional, std::not_fn(is_plain_base));
    type.is_generic = tokens[2].is("[") || any(bases.positional, [](const Value& base) {
                        return base.is_standard("typing.Generic");
                      });
    type.is_enum = any(type.bases, [](const Value& base) {
      return base.is(Kind::class_type)
                 ? base.as<Class>()->is_enum
                 : base.is(Kind::standard) && matches_any({"enum.*Enum", "enum.*Flag"}, base.text());
    });
    for (const Expression* base = call.kind == Syntax::call ? call.first().next : nullptr; base != nullptr;
         base = base->next) {
      if (const Table::Entry* entry = base->kind == Syntax::name ? find_name(base->text) : nullptr) {
        reject_none(entry->value, base->text, "builtins.TypeError");
      }
    }
    type.is_opaque = bases.has_unknown || call.kind == Syntax::unknown ||
                     any(bases.keywords, [](const Table::Entry& keyword) {
                       return !keyword.value.is_standard("abc.ABCMeta");
                     });
  }
  if (!m_raised) {
    Table* outer_scope = std::exchange(m_frame->scope, &type);
    Class* outer_class = std::exchange(m_frame->class_body, &type);
    // If the body is cut short there is no class, so doubts within it do not matter.
    const auto outer_doubts = std::exchange(m_frame->doubts_at_try, std::nullopt);
    run_body(header);
    m_frame->doubts_at_try = outer_doubts;
    m_frame->scope = outer_scope;
    m_frame->class_body = outer_class;
    type.shrink();
    check_model(type);
  }
  return value_of(type);
}

void Interpreter::decorate(const Value& defined, Tokens decorator) {
  const Expression& expression = parse(decorator);
  const bool is_call = expression.kind == Syntax::call;
  const Expression& named = is_call ? expression.first() : expression;
  const Value callee = evaluate(named);
  Function* function = defined.as<Function>();
  Class* type = defined.as<Class>();
  const auto mentions = [&](std::string_view word) {
    return any(decorator, [&](const formats::PythonToken& token) { return token.is(word); });
  };
  if (type != nullptr && callee.is_standard("dataclasses.dataclass") && !mentions("init")) {
    type->is_dataclass = true;
    type->is_unhashable =
        !mentions("frozen") && !mentions("unsafe_hash") && !mentions("eq") && !mentions("**");
    check_defaults(*type);
    return;
  }
  if (type != nullptr && named.text == "global_enum") {
    for (const Table::Entry& member : type->entries()) {
      store(*m_frame->module, member.key, {});
    }
  }
  if (function != nullptr && (named.text == "staticmethod" || named.text == "classmethod")) {
    function->binding =
        named.text == "staticmethod" ? Function::Binding::none : Function::Binding::class_type;
    return;
  }
  // Another package's decorator is run to see whether it accepts this use. What it gives is not needed.
  const Function* own_function = callee.as<Function>();
  const bool is_judged = !is_uncertain() && (own_function != nullptr ? is_foreign(*own_function->module)
                                                                     : !callee.is(Kind::standard));
  const bool is_transparent = has(m_knowledge.transparent_decorators, named.text);
  reject_none(callee, named.text, "builtins.TypeError");
  if (is_call && (is_judged || !is_transparent)) {
    const Arguments arguments = evaluate_arguments(named.next);
    check_custom_operator(callee, arguments, defined);
    if (is_judged && own_function != nullptr && !m_raised) {
      call(callee, arguments, named.text);
    } else {
      check_arguments(callee, arguments, named.text);
    }
  } else if (is_judged && own_function != nullptr && function != nullptr && !is_transparent && !m_raised) {
    call(callee, {{Value(Kind::something)}}, named.text);
  }
  if (m_raised || is_transparent) {
    return;
  }
  // A context manager's body runs only when the decorated function is called.
  if (callee.is(Kind::function) && !definition_of(*callee.as<Function>()).is_generator) {
    assume_effects(*callee.as<Function>(), {});
  }
  if (function != nullptr && !is_call && callee.is(Kind::function)) {
    if (function->decorators == nullptr) {
      function->decorators = &m_heap.make<List>();
    }
    function->decorators->items.push_back(callee);
    return;
  }
  (function != nullptr ? function->is_opaque : type->is_opaque) = true;
}

Definition& Interpreter::definition_of(Function& function) {
  if (function.definition != nullptr) {
    return *function.definition;
  }
  Definition*& known = m_definitions_by_place[{function.module, function.offset}];
  if (known == nullptr) {
    std::string text;
    if (const auto& kept = function.module->kept_text) {
      text = kept->substr(std::min<std::size_t>(function.offset, kept->size()), function.size);
    } else if (const auto file = os::OpenFile::open(function.module->file)) {
      text = file->read(function.offset, function.size).value_or("");
    }
    known = &m_definitions.emplace_back(std::move(text), formats::FunctionBodies::outermost_read);
    known->offset = function.offset;
    known->lines_before = function.line - 1;
    known->repetition = 1;
    const auto& statements = known->source.statements();
    m_heap.count(sizeof(Definition) + known->text.size() * 8);
    if (!statements.empty()) {
      known->parameters = read_parameters(statements.front().tokens);
    }
    known->is_generator = statements.empty() || statements.front().starts_with("async");
    const Tokens tokens = known->source.tokens();
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const formats::PythonToken& token = tokens[i];
      known->is_generator |= token.is("yield");
      known->imports_lazily |= token.is("module_from_spec") && contains(known->text, "find_spec(") &&
                               contains(known->text, "Lazy");
      known->has_raise |= token.is("raise");
      known->uses_frames |= (token.is("f_globals") || token.is("f_locals") || token.is("__globals__")) &&
                            !only_reads_names(tokens, i);
    }
  }
  function.definition = known;
  function.is_opaque |= known->source.statements().empty();
  return *known;
}

// Nothing if the class certainly lacks it.
std::optional<Value> Interpreter::class_member(Class& type, std::string_view name, int depth) {
  if (const Table::Entry* entry = type.find(name)) {
    // A metaclass or an unknown base, such as Enum, may turn plain members into something else.
    const bool is_plain = !type.is_opaque && !type.is_open && type.bases.empty();
    return entry->is_certain && (is_plain || entry->value.is(Kind::function)) ? entry->value : Value();
  }
  return type.is_opaque || type.is_open ? Value() : inherited_member(type, name, depth);
}

std::optional<Value> Interpreter::inherited_member(Class& type, std::string_view name, int depth) {
  std::optional<Value> found;
  for (const Value& base : type.bases) {
    Class* base_type = base.as<Class>();
    if (base_type == nullptr || depth == k_deepest_inheritance ||
        ++m_steps > m_step_limit + k_steps_for_a_module) {
      return Value();
    }
    // If two bases have it, the order of resolution decides, which is not modelled.
    if (const auto member = class_member(*base_type, name, depth + 1)) {
      found = either(found.value_or(*member), *member);
    }
  }
  return found;
}

// What a member of a class is, when it is read from `self`, which is the class or an instance.
Value Interpreter::bound(const Value& member, const Value& self) {
  Function* function = member.as<Function>();
  Instance* instance = self.as<Instance>();
  if (function == nullptr) {
    return member.is(Kind::instance) || (instance != nullptr && instance->is_open) ? Value() : member;
  }
  if (function->is_opaque || function->decorators != nullptr) {
    if (instance != nullptr) {
      instance->may_have_grown = true;
    }
    return {};  // It may be a property.
  }
  const bool binds_class = function->binding == Function::Binding::class_type;
  if (function->binding == Function::Binding::none || (instance == nullptr && !binds_class)) {
    return member;
  }
  auto& method = m_heap.make<Method>();
  method.function = function;
  method.self = binds_class && instance != nullptr ? value_of(*instance->type) : self;
  return value_of(method);
}

// `base` may be a tuple, as in an except clause.
Truth Interpreter::is_subclass(const Value& type, const Value& base, int depth) {
  const auto any_of = [&](const Values& values, const auto& test) {
    Truth found = false;
    for (std::size_t i = 0; i < values.size() && found != true; ++i) {
      const Truth one = ++m_steps > m_step_limit + k_steps_for_a_module ? std::nullopt : test(values[i]);
      found = one == false ? found : one;
    }
    return found;
  };
  if (base.is_standard("builtins.BaseException") || (base.is_known() && type.is_same(base))) {
    return true;
  }
  if (depth == k_deepest_inheritance) {
    return std::nullopt;
  }
  if (const List* list = base.as<List>(); list != nullptr && !list->is_open) {
    return any_of(list->items, [&](const Value& each) { return is_subclass(type, each, depth + 1); });
  }
  if (!base.is(Kind::standard) && !base.is(Kind::class_type)) {
    return std::nullopt;
  }
  if (const Class* own = type.as<Class>()) {
    return any_of(own->bases, [&](const Value& each) { return is_subclass(each, base, depth + 1); });
  }
  if (!type.is(Kind::standard)) {
    return std::nullopt;
  }
  const std::string_view parent = standard_base_of(type.text());
  return parent.empty() ? Truth(false) : is_subclass({Kind::standard, parent}, base, depth + 1);
}

}  // namespace gpuready::probe::imports

#include "formats/python/scope.h"

#include "formats/python/imports.h"
#include "util/ranges.h"

namespace gpuready::formats {
namespace {

Strings decorators_of(const PythonSource& source, std::size_t index) {
  Strings decorators;
  for (; index > 0 && source.statements()[index - 1].starts_with("@"); --index) {
    decorators.push_back(join_tokens(leading_dotted_name(source.statements()[index - 1].tokens.subspan(1))));
  }
  return decorators;
}

Binding read_class(const PythonSource& source, std::size_t index) {
  const auto& statements = source.statements();
  Binding binding{.kind = Binding::Kind::class_type, .decorators = decorators_of(source, index)};
  const PythonTokens header = statements[index].tokens;
  for (std::size_t i = 2; i + 1 < header.size(); ++i) {
    // A keyword such as metaclass= can change the constructor's signature.
    if (header[i].is("=")) {
      return {};
    }
    if ((header[i].is("(") || header[i].is(",")) && header[i + 1].is_name()) {
      binding.bases.push_back(join_tokens(leading_dotted_name(header.subspan(i + 1))));
    }
  }
  for (std::size_t i = index + 1, end = source.block_end(index); i < end;
       i = defined_name(statements[i]).empty() ? i + 1 : source.block_end(i)) {
    const std::string_view name = defined_name(statements[i]);
    if (name == "__new__" || statements[i].starts_with("__init__")) {
      return {};
    }
    if (name == "__init__") {
      const PythonParameters parameters = parse_parameters(statements[i]);
      PythonParameters& merged = binding.parameters ? *binding.parameters : binding.parameters.emplace();
      append(merged.keywords, parameters.keywords);
      merged.takes_any_keyword |= parameters.takes_any_keyword;
      append(binding.decorators, decorators_of(source, i));
    }
  }
  return binding;
}

Binding read_definition(const PythonSource& source, std::size_t index) {
  const PythonStatement& statement = source.statements()[index];
  return statement.starts_with("class") ? read_class(source, index)
                                        : Binding{Binding::Kind::function, "", parse_parameters(statement),
                                                  decorators_of(source, index)};
}

bool add_imports(const PythonStatement& statement, std::string_view package, PythonScope& scope) {
  const std::vector<PythonImport> imports = parse_import(statement, package);
  for (const PythonImport& import : imports) {
    if (import.member == "*") {
      scope.star_imports.push_back(import.module);
    } else {
      scope.names.emplace(import.bound_name(), Binding{Binding::Kind::imported, import.target()});
    }
  }
  return !imports.empty();
}

void add_assignment(const PythonStatement& statement, PythonScope& scope) {
  const PythonTokens tokens = statement.tokens;
  if (tokens.size() > 2 && tokens[0].is_name() && tokens[1].is("=") &&
      leading_dotted_name(tokens.subspan(2)).size() + 2 == tokens.size()) {
    // `x = None` after a failed import binds nothing that could be called.
    if (const std::string value = join_tokens(tokens.subspan(2)); value != "None") {
      scope.names.emplace(tokens[0].text, Binding{Binding::Kind::alias, value});
    }
    return;
  }
  for (const std::string_view name : assigned_names(statement)) {
    scope.names.emplace(name, Binding());
  }
}

}  // namespace

PythonScope read_scope(const PythonSource& source, std::optional<std::size_t> function,
                       std::string_view package, ScopeDetail detail) {
  const auto& statements = source.statements();
  PythonScope scope;
  if (function) {
    for (const std::string& name : parse_parameters(statements[*function]).names) {
      scope.names.emplace(name, Binding());
    }
  }
  const std::size_t end = function ? source.block_end(*function) : statements.size();
  for (std::size_t index = function ? *function + 1 : 0; index < end;) {
    const std::string_view name = defined_name(statements[index]);
    if (!name.empty()) {
      scope.names.emplace(
          name, detail == ScopeDetail::with_signatures ? read_definition(source, index) : Binding());
    } else if (!add_imports(statements[index], package, scope)) {
      add_assignment(statements[index], scope);
    }
    index = name.empty() ? index + 1 : source.block_end(index);
  }
  return scope;
}

}  // namespace gpuready::formats

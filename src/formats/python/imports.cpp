#include "formats/python/imports.h"

#include <algorithm>

namespace gpuready::formats {
namespace {

class ImportReader {
public:
  explicit ImportReader(PythonTokens tokens) : m_rest(tokens) {}

  bool take(std::string_view word) {
    const bool found = !m_rest.empty() && m_rest.front().is(word);
    m_rest = m_rest.subspan(found ? 1 : 0);
    return found;
  }

  std::string dotted_name() {
    std::string name;
    while (!m_rest.empty() && m_rest.front().is_name() && !m_rest.front().is("import")) {
      name += m_rest.front().text;
      m_rest = m_rest.subspan(1);
      if (!take(".")) {
        break;
      }
      name += '.';
    }
    return name;
  }

  std::string module_name(std::string_view package) {
    if (!take(".")) {
      return dotted_name();
    }
    while (take(".")) {
      const std::size_t dot = package.rfind('.');
      package = package.substr(0, dot == std::string_view::npos ? 0 : dot);
    }
    const std::string name = dotted_name();
    return std::string(package) + (name.empty() || package.empty() ? "" : ".") + name;
  }

private:
  PythonTokens m_rest;
};

// Whether every `except` of the `try` at `index` raises again, so that a failure inside is not survived.
bool handlers_raise(const PythonSource& source, std::size_t index) {
  const auto& statements = source.statements();
  const int depth = statements[index].depth;
  for (std::size_t handler = source.block_end(index);
       handler < statements.size() && statements[handler].depth == depth &&
       statements[handler].starts_with("except");
       handler = source.block_end(handler)) {
    const PythonStatement& last = statements[source.block_end(handler) - 1];
    if (last.depth != depth + 1 || !last.starts_with("raise")) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::string PythonImport::bound_name() const {
  return !alias.empty() ? alias : !member.empty() ? member : module.substr(0, module.find('.'));
}

std::string PythonImport::target() const {
  if (member.empty()) {
    return alias.empty() ? bound_name() : module;
  }
  return module.empty() ? member : module + "." + member;
}

std::string package_of(std::string_view module, std::string_view path) {
  const std::size_t dot = module.rfind('.');
  return std::string(
      path.ends_with("/__init__.py") ? module : module.substr(0, dot == std::string_view::npos ? 0 : dot));
}

std::vector<PythonImport> parse_import(const PythonStatement& statement, std::string_view package) {
  ImportReader reader(statement.tokens);
  const bool from = reader.take("from");
  const std::string module = from ? reader.module_name(package) : "";
  std::vector<PythonImport> imports;
  // The module's name is copied for each member.
  constexpr std::size_t k_longest_module_name = 255;
  if (!reader.take("import") || module.size() > k_longest_module_name) {
    return imports;
  }
  reader.take("(");
  do {
    const std::string name = reader.take("*") ? "*" : reader.dotted_name();
    const std::string alias = reader.take("as") ? reader.dotted_name() : "";
    if (!name.empty()) {
      imports.push_back({from ? module : name, from ? name : "", alias});
    }
  } while (reader.take(","));
  return imports;
}

std::vector<bool> unconditional_statements(const PythonSource& source) {
  const auto& statements = source.statements();
  std::vector<bool> unconditional(statements.size());
  for (std::size_t index = 0; index < statements.size();) {
    const PythonStatement& statement = statements[index];
    unconditional[index] = true;
    const bool enters = statement.starts_with("try") && handlers_raise(source, index);
    index = enters ? index + 1 : source.block_end(index);
  }
  return unconditional;
}

std::optional<std::string> assigned_string(const PythonSource& source, std::string_view name) {
  std::optional<std::string> value;
  for (const PythonStatement& statement : source.statements()) {
    const PythonTokens tokens = statement.tokens;
    if (statement.depth == 0 && statement.starts_with(name) && tokens.size() >= 3 &&
        tokens[tokens.size() - 2].is("=")) {
      value = tokens.back().is_string() ? std::optional(std::string(tokens.back().text)) : std::nullopt;
    }
  }
  return value;
}

}  // namespace gpuready::formats

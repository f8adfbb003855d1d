#include "formats/python/imports.h"

#include "util/text.h"

namespace gpuready::formats {
namespace {

class ImportReader {
public:
  explicit ImportReader(PythonTokens tokens) : m_rest(tokens) {}

  bool take(std::string_view word) {
    if (m_rest.empty() || !m_rest.front().is(word)) {
      return false;
    }
    m_rest = m_rest.subspan(1);
    return true;
  }

  std::string dotted_name() {
    const PythonTokens name = leading_dotted_name(m_rest);
    if (name.empty() || name.front().is("import")) {
      return "";
    }
    m_rest = m_rest.subspan(name.size());
    return join_tokens(name);
  }

  std::string module_name(std::string_view package) {
    if (!take(".")) {
      return dotted_name();
    }
    while (take(".")) {
      package = parent_module(package);
    }
    return join_dotted(package, dotted_name());
  }

private:
  PythonTokens m_rest;
};

// Whether every `except` of the `try` at `index` ends with `raise`, so that no failure is swallowed.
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
  if (!alias.empty()) {
    return alias;
  }
  return member.empty() ? std::string(top_module(module)) : member;
}

std::string PythonImport::target() const {
  return member.empty() && alias.empty() ? bound_name() : join_dotted(module, member);
}

std::string_view top_module(std::string_view module) {
  return module.substr(0, module.find('.'));
}

std::string_view parent_module(std::string_view module) {
  return contains(module, ".") ? module.substr(0, module.rfind('.')) : "";
}

std::string join_dotted(std::string_view head, std::string_view tail) {
  if (head.empty() || tail.empty()) {
    return std::string(head.empty() ? tail : head);
  }
  // One allocation, since this is called for nearly every name.
  std::string name(head.size() + 1 + tail.size(), '.');
  std::memcpy(name.data(), head.data(), head.size());
  std::memcpy(name.data() + head.size() + 1, tail.data(), tail.size());
  return name;
}

std::string package_of(std::string_view module, std::string_view path) {
  return std::string(path.ends_with("/__init__.py") ? module : parent_module(module));
}

[[gnu::flatten]] std::vector<PythonImport> parse_import(const PythonStatement& statement,
                                                        std::string_view package) {
  ImportReader reader(statement.tokens);
  const bool from = reader.take("from");
  const std::string module = from ? reader.module_name(package) : "";
  std::vector<PythonImport> imports;
  // This limit bounds memory, because the module's name is copied for each member.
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

// A module often guards an import, and then uses the name without the guard. The import that was caught or
// passed over is then the cause of the failure.
#include "probe/imports/interpreter.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

// Code for Python 2 or an older Python 3 imports its own of these, if it can.
bool is_replaceable_builtin(std::string_view name) {
  // untranslated: Python
  static const std::set<std::string_view> names{
      "abs",   "aiter",   "anext",   "ascii",      "bin",    "breakpoint", "bytearray",  "bytes", "callable",
      "chr",   "compile", "complex", "divmod",     "filter", "float",      "format",     "hash",  "help",
      "hex",   "id",      "input",   "issubclass", "iter",   "max",        "memoryview", "min",   "next",
      "oct",   "open",    "ord",     "pow",        "repr",   "reversed",   "round",      "slice", "sum",
      "super", "type",    "display", "profile",    "_",      "get_ipython"};
  return names.contains(name) || name.ends_with("ExceptionGroup");
}

}  // namespace

// For the imports in the statements from `begin` to `end`, which have not all been run.
void Interpreter::note_unbound_names(std::size_t begin, std::size_t end, const Raised& cause) {
  Module& module = *m_frame->module;
  if (m_frame->scope != &module || is_uncertain() || !cause.failure) {
    return;
  }
  std::shared_ptr<const Raised> shared;
  const std::string package = formats::package_of(module.name, module.file);
  for (std::size_t index = begin; index < end; ++index) {
    const Statement& statement = statement_at(index);
    if (!statement.starts_with("import") && !statement.starts_with("from")) {
      continue;
    }
    for (const formats::PythonImport& import : formats::parse_import(statement, package)) {
      const std::string name = import.bound_name();
      const auto is_set_by_function = [&](std::string_view names) { return contains_word(names, name); };
      if (module.find(name) == nullptr && !is_replaceable_builtin(name) &&
          !any(m_frame->code->source.skipped_globals(), is_set_by_function)) {
        shared = shared != nullptr ? shared : std::make_shared<Raised>(cause);
        module.unbound_names.emplace(name, shared);
      }
    }
  }
}

// Raises `type`, and returns true, if the module lacks the name for a known cause.
bool Interpreter::raise_if_unbound(Module& module, std::string_view name, std::string_view type) {
  const auto unbound = module.unbound_names.find(name);
  if (m_raised || unbound == module.unbound_names.end() || may_define(module, name)) {
    return false;
  }
  m_raised = Raised{{Kind::standard, type}, unbound->second->failure, unbound->second->chain};
  return true;
}

// For a value that is called, derived from or asked for an attribute. A guard often sets the name to None.
void Interpreter::reject_none(const Value& value, std::string_view name, std::string_view type) {
  const Table::Entry* entry = value.is(Kind::none) ? m_frame->module->find(name) : nullptr;
  if (entry != nullptr && entry->value.is(Kind::none) && m_frame->function == nullptr) {
    raise_if_unbound(*m_frame->module, name, type);
  }
}

}  // namespace gpuready::probe::imports

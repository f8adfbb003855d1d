#include "probe/imports/interpreter.h"

#include "formats/packaging/version.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

snapshot::ImportFailure with_chain(const Raised& raised) {
  snapshot::ImportFailure failure = *raised.failure;
  failure.chain.assign(raised.chain.rbegin(), raised.chain.rend());
  return failure;
}

}  // namespace

Interpreter::Interpreter(const snapshot::Environment& environment, const SiteContents& site,
                         const catalog::PythonApiKnowledge& knowledge)
    : m_environment(environment),
      m_site(site),
      m_knowledge(knowledge),
      m_owners(environment, site),
      m_compiled(site),
      m_reader(site),
      m_standard_modules(knowledge.standard_modules.begin(), knowledge.standard_modules.end()) {
  m_standard_modules.insert("__future__");
  const std::string& python = environment.python.version;
  const auto leave_out = [&](const Strings& modules, auto& names) {
    for (const std::string& module : modules) {
      if (const auto [owner, name] = split_once(module, ":"); name.empty()) {
        m_standard_modules.erase(module);
      } else {
        names[std::string(owner)].emplace_back(name);
      }
    }
  };
  for (const auto& [release, modules] : knowledge.removed_standard_modules) {
    if (!python.empty() && !formats::is_older(python, release)) {
      leave_out(modules, m_removed_names);
    }
  }
  for (const auto& [release, modules] : knowledge.added_standard_modules) {
    if (!python.empty() && formats::is_older(python, release)) {
      leave_out(modules, m_future_names);
    }
  }
  m_first_frame.module = &m_prompt;
  m_first_frame.scope = &m_prompt;
}

bool Interpreter::is_exhausted() const {
  constexpr std::size_t k_most_steps = 30'000'000;
  constexpr std::size_t k_most_bytes = 150U << 20;
  return m_steps > k_most_steps || m_heap.bytes() > k_most_bytes;
}

// What uncertain code imports cannot fail for certain, so it is not run at first. It might still supply what
// a failure misses, so it is run before one is believed. Returns whether there was anything to run.
bool Interpreter::run_deferred_imports(const snapshot::ImportFailure& failure) {
  std::set<std::string> names;
  for (auto& [package, deferred] : m_deferred) {
    if (package_name(package) == failure.package || package_name(package) == failure.provider) {
      names.merge(deferred);
      deferred.clear();
    }
  }
  m_defers_imports = false;
  for (const std::string& name : names) {
    m_step_limit = m_steps + k_steps_for_a_module;
    uncertainly([&] { import_module(name); });
  }
  m_defers_imports = true;
  return !names.empty();
}

std::optional<snapshot::ImportFailure> Interpreter::run_import(std::string_view target) {
  auto failure = try_import(target);
  return failure && run_deferred_imports(*failure) ? try_import(target) : failure;
}

ScriptResult Interpreter::run_script(const std::string& path, const std::string& text) {
  ScriptResult result = try_script(path, text);
  bool must_repeat = false;
  for (const snapshot::ImportFailure& failure : result.failures) {
    must_repeat |= run_deferred_imports(failure);
  }
  return must_repeat && !result.changes_search_path ? try_script(path, text) : result;
}

std::optional<snapshot::ImportFailure> Interpreter::try_import(std::string_view target) {
  ++m_attempt;
  m_step_limit = m_steps + k_steps_for_a_module;
  const auto [module_name, name] = split_once(target, ":");
  Value found = import_module(module_name);
  if (Module* module = found.as<Module>(); module != nullptr && !name.empty()) {
    const std::size_t doubts = m_doubts;
    found = module_attribute(*module, name, Access::from_import);
    found = m_doubts == doubts ? Value(Kind::something) : found;
  }
  m_found_target = found.is_known() && !m_raised;
  const std::optional<Raised> raised = std::exchange(m_raised, std::nullopt);
  return raised && raised->failure ? std::optional(with_chain(*raised)) : std::nullopt;
}

ScriptResult Interpreter::try_script(const std::string& path, std::string text) {
  ++m_attempt;
  if (std::exchange(m_script_folder, parent_of(path)) != m_script_folder) {
    m_users_modules.clear();
  }
  auto& script = m_heap.make<Module>();
  script.name = "__main__";
  script.file = path;
  script.package = k_users_code;
  script.is_namespace = true;
  script.state = Module::State::running;
  script.kept_text = text;
  m_heap.count(text.size());
  Code code(std::move(text), formats::FunctionBodies::skipped);
  m_script = &script;
  m_step_limit = m_steps + 2 * k_steps_for_a_module;
  run_module_body(script, code);
  const auto is_users = [](const Module* module) { return module->package == k_users_code; };
  const bool changes_search_path =
      std::erase_if(m_path_changers, is_users) + std::erase_if(m_hook_installers, is_users) > 0;
  if (changes_search_path) {
    m_users_modules.clear();
  }
  return {std::exchange(m_script_failures, {}), changes_search_path};
}

// The user will correct one failure after the other, so all are looked for.
void Interpreter::run_script_statements() {
  constexpr std::size_t k_most_failures = 20;
  const std::size_t end = m_frame->code->source.statements().size();
  for (std::size_t index = 0; index < end && m_script_failures.size() < k_most_failures;) {
    run_statement(index, end);
    if (const std::optional<Raised> raised = std::exchange(m_raised, std::nullopt)) {
      if (!raised->failure) {
        return;
      }
      m_script_failures.push_back(with_chain(*raised));
    }
  }
}

std::optional<Signature> Interpreter::signature_of(std::string_view dotted_name, NewModules new_modules) {
  m_new_modules = new_modules;
  m_step_limit = m_steps + k_steps_for_a_module;
  Value value = import_module(formats::top_module(dotted_name));
  for (const std::string_view name : split(split_once(dotted_name, ".").second, '.')) {
    // The methods of an object that another module made may have been replaced.
    value = value.is(Kind::instance) ? Value() : attribute_of(value, name);
  }
  auto signature = std::exchange(m_raised, std::nullopt) ? std::nullopt : signature_of(value);
  m_new_modules = NewModules::run;
  if (signature) {
    signature->name = dotted_name;
  }
  return signature;
}

bool Interpreter::is_lazy(const std::string& module_name) {
  Module* module = mapped_or(m_modules, module_name);
  return module != nullptr && (module->is_replaced || module->find("__getattr__") != nullptr);
}

std::set<std::string> Interpreter::files_read() const {
  std::set<std::string> files;
  for (const auto& [name, module] : m_modules) {
    if (module != nullptr && module->state != Module::State::not_run && !module->file.empty()) {
      files.insert(module->file);
    }
  }
  return files;
}

std::vector<SiteFile> Interpreter::files_with_other_imports() const {
  std::vector<SiteFile> files;
  for (const auto& [name, module] : m_modules) {
    if (module != nullptr && module->imports_other_packages && module->package != k_no_package) {
      files.push_back({module->file, name, package_name(module->package)});
    }
  }
  std::sort(files.begin(), files.end(), [](const SiteFile& a, const SiteFile& b) { return a.path < b.path; });
  return files;
}

}  // namespace gpuready::probe::imports

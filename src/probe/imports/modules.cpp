// The import system: finding modules, running them once, and what packages do to sys.modules and sys.path.
#include "formats/packaging/version.h"
#include "probe/imports/interpreter.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

std::string_view last_part(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}

// Every Python on Linux has these, so importing them raises no doubt.
bool is_always_present(std::string_view module) {
  static const std::set<std::string_view> names{"__future__", "importlib", "operator", "os",
                                                "platform",   "re",        "sys",      "warnings"};
  return names.contains(formats::top_module(module));
}

// Whether the name is a module in the current folder, or above the script. How the script is started decides
// whether those are on the search path.
bool is_near_script(const std::string& script_folder, const std::string& name, std::string_view content) {
  Strings folders{os::absolute_path(".")};
  for (std::string folder = script_folder; folder.size() > 1 && folders.size() < 12;
       folder = parent_of(folder)) {
    append(folders, {folder, join_path(folder, "src")});
  }
  return any(folders, [&](const std::string& folder) {
    const std::string path = join_path(folder, name);
    return os::exists(path + ".py") || os::exists(path + std::string(content));
  });
}

}  // namespace

bool Interpreter::is_standard_module(std::string_view name) const {
  return m_standard_modules.contains(formats::top_module(name));
}

std::string Interpreter::package_name(PackageId package) const {
  return package == k_no_package || package == k_users_code ? "" : m_environment.packages[package - 1].name;
}

PackageId Interpreter::package_id(const std::string& name) const {
  const snapshot::Package* package = m_environment.package(name);
  return package == nullptr ? k_no_package
                            : static_cast<PackageId>(package - m_environment.packages.data() + 1);
}

// A function that follows importlib's recipe for lazy imports gives a module that runs when it is first used.
std::optional<Value> Interpreter::call_lazy_importer(Function& function, const Arguments& arguments) {
  const Definition& definition = definition_of(function);
  const std::string name(arguments.at(0).is(Kind::text) ? arguments.at(0).text() : "");
  if (!definition.imports_lazily || arguments.positional.size() != 1 || !arguments.keywords.empty() ||
      name.empty() || is_standard_module(name)) {
    return std::nullopt;
  }
  ++m_effects;
  Module* module = find_module(nullptr, std::string(formats::top_module(name)));
  if (module != nullptr && !contains(name, ".")) {
    module->runs_on_use = true;
    return value_of(*module);
  }
  // With further parameters, it may offer a placeholder instead.
  if (module == nullptr && definition.parameters.size() == 1 && definition.has_raise &&
      !may_be_provided(nullptr, std::string(formats::top_module(name)))) {
    raise("builtins.ModuleNotFoundError");
    return Value();
  }
  return std::nullopt;
}

snapshot::ImportFailure Interpreter::failure_here(snapshot::ImportFault fault, PackageId provider) const {
  return {fault, package_name(m_frame->module->package), package_name(provider)};
}

void Interpreter::raise(std::string_view type, std::optional<snapshot::ImportFailure> failure) {
  // Files that belong to no package cannot be named in a finding.
  if (m_frame->module->package == k_no_package) {
    failure.reset();
  }
  m_raised = Raised{{Kind::standard, type}, std::move(failure)};
}

void Interpreter::run_import_statement(const Statement& statement) {
  Module& importer = *m_frame->module;
  const std::string_view package =
      importer.folders.empty() ? formats::parent_module(importer.name) : importer.name;
  const bool is_relative = statement.tokens.size() > 1 && statement.tokens[1].is(".");
  std::optional<Value> source;
  for (const formats::PythonImport& import : formats::parse_import(statement, package)) {
    Value value;
    if (import.member.empty()) {
      value = import_module(import.module);
      if (import.alias.empty() && contains(import.module, ".") && !m_raised) {
        value = import_module(formats::top_module(import.module));
      }
    } else {
      if (!source) {
        // Without its source, a star import would make all of the importer's names unknown.
        m_frame->imports_all = import.member == "*";
        source = is_relative && package.empty() ? doubt() : import_module(import.module);
        m_frame->imports_all = false;
      }
      importer.postpones_annotations |= import.module == "__future__" && import.member == "annotations";
      if (import.member == "*" && !m_raised) {
        import_all(*source);
        return;
      }
      Module* module = source->as<Module>();
      if (module != nullptr) {
        value = module_attribute(*module, import.member, Access::from_import);
      } else if (!source->is(Kind::standard) ||
                 check_standard_name(source->text(), import.member, Access::from_import)) {
        value = attribute_of(*source, import.member);
      }
    }
    if (!m_raised) {
      bind(import.bound_name(), value);
      // Without knowing what is imported, one cannot assume that it succeeds.
      importer.has_unknown_import |= !source.value_or(value).is_known() && m_frame->function == nullptr &&
                                     !m_frame->doubts_at_try && !is_uncertain() && !is_relative;
      continue;
    }
    if (is_uncertain()) {
      bind(import.bound_name(), {});
    }
    return;
  }
}

void Interpreter::import_all(const Value& source) {
  Module& importer = *m_frame->module;
  Module* module = source.as<Module>();
  if (module == nullptr || module == &importer) {
    importer.is_open |= module == nullptr;
    return;
  }
  add_once(importer.star_sources, module);
  const Table::Entry* exported = module->find("__all__");
  const Items listed = exported != nullptr ? items_of(exported->value) : Items();
  for (const Value& name : listed.known) {
    if (const Table::Entry* entry = module->find(name.text())) {
      bind(name.text(), Value(entry->value));
    } else if (name.is(Kind::text)) {
      bind(name.text(), {});
    }
  }
  for (std::size_t i = 0; !listed.is_complete && i < module->entries().size(); ++i) {
    const Table::Entry entry = module->entries()[i];
    if (entry.key.starts_with('_') || entry.value.is(Kind::deleted)) {
      continue;
    }
    if (exported == nullptr && entry.is_certain) {
      bind(entry.key, entry.value);
    } else {
      uncertainly([&] { bind(entry.key, entry.value); });
    }
  }
}

Value Interpreter::import_module(std::string_view name) {
  Value module;
  bool is_renamed = false;
  for (std::size_t end = 0; end != std::string_view::npos && !m_raised;) {
    const bool is_top_level = end == 0;
    end = name.find('.', end + 1);
    std::string part(name.substr(0, end));
    if (is_renamed && module.is(Kind::module)) {
      part = formats::join_dotted(module.as<Module>()->name, last_part(part));
    }
    if (const Value* alias = find_mapped(m_aliases, part)) {
      module = alias->is_known() ? *alias : doubt();
    } else if (Module* reexported = reexported_module(module.as<Module>(), part)) {
      module = value_of(*reexported);
      is_renamed = true;
    } else if (is_top_level || module.is(Kind::module)) {
      module = import_child(module.as<Module>(), part);
    } else if (module.is(Kind::standard)) {
      module = standard_attribute(module.text(), last_part(part));
    }
  }
  return m_raised ? Value() : module;
}

// A module that is no package may offer other packages as its submodules, as requests.packages does.
Module* Interpreter::reexported_module(Module* parent, const std::string& name) {
  if (parent == nullptr || !parent->folders.empty() || !has(m_alias_starts, parent->name + ".")) {
    return nullptr;
  }
  const Table::Entry* entry = parent->find(last_part(name));
  Module* module = entry != nullptr && entry->is_certain ? entry->value.as<Module>() : nullptr;
  return module != nullptr && module->name == last_part(name) ? module : nullptr;
}

Value Interpreter::import_child(Module* parent, const std::string& name) {
  if (parent == nullptr && is_standard_module(name)) {
    m_doubts += is_always_present(name) ? 0 : 1;
    return m_heap.text(name, Kind::standard);
  }
  Module* module = find_module(parent, name);
  if (module == nullptr) {
    return import_absent(parent, name);
  }
  if (name == "importlib_metadata") {  // It has the same interface, and reads the same files.
    return {Kind::standard, "importlib.metadata"};
  }
  m_frame->module->imports_other_packages |= module->package != m_frame->module->package;
  if (m_defers_imports && !m_frame->imports_all && parent != nullptr &&
      module->state == Module::State::not_run && !module->file.empty() && module->package != k_users_code &&
      is_uncertain()) {
    m_deferred[m_frame->module->package].insert(name);
    return doubt();
  }
  if (m_new_modules == NewModules::unknown && module->state != Module::State::done) {
    return doubt();
  }
  // As in Python, a module that has failed is run again, since another import may have prepared for it.
  if (module->state == Module::State::not_run ||
      (module->state == Module::State::failed && module->failed_attempt != m_attempt)) {
    run_module(*module);
    if (parent != nullptr && module->state != Module::State::failed) {
      store(*parent, last_part(name), mapped_or(m_aliases, name, value_of(*module)));
    }
  }
  if (module->state == Module::State::failed) {
    m_raised = *module->raised;
    if (snapshot::ImportFailure& failure = *m_raised->failure;
        failure.fault == snapshot::ImportFault::refused_import && failure.package == failure.provider &&
        m_frame->module->package != k_no_package) {
      failure.package = package_name(m_frame->module->package);
    }
    return {};
  }
  m_doubts += module->state == Module::State::may_fail || module->has_unknown_import ? 1 : 0;
  return mapped_or(m_aliases, name, value_of(*module));
}

ModuleLocation Interpreter::locate_top_level(const std::string& name) {
  ModuleLocation location = m_finder.find(m_environment.python.search_path, name);
  const auto editable = m_site.module_folders.find(name);
  if (location.form == ModuleLocation::Form::absent && editable != m_site.module_folders.end()) {
    location = m_finder.find({parent_of(editable->second.front())}, file_name(editable->second.front()));
  }
  return location;
}

// Null if there is no file for it.
Module* Interpreter::find_module(Module* parent, const std::string& name) {
  using Form = ModuleLocation::Form;
  const bool is_for_user = (parent != nullptr ? parent : m_frame->module)->package == k_users_code;
  auto& modules = is_for_user ? m_users_modules : m_modules;
  if (Module* const* known = find_mapped(modules, name)) {
    return *known;
  }
  ModuleLocation location;
  if (parent != nullptr) {
    location = m_finder.find(parent->folders, last_part(name));
  } else if (!is_for_user) {
    location = locate_top_level(name);
  } else {
    Frame* frame = std::exchange(m_frame, &m_first_frame);
    Module* installed = find_module(nullptr, name);
    m_frame = frame;
    location = m_finder.find({m_script_folder}, name);
    if (location.form == Form::absent || (location.form == Form::namespace_package && installed != nullptr)) {
      if (!is_near_script(m_script_folder, name, installed != nullptr ? "/__init__.py" : "")) {
        return modules[name] = installed;
      }
      location = {Form::compiled};
    }
  }
  if (location.form == Form::absent) {
    return modules[name] = nullptr;
  }
  auto& module = m_heap.make<Module>();
  module.name = name;
  module.file = std::move(location.file);
  module.folders = std::move(location.folders);
  module.library = std::move(location.library);
  module.is_namespace = true;
  // Cython and mypyc leave the source that they compiled beside the library.
  module.is_open = module.is_compiled = location.form == Form::compiled && module.file.empty();
  if (is_for_user) {
    module.package = k_users_code;
  } else {
    module.package =
        m_owners.owner_of(name, module.file.empty() ? module.library : module.file,
                          parent != nullptr && !parent->file.empty() ? parent->package : k_no_package);
  }
  return modules[name] = &module;
}

Value Interpreter::import_absent(Module* parent, const std::string& name) {
  const std::string* moved_to = find_mapped(m_knowledge.moved_modules, name);
  if (moved_to != nullptr && m_environment.package(*moved_to) != nullptr) {
    return m_heap.text(name, Kind::standard);  // by a .pth hook
  }
  const bool is_namespace_package = parent != nullptr && parent->file.empty();
  const bool is_own =
      parent != nullptr && (parent->package == k_users_code || parent->package == k_no_package ||
                            (parent->package == m_frame->module->package && !is_namespace_package));
  // A module's __getattr__ may try the name as a submodule.
  const bool is_asked = parent != nullptr && parent == m_asked_module && last_part(name) == m_asked_name;
  if ((is_own && !is_asked) || name.empty() || may_be_provided(parent, name)) {
    return doubt();
  }
  if (is_own) {
    raise("builtins.ModuleNotFoundError");
    return {};
  }
  const PackageId provider = parent != nullptr && !is_namespace_package ? parent->package : k_no_package;
  snapshot::ImportFailure failure = failure_here(snapshot::ImportFault::missing_module, provider);
  if (parent == nullptr && m_frame->misread_answer != k_no_package) {
    failure = failure_here(snapshot::ImportFault::misread_answer, m_frame->misread_answer);
    failure.was_removed = true;
  }
  failure.module = name;
  raise("builtins.ModuleNotFoundError", std::move(failure));
  return {};
}

void Interpreter::run_module(Module& module) {
  module.state = Module::State::done;
  ++m_effects;
  if (module.file.empty()) {
    check_numpy_release(module);
    if (m_raised) {
      module.state = Module::State::failed;
      module.failed_attempt = m_attempt;
      module.raised = std::make_unique<Raised>(*std::exchange(m_raised, std::nullopt));
    }
    return;
  }
  const bool is_users = module.package == k_users_code;
  const LexedFile file = is_users ? read_users_file(module.file) : m_reader.take(module.name, module.file);
  if (!file || is_exhausted() || m_depth > k_deepest_evaluation) {
    if (!file) {
      m_unread.push_back({module.file, file.error().message, package_name(module.package)});
    }
    module.is_open = true;
    module.state = Module::State::may_fail;
    return;
  }
  Code& code = **file;
  if (is_users) {
    module.kept_text = code.text;
    m_heap.count(code.text.size());
  }
  // Beside a library, an egg has a file that only loads it.
  module.is_open |=
      code.source.problem().has_value() || (!module.library.empty() && contains(code.text, "__bootstrap__"));
  module.unbound_names.clear();

  // A module is run in the same way whoever imports it, and an installed one is taken to raise nothing
  // unknown.
  module.serial = m_heap.next_serial();
  module.state = Module::State::running;
  const std::size_t doubts = m_doubts;
  const std::size_t steps_left = m_step_limit - std::min(m_steps, m_step_limit);
  const PackageId version_test = std::exchange(m_version_test, k_no_package);
  const Module* asked_module = std::exchange(m_asked_module, nullptr);
  const Reads reads = m_reads;
  m_step_limit = m_steps + k_steps_for_a_module;
  m_heap.count(code.bytes());
  run_module_body(module, code);
  module.shrink();
  m_heap.release(code.bytes());
  m_step_limit = m_steps + steps_left;
  m_version_test = version_test;
  m_doubts = doubts;
  m_reads = reads;
  m_asked_module = asked_module;

  module.state = Module::State::done;
  if (m_raised && m_raised->failure) {
    module.state = Module::State::failed;
    module.failed_attempt = m_attempt;
    module.raised = std::make_unique<Raised>(std::move(*m_raised));
  } else if (m_raised) {
    module.state = Module::State::may_fail;
  }
  m_raised.reset();
}

void Interpreter::run_module_body(Module& module, Code& code) {
  module.postpones_annotations = !formats::is_older(m_environment.python.version, "3.14");
  store(module, "__name__", {Kind::text, module.name});
  store(module, "__file__", {Kind::text, module.file});
  store(module, "__package__",
        {Kind::text, module.folders.empty() ? formats::parent_module(module.name) : module.name});
  if (!module.folders.empty()) {
    store(module, "__path__", m_heap.list(mapped(module.folders, [](const std::string& folder) {
      return Value(Kind::text, folder);
    })));
  }
  Frame frame{.module = &module, .scope = &module, .code = &code, .caller = m_frame, .serial = module.serial};
  m_frame = &frame;
  if (&module == m_script) {
    run_script_statements();
  } else {
    run_block(0, code.source.statements().size());
  }
  m_frame = frame.caller;
  if (m_raised) {
    return;
  }
  // Calls that are not followed may set these.
  for (const std::string_view names : code.source.skipped_globals()) {
    for (const std::string_view name : split(names, ',')) {
      uncertainly([&] { store(module, trim(name), {}); });
    }
  }
}

void Interpreter::set_loaded_module(const Value& name, const Value& value) {
  ++m_effects;
  const Module& importer = importing_module();
  if (!name.is(Kind::text)) {
    const bool has_start = name.is(Kind::text_start) && !name.text().empty();
    add_once(m_alias_starts, has_start ? std::string(name.text()) : importer.name + ".");
    m_alias_makers.insert({&importer, m_frame->module});
    return;
  }
  Module* module = loaded_module(name).as<Module>();
  if (module != nullptr && !value.is(Kind::module)) {
    module->is_replaced = true;
    module->replacement = value;
  } else if (module == nullptr || module != value.as<Module>()) {
    // Replacing a module of another package is not followed: all imports share this interpreter.
    const bool is_followed = value.is(Kind::module) && !is_uncertain();
    if (formats::top_module(name.text()) == formats::top_module(importer.name) ||
        (module == nullptr && !is_standard_module(name.text()) &&
         (contains(name.text(), ".") || !m_owners.by_top_module().contains(name.text())))) {
      m_aliases[std::string(name.text())] = is_followed ? value : Value();
    }
  }
}

Value Interpreter::loaded_module(const Value& name) {
  const std::string key(name.is(Kind::text) ? name.text() : "");
  if (key == m_frame->module->name) {
    return value_of(*m_frame->module);
  }
  Module* module = mapped_or(m_modules, key);
  // Another package's module may have been loaded for an earlier, unrelated import.
  const bool is_loaded =
      module != nullptr && module->state != Module::State::not_run &&
      (module->package == importing_module().package || module->package == m_frame->module->package);
  return is_loaded ? value_of(*module) : Value();
}

}  // namespace gpuready::probe::imports

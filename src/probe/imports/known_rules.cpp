// Common failures that the interpreter cannot derive, since they happen inside compiled code or the standard
// library. Each rule follows what that library documents.
#include "formats/packaging/requirement.h"
#include "formats/python/calls.h"
#include "os/variables.h"
#include "probe/imports/interpreter.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {

// Raises, and returns false, if this Python's standard library has lost the name, or does not have it yet.
bool Interpreter::check_standard_name(std::string_view owner, std::string_view name, Access access) {
  const auto lists_it = [&](const auto& names) {
    const auto found = names.find(owner);
    return found != names.end() && has(found->second, name);
  };
  const bool was_removed = lists_it(m_removed_names);
  if (m_raised || (!was_removed && !lists_it(m_future_names)) || m_patched_standard_modules.contains(owner)) {
    return true;
  }
  snapshot::ImportFailure failure = failure_here(snapshot::ImportFault::missing_name, k_no_package);
  failure.module = owner;
  failure.name = name;
  failure.was_removed = was_removed;
  raise(access == Access::from_import ? "builtins.ImportError" : "builtins.AttributeError",
        std::move(failure));
  return false;
}

// For the few names of compiled code that can be denied without running it.
bool Interpreter::lacks_compiled_name(const Module& module, std::string_view name) {
  const std::string full_name = formats::join_dotted(module.name, name);
  // No file lists torch.int1 to torch.int7, which came with torch 2.6.
  if (const snapshot::Package* torch = m_environment.package("torch");
      torch != nullptr && matches_pattern("torch.int?", full_name)) {
    return name != "int8" && formats::Version::parse(torch->version) &&
           formats::is_older(torch->version, "2.5.99");
  }
  bool is_listed_anywhere = false;
  for (const auto& [file, patterns] : m_knowledge.listed_in_stub) {
    if (!matches_any(patterns, full_name)) {
      continue;
    }
    // The module's own source has been followed, and does not define it.
    if (module.file.ends_with("/" + file)) {
      return true;
    }
    const std::string& text = m_compiled.text_of(join_path(parent_of(parent_of(module.file)), file));
    if (contains_word(lower(text), lower(name))) {
      return false;
    }
    is_listed_anywhere |= !text.empty();
  }
  return is_listed_anywhere;
}

// From Python 3.11, the default of a dataclass's field must be hashable. An ordinary dataclass is not.
void Interpreter::check_defaults(Class& type) {
  if (formats::is_older(m_environment.python.version, "3.11") || type.is_opaque ||
      m_patched_standard_modules.contains("dataclasses")) {
    return;
  }
  for (const std::string_view field : type.fields) {
    const Table::Entry* entry = type.find(field);
    const Instance* value = entry != nullptr && entry->is_certain ? entry->value.as<Instance>() : nullptr;
    Class* value_type = value != nullptr ? value->type : nullptr;
    if (value_type != nullptr && value_type->is_unhashable && !value_type->is_opaque &&
        !value_type->is_open && value_type->find("__hash__") == nullptr &&
        !has(type.class_variables, field)) {
      snapshot::ImportFailure failure = failure_here(snapshot::ImportFault::mutable_default, k_no_package);
      failure.module = type.name;
      failure.name = field;
      raise("builtins.ValueError", std::move(failure));
      return;
    }
  }
}

// A module that uses NumPy's C API names the oldest release that it runs with, and tests that as it loads.
// Some packages do without NumPy then, so it counts only for Cython, or if the metadata agrees.
void Interpreter::check_numpy_release(const Module& module) {
  constexpr int k_most_probes = 3;
  const snapshot::Package* numpy = m_environment.package("numpy");
  const snapshot::Package* package = m_environment.package(package_name(module.package));
  if (numpy == nullptr || package == nullptr || package == numpy || module.library.empty() ||
      !formats::Version::parse(numpy->version) || m_numpy_probes[module.package]++ >= k_most_probes) {
    return;
  }
  const bool is_unmet = any(package->requirements, [&](const std::string& line) {
    const auto requirement =
        lower(line).starts_with("numpy") ? formats::Requirement::parse(line) : fail(Error());
    return requirement && requirement->name == "numpy" && !requirement->accepts(numpy->version);
  });
  if (!is_unmet && (formats::major_of(numpy->version) >= 2 ||
                    !contains(m_compiled.constants_of(module.library), "cython_runtime"))) {
    return;
  }
  // pyarrow keeps its calls into NumPy in libarrow_python.
  Strings libraries = filtered(m_compiled.bundled_dependencies(module.library),
                               [](const std::string& path) { return contains(file_name(path), "python"); });
  libraries.push_back(module.library);
  for (const std::string& library : libraries) {
    // untranslated: NumPy's message
    const std::string oldest(
        text_between(m_compiled.constants_of(library), "C-API version 0x%x (NumPy ", ")"));
    if (formats::Version::parse(oldest) && formats::is_older(formats::major_minor(numpy->version), oldest)) {
      snapshot::ImportFailure failure{snapshot::ImportFault::rejected_generated_code, package->name,
                                      numpy->name};
      failure.name = "numpy>=" + oldest;
      m_raised = Raised{{Kind::standard, "builtins.ImportError"}, std::move(failure)};
      m_numpy_probes[module.package] = 0;
      return;
    }
  }
}

// From release 2, pydantic's models have no __root__, and each of their fields needs an annotation.
void Interpreter::check_model(Class& type) {
  if (m_raised || type.bases.empty() || is_uncertain() || type.is_open) {
    return;
  }
  const Table::Entry* plain = first(type.entries(), [&](const Table::Entry& entry) {
    const Kind kind = entry.value.kind();
    return entry.is_certain && !entry.key.starts_with('_') && !entry.key.starts_with("model_") &&
           (kind == Kind::text || kind == Kind::none || entry.value.is_number() || kind == Kind::list) &&
           !has(type.fields, entry.key);
  });
  const bool has_root = has(type.fields, "__root__");
  if (plain == nullptr && !has_root) {
    return;
  }
  Class* model = nullptr;
  for (Class* each : ancestors_of(type)) {
    if (each->name == "BaseModel" && each->module->name == "pydantic.main") {
      model = each;
    } else if (each->is_opaque ||
               !all(each->bases, [](const Value& base) { return base.is(Kind::class_type); }) ||
               (!has_root && has(each->class_variables, plain->key))) {
      return;
    }
  }
  const auto allows_types = [&](const Class* each) {
    return each != model && contains(read_again(each->module->file), "ignored_types");
  };
  if (model != nullptr && is_foreign(*model->module) && model->find("model_dump") != nullptr &&
      (has_root || !any(ancestors_of(type), allows_types))) {
    snapshot::ImportFailure failure =
        failure_here(snapshot::ImportFault::refused_call, model->module->package);
    failure.module = model->name;
    failure.name = formats::join_dotted(type.name, has_root ? "__root__" : plain->key);
    failure.was_removed = true;
    raise("builtins.TypeError", std::move(failure));
  }
}

// torch.library.custom_op infers a schema from the annotations. Its source shows which forms it reads.
void Interpreter::check_custom_operator(const Value& callee, const Arguments& arguments,
                                        const Value& implementation) {
  Function* maker = callee.as<Function>();
  Function* function = implementation.as<Function>();
  if (maker == nullptr || function == nullptr || maker->module->name != "torch._library.custom_ops" ||
      m_raised || is_uncertain() || !is_foreign(*maker->module) || function->is_opaque ||
      function->decorators != nullptr || !definition_of(*maker).text.starts_with("def custom_op(") ||
      !arguments.at(arguments.positional.size(), "schema", Value(Kind::none)).is(Kind::none)) {
    return;
  }
  const std::string& rules = m_compiled.text_of(join_path(parent_of(maker->module->file), "infer_schema.py"));
  const auto& statements = definition_of(*function).source.statements();
  if (rules.empty() || statements.empty()) {
    return;
  }
  const Tokens header = statements.front().tokens;
  const std::string parameters =
      formats::join_tokens(header.first(formats::find_outside_brackets(header, "->")));
  const bool has_strings = function->module->postpones_annotations && contains(parameters, ":") &&
                           formats::is_older(m_environment.python.version, "3.14");
  const bool has_plain_list = contains(parameters, ":list[") || contains(parameters, "[list[");
  if ((has_strings && !contains(rules, "convert_type_string")) ||
      (has_plain_list && !contains(rules, "list["))) {
    snapshot::ImportFailure failure =
        failure_here(snapshot::ImportFault::refused_call, maker->module->package);
    failure.module = "torch.library.custom_op";
    failure.name = formats::defined_name(statements.front());
    raise("builtins.ValueError", std::move(failure));
  }
}

// Nothing if no rule applies.
std::optional<Value> Interpreter::instantiate_known_class(const Class& type) {
  const Module& module = *type.module;
  if (module.package == m_frame->module->package || package_name(module.package).empty()) {
    return std::nullopt;
  }
  const std::string& version = m_environment.packages[module.package - 1].version;
  // https://protobuf.dev/news/2022-05-06/#python-updates: only the pure Python implementation still runs what
  // protoc generated before 3.19.
  if (module.name == "google.protobuf.descriptor" && type.name.ends_with("Descriptor") &&
      type.name != "FileDescriptor" && !formats::is_older(version, "4")) {
    const std::string variable = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION";
    if (!m_changed_variables.contains(variable) && os::variable(variable) != "python" &&
        mapped_or(m_modules, "google._upb._message") != nullptr) {
      reject_generated_code(type, "<3.21");
      return Value();
    }
  }
  // ANTLR 4.10 changed the format of a parser's tables. A parser names the release that generated it.
  if (module.name == "antlr4.atn.ATNDeserializer" && type.name == "ATNDeserializer") {
    const std::string generator(text_between(m_frame->code->text, "self.checkVersion(\"", "\""));
    if (formats::Version::parse(generator) && formats::Version::parse(version) &&
        formats::is_older(generator, "4.10") != formats::is_older(version, "4.10")) {
      reject_generated_code(type, "~=" + generator);
      return Value();
    }
  }
  if (module.name == "cryptography.hazmat.bindings.openssl.binding" && type.name == "Binding") {
    return openssl_binding(type);
  }
  return std::nullopt;
}

void Interpreter::reject_generated_code(const Class& type, std::string_view suitable_releases) {
  snapshot::ImportFailure failure =
      failure_here(snapshot::ImportFault::rejected_generated_code, type.module->package);
  failure.name = failure.provider + std::string(suitable_releases);
  raise("builtins.TypeError", std::move(failure));
}

// pyOpenSSL uses the C names that cryptography exposes through cffi. cffi keeps them in a table of strings.
Value Interpreter::openssl_binding(const Class& type) {
  const Strings folders{parent_of(parent_of(type.module->file))};
  auto& names = m_heap.make<Module>();
  names.name = type.module->name;
  names.file = type.module->file;
  names.package = type.module->package;
  names.state = Module::State::done;
  names.spells_out_names = true;
  if (const auto* entries = m_finder.list(folders.front())) {
    // The names moved from the first of these libraries to the second.
    const os::FolderEntry* library = first(*entries, [](const os::FolderEntry& entry) {
      return entry.name.ends_with(".so") &&
             (entry.name.starts_with("_openssl.") || entry.name.starts_with("_rust."));
    });
    names.library = library != nullptr ? join_path(folders.front(), library->name) : "";
  }
  if (!contains(m_compiled.constants_of(names.library), "SSL_CTX_new")) {
    return doubt();
  }
  auto& binding = m_heap.make<Instance>();
  store(binding, "lib", value_of(names));
  return value_of(binding);
}

}  // namespace gpuready::probe::imports

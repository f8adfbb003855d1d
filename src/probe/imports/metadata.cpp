// How packages ask which others are installed: importlib.metadata, pkg_resources, and the requirements of the
// library `packaging`. Their answers come from the metadata that has been read already.
#include "formats/packaging/requirement.h"
#include "probe/imports/interpreter.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {

Value Interpreter::installed_version(const Value& name) {
  if (!name.is(Kind::text)) {
    return doubt();
  }
  ++m_effects;
  ++m_reads.of_surroundings;
  const snapshot::Package* package = m_environment.package(formats::normalize_name(name.text()));
  if (package != nullptr) {
    const PackageId id = package_id(package->name);
    return package->version.empty() ? doubt() : Value(Kind::text, package->version).from_version_of(id);
  }
  if (m_path_changers.contains(&importing_module())) {
    return doubt();
  }
  snapshot::ImportFailure failure = failure_here(snapshot::ImportFault::missing_module, k_no_package);
  failure.module = name.text();
  // A package that is not installed asks for its own version too.
  const bool is_own = formats::top_module(m_frame->module->name) == name.text();
  raise("importlib.metadata.PackageNotFoundError", is_own ? std::nullopt : std::optional(std::move(failure)));
  return {};
}

Value Interpreter::installed_distribution(const Value& name) {
  const Value version = installed_version(name);
  auto& fields = m_heap.make<Table>();
  fields.is_open = true;
  // untranslated: Python
  for (const std::string_view key : {"Version", "version"}) {
    store(fields, key, version);
  }
  auto& distribution = m_heap.make<Instance>();
  store(distribution, "version", version);
  store(distribution, "metadata", value_of(fields));
  store(distribution, "parsed_version", call_standard("distutils.version.LooseVersion", {{version}}));
  return value_of(distribution);
}

// A function of importlib.metadata.
std::optional<Value> Interpreter::call_metadata(std::string_view name, const Arguments& arguments) {
  const Value subject = arguments.at(0, "distribution_name");
  if (name == "version") {
    return installed_version(subject);
  }
  if (name == "distribution" || name == "Distribution.from_name") {
    return installed_distribution(subject);
  }
  if (name == "metadata") {
    return attribute_of(installed_distribution(subject), "metadata");
  }
  if (name != "packages_distributions") {
    return std::nullopt;
  }
  auto& table = m_heap.make<Table>();
  table.is_open = true;
  const auto& owners = m_owners.by_top_module();
  for (const auto& [module, package] : owners) {
    // Where there are several, their order is that of the folder.
    if (owners.count(module) == 1) {
      store(table, module, m_heap.list({{Kind::text, m_environment.packages[package - 1].name}}));
    }
  }
  m_steps += owners.size();
  return value_of(table);
}

// Nothing unless the callee is one of these functions and classes, which are too slow or too deep to follow.
std::optional<Value> Interpreter::call_packaging(const Module& module, std::string_view name,
                                                 const Arguments& arguments) {
  const Value subject = arguments.at(0);
  if (arguments.positional.size() != 1) {
    return std::nullopt;
  }
  if ((name == "parse" || contains(name, "ersion")) &&
      matches_any(m_knowledge.version_parsers, formats::join_dotted(module.name, name))) {
    return call_standard("distutils.version.LooseVersion", arguments);
  }
  if (name == "get_distribution" && module.name == "pkg_resources") {
    const bool is_installed = m_environment.package(formats::normalize_name(subject.text())) != nullptr;
    return is_installed ? installed_distribution(subject) : doubt();
  }
  if (name == "SpecifierSet" && module.name.ends_with("packaging.specifiers")) {
    return subject.is(Kind::text) && arguments.keywords.empty() ? Value(Kind::specifiers, subject.text())
                                                                : doubt();
  }
  if (name != "Requirement" || !module.name.ends_with("packaging.requirements")) {
    return std::nullopt;
  }
  const auto parsed = formats::Requirement::parse(subject.is(Kind::text) ? subject.text() : "");
  if (!parsed) {
    return doubt();
  }
  const std::string_view text = trim(subject.text());
  const Strings specifiers = mapped(
      parsed->specifiers, [](const formats::Specifier& each) { return each.comparison + each.version; });
  auto& requirement = m_heap.make<Instance>();
  store(requirement, "name", {Kind::text, text.substr(0, text.find_first_of(" [(<>=!~@;"))});
  store(requirement, "specifier", m_heap.text(join(specifiers, ","), Kind::specifiers));
  store(requirement, "extras", parsed->extras.empty() ? m_heap.list({}, List::Type::set) : Value());
  store(requirement, "marker", Value(parsed->marker.empty() ? Kind::none : Kind::unknown));
  return value_of(requirement);
}

}  // namespace gpuready::probe::imports

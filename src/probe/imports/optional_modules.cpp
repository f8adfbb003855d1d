// Metadata names packages, and imports name modules. For a package that is not installed, only the likeness
// of the two names links them.
#include "probe/imports/optional_modules.h"

#include "formats/packaging/requirement.h"
#include "formats/python/imports.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

std::string required_name(const std::string& line) {
  return formats::normalize_name(line.substr(0, line.find_first_of(" [(<>=!~@;")));
}

bool is_for_extra(const std::string& line) {
  return contains(split_once(line, ";").second, "extra");
}

bool has_like_name(const std::string& package, std::string_view module) {
  return contains(package, formats::normalize_name(formats::top_module(module)));
}

}  // namespace

std::optional<std::string> missing_requirement_for(const snapshot::Environment& environment,
                                                   const snapshot::Package& importer,
                                                   std::string_view module) {
  const formats::MarkerValues markers =
      formats::marker_values(environment.python.version, environment.python.platform);
  for (const std::string& line : importer.requirements) {
    const auto requirement = formats::Requirement::parse(line);
    if (requirement && !is_for_extra(line) && has_like_name(requirement->name, module) &&
        environment.package(requirement->name) == nullptr &&
        formats::evaluate_marker(requirement->marker, markers) == true) {
      return requirement->name;
    }
  }
  return std::nullopt;
}

bool is_optional_module(const snapshot::Environment& environment, const snapshot::Package& package,
                        std::string_view target, const snapshot::Package& importer, const std::string& module,
                        const catalog::PythonApiKnowledge& knowledge) {
  const bool was_standard =
      has(knowledge.standard_modules, module) || knowledge.moved_modules.contains(module);
  if (was_standard || missing_requirement_for(environment, importer, module)) {
    return false;
  }
  const auto offers_it = [&](const std::string& line) {
    return is_for_extra(line) && has_like_name(required_name(line), module);
  };
  // A package that came as a dependency may be a plug-in for something that is not installed. Not so one
  // that the user's own project asks for.
  const bool is_dependency = any(environment.packages, [&](const snapshot::Package& other) {
    return other.name != package.name && !other.editable &&
           any(other.requirements, [&](const std::string& line) {
             return !is_for_extra(line) && required_name(line) == package.name;
           });
  });
  return contains(target, ":") || is_dependency || package.is_managed() ||
         any(package.requirements, offers_it);
}

}  // namespace gpuready::probe

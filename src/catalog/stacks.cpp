#include "catalog/stacks.h"

#include "catalog/topics.h"
#include "formats/packaging/requirement.h"
#include "util/ranges.h"

namespace gpuready::catalog {
namespace {

Strings requirements_in(const StackKnowledge& data) {
  Strings texts;
  for (const auto& [name, extension] : data.extension) {
    append(texts, extension.depends);
    append(texts, extension.limits);
    if (extension.build) {
      append(texts, extension.build->limits);
    }
    for (const ExtensionRelease& release : extension.releases) {
      append(texts, release.depends);
      append(texts, release.limits);
      append(texts, release.build_limits);
    }
  }
  for (const auto& [name, rule] : data.package_rule) {
    texts.push_back(rule.when);
    if (!rule.prefers_python.empty()) {
      texts.push_back(rule.prefers_python);
    }
    for (const Strings& list : {rule.brings, rule.adds, rule.limits}) {
      append(texts, list);
    }
  }
  return texts;
}

}  // namespace

ExtensionRelease Extension::release(const std::string& version) const {
  const auto* known =
      first(releases, [&](const ExtensionRelease& other) { return other.version == version; });
  return known != nullptr ? *known : ExtensionRelease{version};
}

Result<StackKnowledge> StackKnowledge::load(const Catalog& catalog) {
  StackKnowledge data = TRY(read_topic<StackKnowledge>(catalog, "stacks"));
  for (const std::string& text : requirements_in(data)) {
    if (const auto requirement = formats::Requirement::parse(text); !requirement) {
      return fail("in the data on extensions and rules: {reason}", requirement.error().message);
    }
  }
  for (const auto& [name, by_source] : data.wheels) {
    for (const auto& entry : by_source) {
      if (!data.wheel_source.contains(entry.first)) {
        return fail("the data has wheels of {package} from {source}, and no such wheel_source", name,
                    entry.first);
      }
    }
  }
  return data;
}

bool DateKnowledge::comes_with_torch(const std::string& name) const {
  return has(pinned_by_torch, name) || matches_any(brought_by_torch, name);
}

}  // namespace gpuready::catalog

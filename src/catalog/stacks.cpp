#include "catalog/stacks.h"

#include "catalog/topics.h"
#include "formats/packaging/requirement.h"
#include "util/ranges.h"

namespace gpuready::catalog {
namespace {

Strings requirements_in(const StackKnowledge& knowledge) {
  Strings texts;
  for (const auto& [name, extension] : knowledge.extension) {
    append(texts, extension.depends);
    append(texts, extension.limits);
    append(texts, extension.build ? extension.build->limits : Strings());
    for (const ExtensionRelease& release : extension.releases) {
      append(texts, release.depends);
      append(texts, release.limits);
      append(texts, release.build_limits);
    }
  }
  for (const auto& [name, rule] : knowledge.package_rule) {
    texts.push_back(rule.when);
    append(texts, rule.prefers_python.empty() ? Strings() : Strings{rule.prefers_python});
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
  return read_topic<StackKnowledge>(catalog, "stacks")
      .and_then([](StackKnowledge knowledge) -> Result<StackKnowledge> {
        for (const std::string& text : requirements_in(knowledge)) {
          if (const auto requirement = formats::Requirement::parse(text); !requirement) {
            return fail("in the data on extensions and rules, {}", requirement.error().message);
          }
        }
        for (const auto& [name, by_source] : knowledge.wheels) {
          for (const auto& entry : by_source) {
            if (!knowledge.wheel_source.contains(entry.first)) {
              return fail("the data has wheels of {} from {}, and no such wheel_source", name, entry.first);
            }
          }
        }
        return knowledge;
      });
}

bool DateKnowledge::comes_with_torch(const std::string& name) const {
  return has(pinned_by_torch, name) || matches_any(brought_by_torch, name);
}

}  // namespace gpuready::catalog

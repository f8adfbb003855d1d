#include "setup/index_survey.h"

#include "util/ranges.h"

namespace gpuready::setup {

Strings requirements_from_indexes(const SetupInputs& inputs, const plan::PlanProblem& problem) {
  const project::Declarations declared = inputs.project.all();
  Strings texts;
  for (const formats::Requirement& line : problem.request.requirements) {
    const auto sources = declared.sources.find(line.name);
    const auto extension = problem.stacks.extension.find(line.name);
    const bool has_own_url = any(declared.overrides, [&](const project::Dependency& other) {
      return other.name == line.name && !other.url.empty();
    });
    if (line.url.empty() && !has_own_url && !plan::is_torch_or_companion(line.name, problem.catalog) &&
        (sources == declared.sources.end() || sources->second.front().index) &&
        (extension == problem.stacks.extension.end() || !extension->second.unlisted)) {
      texts.push_back(line.text);
    }
  }
  return texts;
}

std::vector<project::LockedPackage> without_wheels(const std::vector<project::LockedPackage>& packages,
                                                   const plan::PlanProblem& problem) {
  return filtered(packages, [&](const project::LockedPackage& package) {
    return package.is_from_index && package.wheels.empty() &&
           !problem.stacks.extension.contains(package.name);
  });
}

std::map<std::string, install::Resolved> compare_pythons(const Strings& requirements,
                                                         const plan::PlanProblem& problem,
                                                         install::Draft& draft, plan::IndexFacts& facts) {
  Strings pythons;
  for (const plan::Stack& stack : plan::rank_stacks(problem)) {
    add_once(pythons, stack.python.series);
  }
  std::vector<install::Resolved> answers = draft.best_releases(requirements, pythons);
  std::map<std::string, install::Resolved> by_python;
  for (std::size_t i = 0; i < pythons.size(); ++i) {
    std::set<std::string>& lacking = facts.without_wheels[pythons[i]];
    if (answers[i]) {
      for (const project::LockedPackage& package : without_wheels(*answers[i], problem)) {
        lacking.insert(package.name);
      }
    } else {
      for (const std::string& text : requirements) {
        lacking.insert(formats::Requirement::parse(text).value_or(formats::Requirement()).name);
      }
    }
    by_python.emplace(pythons[i], std::move(answers[i]));
  }
  return by_python;
}

Result<void> leave_out_absent_translations(SetupInputs& inputs, const install::Uv& uv,
                                           const catalog::Catalog& catalog) {
  std::vector<project::Dependency>& dependencies = inputs.project.copied.dependencies;
  std::vector<project::Dependency> translated =
      filtered(dependencies, [](const project::Dependency& line) { return line.is_translated; });
  const auto stacks = translated.empty() ? std::vector<plan::Stack>()
                                         : plan::rank_stacks(plan::PlanProblem(inputs.request, {}, catalog));
  if (stacks.empty()) {
    return {};
  }
  auto draft = install::Draft::create(inputs.project, {}, inputs.request, uv, catalog);
  if (!draft) {
    return fail(draft.error());
  }
  std::set<std::string> absent;
  const auto is_absent_line = [&](const formats::Requirement& line) { return absent.contains(line.text); };
  // The resolver stops at the first that it cannot find.
  do {
    const Strings texts = mapped(translated, [](const project::Dependency& line) { return line.text; });
    const install::Resolved found = draft->best_releases(texts, {stacks.front().python.series}).front();
    for (const project::Dependency& line : found ? std::vector<project::Dependency>() : translated) {
      if (found.error().packages.contains(line.name)) {
        absent.insert(line.text);
      }
    }
  } while (std::erase_if(translated, is_absent_line) > 0 && !translated.empty() && os::interruption() == 0);
  if (!absent.empty()) {
    inputs.project.left_out.push_back(fmt::format("conda's packages that the index does not have: {}",
                                                  join(Strings(absent.begin(), absent.end()), ", ")));
    std::erase_if(dependencies, is_absent_line);
    std::erase_if(inputs.request.requirements, is_absent_line);
  }
  return {};
}

std::string source_of_url(const std::string& url, const SetupInputs& inputs) {
  const project::Declarations declared = inputs.project.all();
  Strings known = mapped(declared.indexes, [](const project::IndexEntry& index) { return index.url; });
  append(known, declared.find_links);
  known.push_back(inputs.indexes.default_url);
  std::string longest;
  for (const std::string& source : known) {
    if (url.starts_with(source) && source.size() > longest.size()) {
      longest = source;
    }
  }
  return longest.empty() ? url : longest;
}

}  // namespace gpuready::setup

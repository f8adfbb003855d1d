#include "cli/suggestions.h"

#include "catalog/stacks.h"
#include "cli/flag_values.h"
#include "os/files.h"
#include "workflow/user_data.h"

namespace gpuready::cli {

Suggester suggest_words(std::string_view list) {
  return [names = names_in_list(list)](const catalog::Catalog& /*catalog*/) {
    return mapped(names, [](const std::string& name) { return Suggestion{name}; });
  };
}

Suggestions suggest_causes(const catalog::Catalog& catalog) {
  return mapped(catalog.cause, [](const auto& entry) {
    return Suggestion{entry.first.text(), entry.second.title};
  });
}

// Names are matched by their letters and digits alone, so a dash can replace a space, and needs no quotes.
Suggestions suggest_gpus(const catalog::Catalog& catalog) {
  return mapped(catalog.gpu, [](const auto& entry) {
    const int capability = entry.second.capability;
    return Suggestion{replace_all(entry.first, " ", "-"),
                      tr("Compute capability {major}.{minor}", capability / 10, capability % 10)};
  });
}

Suggestions suggest_toolkits(const catalog::Catalog& catalog) {
  return suggest_keys(catalog.cuda.release);
}

Suggestions suggest_packages(const catalog::Catalog& catalog) {
  Suggestions packages = suggest_keys(catalog.package);
  if (const auto stacks = catalog::StackKnowledge::load(catalog)) {
    append(packages, suggest_keys(stacks->extension));
    append(packages, suggest_keys(stacks->package_rule));
  }
  return packages;
}

Suggestions suggest_pythons(const catalog::Catalog& catalog) {
  Suggestions versions;
  for (const auto& entry : catalog.torch.release) {
    append(versions,
           mapped(entry.second.python, [](const std::string& series) { return Suggestion{series}; }));
  }
  return versions;
}

Suggestions suggest_sites(const catalog::Catalog& catalog) {
  const auto sites = catalog::Sites::load(catalog);
  return sites ? suggest_titled(sites->site) : Suggestions();
}

Suggestions suggest_resources(const std::string& site, const catalog::Catalog& catalog) {
  auto sites = catalog::Sites::load(catalog);
  Suggestions resources;
  // Reading a terminal or a pipe would block the shell.
  if (sites && (!os::exists(site) || os::file_size(site) > 0 || os::is_folder(site))) {
    for (const std::string& name : workflow::find_sites(site, *sites).value_or(Strings())) {
      append(resources, mapped(sites->site.at(name).resource, [](const auto& entry) {
               const catalog::Resource& offered = entry.second;
               return Suggestion{entry.first,
                                 offered.gpu.empty() ? "" : tr("{count} x {gpu}", offered.gpus, offered.gpu)};
             }));
    }
  }
  return resources;
}

}  // namespace gpuready::cli

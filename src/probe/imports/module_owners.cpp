#include "probe/imports/module_owners.h"

#include "formats/packaging/package_metadata.h"
#include "formats/packaging/requirement.h"
#include "formats/python/imports.h"
#include "os/files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {

ModuleOwners::ModuleOwners(const snapshot::Environment& environment, const SiteContents& site)
    : m_environment(environment), m_site(site) {
  for (std::size_t i = 0; i < std::min<std::size_t>(environment.packages.size(), k_users_code - 1); ++i) {
    for (const std::string& module : environment.packages[i].modules) {
      m_by_top_module.emplace(module, i + 1);
    }
  }
}

// The packages that list the file. Of several, those that list it with its present size.
std::vector<PackageId> ModuleOwners::recorded_owners(std::string_view top_module, const std::string& file) {
  std::vector<PackageId> owners;
  const auto [begin, end] = m_by_top_module.equal_range(top_module);
  for (auto owner = begin; owner != end; ++owner) {
    const auto [record, is_new] = m_records.try_emplace(owner->second);
    if (const std::string* folder =
            is_new ? find_mapped(m_site.metadata_folders, m_environment.packages[owner->second - 1].name)
                   : nullptr) {
      const std::string text = os::read_text(join_path(*folder, "RECORD")).value_or("");
      for (const std::string_view line : lines(text)) {
        if (contains(line, ".py,") || contains(line, ".so,")) {
          const formats::RecordedFile recorded = formats::parse_record_line(line);
          record->second.emplace(join_path(parent_of(*folder), recorded.path), recorded.size);
        }
      }
    }
    if (record->second.contains(file)) {
      owners.push_back(owner->second);
    }
  }
  if (owners.size() > 1) {
    const auto size = static_cast<std::int64_t>(os::file_size(file).value_or(0));
    std::erase_if(owners, [&](PackageId owner) { return m_records[owner][file] != size; });
  }
  return owners;
}

PackageId ModuleOwners::owner_of(const std::string& module, const std::string& file, PackageId parent) {
  const auto [top, rest] = split_once(module, ".");
  const auto [begin, end] = m_by_top_module.equal_range(top);
  std::vector<PackageId> owners;
  if (begin != end && std::next(begin) != end && !file.empty()) {
    owners = recorded_owners(top, file);
  }
  if (parent != k_no_package && (owners.empty() || has(owners, parent))) {
    return parent;
  }
  if (owners.empty()) {
    std::transform(begin, end, std::back_inserter(owners), [](const auto& owner) { return owner.second; });
  }
  const std::string wanted = formats::normalize_name(rest.empty() ? top : formats::top_module(rest));
  const PackageId* named = first(
      owners, [&](PackageId owner) { return m_environment.packages[owner - 1].name.ends_with(wanted); });
  if (named != nullptr) {
    return *named;
  }
  return owners.empty() ? k_no_package : owners.front();
}

}  // namespace gpuready::probe::imports

#include "catalog/catalog.h"

#include <stdexcept>

#include "catalog/topics.h"
#include "formats/json.h"
#include "formats/toml_document.h"
#include "util/ranges.h"

namespace gpuready::catalog {
namespace {

Result<formats::Json> parse_data_file(const DataFile& file) {
  formats::Json json = TRY(formats::parse_toml(file.text));
  const DataHeader header = TRY(formats::decode<DataHeader>(json));
  if (header.schema > k_data_schema) {
    return fail("its schema is {schema}, and this gpuready reads up to {newest}", header.schema,
                k_data_schema);
  }
  return json;
}

}  // namespace

Result<void> read_data_files(const std::vector<DataFile>& files, const Strings& folders,
                             const std::function<Result<void>(const formats::Json&)>& read) {
  for (const DataFile& file : files) {
    const std::string_view folder = contains(file.name, "/") ? split_once(file.name, "/").first : "";
    if (!file.users_own && !(file.name.ends_with(".toml") && has(folders, folder))) {
      continue;
    }
    if (const auto done = parse_data_file(file).and_then(read); !done) {
      return fail("{file}: {reason}", file.name, done.error().message);
    }
  }
  return {};
}

Result<Catalog> Catalog::load(std::vector<DataFile> files) {
  Catalog catalog{std::move(files)};
  TRY(read_data_files(catalog.files, {"", "causes"}, [&](const formats::Json& json) {
    catalog.updated = std::max(catalog.updated, json.value("updated", ""));
    return formats::decode_into(json, catalog);
  }));
  for (const DataFile& file : catalog.files) {
    catalog.fingerprint = catalog.fingerprint * 31 + std::hash<std::string>()(file.text);
  }
  for (auto& [name, model] : catalog.gpu) {
    model.name = name;
  }
  return catalog;
}

std::optional<GpuModel> Catalog::gpu_named(std::string_view name) const {
  return match_gpu_name(gpu, gpu_name_qualifiers, name);
}

std::optional<GpuModel> Catalog::gpu_with_pci_id(std::string_view device) const {
  const auto* found = first(gpu, [&](const auto& entry) { return has(entry.second.pci, device); });
  return found == nullptr ? std::nullopt : std::optional(found->second);
}

PackageKnowledge Catalog::about(const std::string& package_name) const {
  return mapped_or(package, package_name);
}

const std::string& Catalog::text_of(std::string_view name) const {
  const DataFile* file = find_by_name(files, name);
  if (file == nullptr) {
    // untranslated: a programming error
    throw std::out_of_range(fmt::format("data/{} is not built in", name));
  }
  return file->text;
}

void Catalog::explain(report::Report& report) const {
  for (report::Finding& finding : report.findings) {
    const Cause& known = cause.at(finding.id);
    finding.explanation = known.explanation;
    if (finding.has_all_fixes) {
      continue;
    }
    for (report::Fix& fix : known.fixes_for(finding.values, finding.remedies)) {
      // The finding's own fixes, which a test has verified, come first and are not repeated.
      if (!any(finding.fix, [&](const report::Fix& own) {
            return fix.command ? own.command == fix.command : own.text == fix.text;
          })) {
        finding.fix.push_back(std::move(fix));
      }
    }
  }
}

}  // namespace gpuready::catalog

// The releases that the indexes offer, with their dates and sizes. uv chooses among them, but tells neither.
#pragma once

#include <map>

#include "formats/packaging/index_page.h"
#include "repair/inputs.h"
#include "snapshot/target.h"

namespace gpuready::repair {

struct Release {
  std::string version;
  std::optional<int> day;
  // Files that suit this Python and the target.
  std::optional<formats::IndexLink> wheel;
  std::optional<formats::IndexLink> source;
  bool has_other_wheels = false;

  // Source that others get as a wheel is too old or too new for this Python, or is hard to build.
  bool is_installable() const {
    return wheel ? !wheel->is_yanked : source && !source->is_yanked && !has_other_wheels;
  }
};

class ReleaseIndex {
public:
  ReleaseIndex(const RepairInputs& inputs, const snapshot::Environment& environment,
               const snapshot::Target& target);

  // Oldest first. `index` is a URL, or empty for the usual indexes.
  const std::vector<Release>& releases(const std::string& name, const std::string& index = "");
  void read_ahead(const Strings& names);
  // Null if there is none.
  const Release* find(const std::string& name, const std::string& version, const std::string& index = "");
  // For a version that the index lacks, the day of the one before it.
  std::optional<int> day_of(const std::string& name, const std::string& version);
  // The PKG-INFO of a source archive. Empty if it cannot be read.
  std::string metadata_in(const formats::IndexLink& source) const;
  std::optional<std::int64_t> size_of(const formats::IndexLink& file);

  // From each index that did not answer to the reason.
  const std::map<std::string, std::string>& unreachable() const { return m_unreachable; }

private:
  struct Listing {
    std::vector<formats::IndexLink> files;
    std::map<std::string, std::string> unreachable;
  };
  Listing list_files(const std::string& name, const std::string& index) const;
  Result<std::vector<formats::IndexLink>> read_page(const std::string& place) const;
  void store(const std::string& name, const std::string& index, Listing listing);

  const RepairInputs& m_inputs;
  std::string m_glibc;
  Strings m_other_places;  // further indexes, and folders or pages of files
  std::map<std::pair<std::string, std::string>, std::vector<Release>> m_releases;
  std::map<std::string, std::optional<std::int64_t>> m_sizes;
  std::map<std::string, std::string> m_unreachable;
};

}  // namespace gpuready::repair

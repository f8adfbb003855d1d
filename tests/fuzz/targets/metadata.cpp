#include "../targets.h"
#include "formats/json.h"
#include "formats/packaging/index_page.h"
#include "formats/packaging/package_metadata.h"
#include "formats/packaging/requirement.h"
#include "formats/packaging/requirements_file.h"
#include "formats/packaging/version_ranges.h"
#include "formats/packaging/wheel_archive.h"
#include "formats/packaging/wheel_name.h"
#include "formats/yaml_document.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready {
namespace {

void try_marker(std::string_view marker) {
  static const formats::MarkerValues all_values = formats::marker_values("3.12.1", "x86_64");
  static const formats::MarkerValues some_values = formats::platform_markers("x86_64");
  const auto truth = formats::evaluate_marker(marker, all_values);
  const auto guess = formats::evaluate_marker(marker, some_values);
  insist(!guess || guess == truth, "more knowledge does not change a marker's answer");
}

void try_requirement(std::string_view text) {
  const auto requirement = formats::Requirement::parse(text);
  if (!requirement) {
    return;
  }
  insist(formats::normalize_name(requirement->name) == requirement->name, "a name is normalised");
  try_marker(requirement->marker);
  // setup writes this form into pyproject.toml.
  const auto again = formats::Requirement::parse(requirement->unconditional());
  insist(again && again->unconditional() == requirement->unconditional() && again->marker.empty() &&
             again->accepts("2.8.0") == requirement->accepts("2.8.0"),
         "a requirement reads back as it was written");
}

void try_wheel_name(std::string_view text) {
  insist(formats::percent_decoded(replace_all(text, "%", "%25")) == text,
         "percent-decoding undoes the encoding");
  if (const auto wheel = formats::WheelName::parse(text)) {
    wheel->runs_on_python("3.12");
    insist(!wheel->runs_on_platform("x86_64", "2.28") || wheel->runs_on_platform("x86_64", "2.39"),
           "a newer glibc runs what an older one does");
  }
}

void try_requirements_file(std::string_view text) {
  const auto parsed = formats::parse_requirements_file(text);
  const std::size_t line_count = lines(text).size();
  int previous = 0;
  for (const formats::RequirementsLine& line : parsed.value_or(std::vector<formats::RequirementsLine>())) {
    insist(line.number > previous && std::cmp_less_equal(line.number, line_count), "lines are numbered");
    insist((!line.requirement.empty() || !line.options.empty()) && !contains(line.requirement, "\n"),
           "a logical line is one line");
    previous = line.number;
    try_requirement(line.requirement);
  }
}

}  // namespace

void fuzz_metadata(std::string_view bytes) {
  const std::string text = decode_text(std::string(bytes));
  std::ignore = formats::parse_yaml(text);
  for (const auto& range : {formats::from_poetry_range(text), formats::from_conda_range(text)}) {
    insist(!range || formats::Requirement::parse("a" + *range), "a converted range is valid");
  }
  if (const auto metadata = formats::parse_package_metadata(text)) {
    insist(!metadata->name.empty() && !metadata->version.empty(), "a package has a name and a version");
    std::for_each(metadata->requirements.begin(), metadata->requirements.end(), try_requirement);
  }
  for (const std::string& requirement : formats::parse_egg_requirements(text).value_or(Strings())) {
    try_requirement(requirement);
  }
  insist(formats::parse_record_line(text).path.size() <= text.size(), "a path comes from its line");
  insist(
      all(formats::parse_settings(text), [](const auto& entry) { return entry.first == lower(entry.first); }),
      "keys are in lower case");
  try_marker(text);
  try_wheel_name(text);
  try_requirements_file(text);
  for (const formats::IndexLink& link : formats::parse_index_page(text, "https://example.org/simple/a/")) {
    insist(contains(link.url, "://") && !contains(link.file, "/"),
           "a link is absolute, and its file is no path");
  }
  const auto member = formats::extract_zip_member(bytes, "/scripts/uv");
  insist(!member || member->size() <= 1032 * bytes.size(), "deflate packs no tighter than 1032 to 1");
}

}  // namespace gpuready

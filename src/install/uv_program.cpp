#include "install/uv_program.h"

#include <sodium.h>

#include <array>

#include "formats/packaging/index_page.h"
#include "formats/packaging/wheel_archive.h"
#include "formats/packaging/wheel_name.h"
#include "os/file_writing.h"
#include "os/ownership.h"
#include "os/terminal.h"
#include "os/this_process.h"
#include "os/user.h"
#include "util/paths.h"

namespace gpuready::install {
namespace {

// The first version that has all the settings that setup writes, and rebuilds a package when they change.
constexpr std::string_view k_oldest_uv = "0.8.12";

// Nothing for a uv that does not run or is too old.
std::optional<std::string> usable_version(const std::string& path) {
  if (!os::is_executable(path)) {
    return std::nullopt;
  }
  const auto answer = os::run_command({{path, "--version"}, {}, os::Seconds(20)});
  const auto parts = answer && answer->succeeded() ? words(answer->output) : std::vector<std::string_view>();
  if (parts.size() < 2 || !formats::Version::parse(parts[1]) || formats::is_older(parts[1], k_oldest_uv)) {
    return std::nullopt;
  }
  return std::string(parts[1]);
}

std::string sha256_hex(const std::string& content) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> digest{};
  crypto_hash_sha256(digest.data(), reinterpret_cast<const unsigned char*>(content.data()), content.size());
  std::array<char, 2 * digest.size() + 1> hex{};
  return sodium_bin2hex(hex.data(), hex.size(), digest.data(), digest.size());
}

Result<std::string> download_content(const std::string& url, const IndexSettings& indexes) {
  os::HttpResponse answer = TRY(os::download(indexes.request_for(url)));
  if (answer.status != 200) {
    return fail("{url} could not be fetched: HTTP status {status}", without_credentials(url), answer.status);
  }
  return std::move(answer.content);
}

std::optional<formats::IndexLink> newest_uv_wheel(const std::vector<formats::IndexLink>& links,
                                                  const std::string& platform,
                                                  const formats::Specifier& wanted) {
  std::optional<formats::IndexLink> newest;
  formats::Version newest_version;
  for (const formats::IndexLink& link : links) {
    const formats::WheelName wheel = formats::WheelName::parse(link.file).value_or(formats::WheelName());
    const auto version = formats::Version::parse(wheel.version);
    // The musl builds are static, so they run with any glibc.
    const bool runs = wheel.runs_on_platform(platform, os::host_glibc()) ||
                      matches_pattern("*musllinux*_" + platform + "*", wheel.platform_tag);
    if (runs && version && wanted.accepts(wheel.version) && !version->pre && !version->dev &&
        (!newest || *version > newest_version)) {
      newest = link;
      newest_version = *version;
    }
  }
  return newest;
}

Result<void> install_uv(const std::string& path, const std::string& platform,
                        const formats::Specifier& wanted, const IndexSettings& indexes) {
  const std::string page_url = join_path(indexes.default_url, "uv/");
  const auto page = TRY(download_content(page_url, indexes));
  const auto link = newest_uv_wheel(formats::parse_index_page(page, page_url), platform, wanted);
  if (!link) {
    return fail("{url} offers no uv{specifier} for {platform}", without_credentials(page_url),
                wanted.comparison + wanted.version, platform);
  }
  os::print_to_stderr(tr("Fetching {source} into {folder}", link->file, parent_of(path)));
  const std::string wheel = TRY(download_content(link->url, indexes));
  if (!link->sha256.empty() && sha256_hex(wheel) != lower(link->sha256)) {
    return fail("{file} does not have the SHA-256 that the index lists", link->file);
  }
  const std::string program = TRY(formats::extract_zip_member(wheel, "/scripts/uv"));
  TRY(os::make_folders(parent_of(path)));
  return os::write_file(path, program, os::FileMode::program);
}

}  // namespace

Result<std::string> obtain_uv(const IndexSettings& indexes) {
  const std::string cached = fmt::format("{}/uv-{}/uv", os::cache_folder(), os::host_platform());
  for (const std::string& path :
       {os::find_tool("uv").value_or(""), join_path(parent_of(os::own_path()), "uv"), cached}) {
    if (usable_version(path)) {
      return path;
    }
  }
  TRY(install_uv(cached, os::host_platform(), {">=", std::string(k_oldest_uv)}, indexes));
  return cached;
}

Result<void> require_uv_at(const std::string& path) {
  if (!usable_version(path)) {
    return fail("{path} is missing, or does not run on this machine", path);
  }
  return {};
}

Result<void> copy_uv_for(const std::string& uv, const std::string& platform, const std::string& path,
                         const IndexSettings& indexes) {
  // The uv in PATH may be a version manager's launcher script, which would not work on another machine.
  const auto file = os::OpenFile::open(uv);
  if (platform == os::host_platform() && file && file->read(0, 2) != "#!") {
    return os::copy_file(uv, path);
  }
  return install_uv(path, platform, {"==", usable_version(uv).value_or("")}, indexes);
}

}  // namespace gpuready::install

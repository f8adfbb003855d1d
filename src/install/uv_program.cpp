#include "install/uv_program.h"

#include "formats/packaging/index_page.h"
#include "formats/packaging/wheel_archive.h"
#include "os/file_writing.h"
#include "os/host.h"
#include "os/ownership.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

// The first that has all the project settings that are written, and builds again when they change.
constexpr std::string_view k_oldest_uv = "0.8.12";

// Nothing for a uv that does not run or is too old.
std::optional<std::string> usable_version(const std::string& path) {
  const auto answer =
      os::is_executable(path) ? os::run_command({{path, "--version"}, {}, os::Seconds(20)}) : fail("absent");
  const auto parts = answer && answer->succeeded() ? words(answer->output) : std::vector<std::string_view>();
  return parts.size() >= 2 && formats::Version::parse(parts[1]) && !formats::is_older(parts[1], k_oldest_uv)
             ? std::optional<std::string>(parts[1])
             : std::nullopt;
}

Result<std::string> fetch_whole(const std::string& url, const IndexSettings& indexes) {
  return os::download(indexes.request_for(url)).and_then([&](os::Downloaded answer) -> Result<std::string> {
    if (answer.status != 200) {
      return fail("{} could not be fetched: HTTP status {}", without_credentials(url), answer.status);
    }
    return std::move(answer.content);
  });
}

std::optional<formats::IndexLink> newest_uv_wheel(const std::vector<formats::IndexLink>& links,
                                                  const std::string& platform,
                                                  const formats::Specifier& wanted) {
  std::optional<formats::IndexLink> newest;
  formats::Version newest_version = *formats::Version::parse(k_oldest_uv);
  for (const formats::IndexLink& link : links) {
    const auto version = formats::Version::parse(split_once(split_once(link.file, "-").second, "-").first);
    const std::string_view glibc = split_once(split_once(link.file, "manylinux_2_").second, "_").first;
    const bool runs = contains(link.file, "_" + platform + ".") && link.file.ends_with(".whl") &&
                      (contains(link.file, "musllinux") ||
                       (!glibc.empty() && !formats::is_older(os::host_glibc(), fmt::format("2.{}", glibc))));
    if (runs && version && wanted.accepts(split_once(split_once(link.file, "-").second, "-").first) &&
        !version->pre && !version->dev && (newest ? *version > newest_version : *version >= newest_version)) {
      newest = link;
      newest_version = *version;
    }
  }
  return newest;
}

Result<void> install_uv(const std::string& path, const std::string& platform,
                        const formats::Specifier& wanted, const IndexSettings& indexes) {
  const auto folder = os::TemporaryFolder::create();
  if (!folder) {
    return fail(folder.error());
  }
  const std::string page_url = join_path(indexes.default_url, "uv/");
  const auto page = fetch_whole(page_url, indexes);
  if (!page) {
    return fail(page.error());
  }
  const auto link = newest_uv_wheel(formats::parse_index_page(*page, page_url), platform, wanted);
  if (!link) {
    return fail("{} offers no uv{}{} for {}", without_credentials(page_url), wanted.comparison,
                wanted.version, platform);
  }
  os::print_progress(fmt::format("Fetching {} into {}", link->file, parent_of(path)));
  const auto wheel = fetch_whole(link->url, indexes);
  if (wheel && !link->sha256.empty()) {
    const auto digest =
        os::write_file(folder->path() + "/wheel", *wheel, os::FileMode::private_cache).and_then([&] {
          return os::run_command({{"sha256sum", folder->path() + "/wheel"}});
        });
    if (!digest || !digest->output.starts_with(link->sha256)) {
      return fail("{} does not have the SHA-256 that the index lists", link->file);
    }
  }
  return wheel
      .and_then([](const std::string& zip) { return formats::extract_zip_member(zip, "/scripts/uv"); })
      .and_then([&](const std::string& program) {
        return os::make_folders(parent_of(path)).and_then([&] {
          return os::write_file(path, program, os::FileMode::program);
        });
      });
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
  return install_uv(cached, os::host_platform(), {">=", std::string(k_oldest_uv)}, indexes).map([&] {
    return std::string(cached);
  });
}

Result<void> require_uv_at(const std::string& path) {
  if (!usable_version(path)) {
    return fail("{} is missing, or does not run on this machine", path);
  }
  return {};
}

Result<void> copy_uv_for(const std::string& uv, const std::string& platform, const std::string& path,
                         const IndexSettings& indexes) {
  // What is on PATH may be a version manager's launcher, which is of no use elsewhere.
  const auto file = os::OpenFile::open(uv);
  if (platform == os::host_platform() && file && file->read(0, 2) != "#!") {
    return os::copy_file(uv, path);
  }
  return install_uv(path, platform, {"==", usable_version(uv).value_or("")}, indexes);
}

}  // namespace gpuready::install

#include <unistd.h>

#include "formats/json.h"
#include "os/dependency_recorder.h"
#include "os/file_writing.h"
#include "os/this_process.h"
#include "os/user.h"
#include "probe/environment_probes.h"
#include "util/paths.h"

namespace gpuready::probe {
namespace {

// Each key maps to one of this many files, so the cache never needs cleaning.
constexpr std::size_t k_slots = 32;

// An entry is the key's hash, the hash of the rest, the result on one line, and the observations.
std::optional<snapshot::Environment> read_entry(std::string_view entry, std::size_t key) {
  const auto [header, body] = split_once(entry, "\n");
  const auto [result, observations] = split_once(body, "\n");
  if (header != fmt::format("{:x} {:x}", key, std::hash<std::string_view>()(body)) ||
      !os::DependencyRecorder::are_unchanged(observations)) {
    return std::nullopt;
  }
  auto environment = formats::parse_json(result).and_then(formats::decode<snapshot::Environment>);
  return environment ? std::optional(std::move(*environment)) : std::nullopt;
}

std::optional<std::string> lossless_json(const snapshot::Environment& environment) {
  try {
    return formats::encode(environment).dump();
  } catch (const formats::Json::type_error&) {
    return std::nullopt;  // A file name that is not UTF-8 would not come back the same.
  }
}

}  // namespace

snapshot::Environment cached_environment(const std::string& key,
                                         const std::function<snapshot::Environment()>& probe) {
  const std::size_t hash = std::hash<std::string>()(fmt::format("{} {} {}", key, os::own_path(), getuid()));
  const std::string path = fmt::format("{}/environments/{}", os::cache_folder(), hash % k_slots);
  if (auto cached = read_entry(os::read_bytes(path).value_or(""), hash)) {
    return std::move(*cached);
  }
  std::optional<os::DependencyRecorder> observations(std::in_place);
  os::exists(os::own_path());  // A dependency on this program, since another build may give another result.
  snapshot::Environment environment = probe();
  const auto observed = observations->serialize();
  observations.reset();
  if (const auto result = observed ? lossless_json(environment) : std::nullopt) {
    const std::string body = *result + "\n" + *observed;
    std::ignore = os::make_folders(parent_of(path)).and_then([&] {
      return os::write_file(path,
                            fmt::format("{:x} {:x}\n{}", hash, std::hash<std::string_view>()(body), body),
                            os::FileMode::private_cache);
    });
  }
  return environment;
}

}  // namespace gpuready::probe

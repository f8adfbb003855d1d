#include "os/key_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <thread>

#include "os/files.h"
#include "os/process.h"
#include "util/ranges.h"

namespace gpuready::os {
namespace {

constexpr std::size_t k_key_bytes = 32;

Result<void> require_private_file(const Descriptor& file) {
  struct stat facts {};
  if (fstat(file.number(), &facts) != 0 || !S_ISREG(facts.st_mode)) {
    return fail("it is not a plain file");
  }
  if (facts.st_uid != geteuid()) {
    return fail("it belongs to another user (uid {})", facts.st_uid);
  }
  if ((facts.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return fail("other users have access to it (mode {:o})", facts.st_mode & 0777);
  }
  return {};
}

// A link appears whole or not at all, and never replaces a file. NFS keeps both promises.
Result<void> create_key_file(const std::string& path) {
  std::string draft = path + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) {
    return fail(Error{system_error_text()});
  }
  auto made = require_private_file(file).and_then(random_key).and_then([&](const std::string& key) {
    const bool is_linked = write_all(file.number(), key + "\n") && fsync(file.number()) == 0 &&
                           (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
    return is_linked ? Result<void>() : fail(Error{system_error_text()});
  });
  unlink(draft.c_str());
  return made;
}

Result<std::string> read_key_file(const Descriptor& file) {
  return require_private_file(file).and_then([&]() -> Result<std::string> {
    std::array<char, 4 * k_key_bytes> buffer{};
    const ssize_t count = read(file.number(), buffer.data(), buffer.size());
    if (count < 0) {
      return fail(Error{system_error_text()});
    }
    const std::string key(trim(std::string_view(buffer.data(), count)));
    if (key.size() != 2 * k_key_bytes || key.find_first_not_of("0123456789abcdef") != std::string::npos) {
      return fail("it holds no key");
    }
    return key;
  });
}

}  // namespace

Result<std::string> random_key() {
  const Descriptor source(open("/dev/urandom", O_RDONLY | O_CLOEXEC));
  std::array<unsigned char, k_key_bytes> bytes{};
  if (!source || read(source.number(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    return fail("cannot read /dev/urandom: {}", system_error_text());
  }
  std::string key;
  for (const unsigned char byte : bytes) {
    key += fmt::format("{:02x}", byte);
  }
  return key;
}

Result<std::string> read_or_create_key(const std::string& path) {
  // An NFS client may remember for a moment that the file was absent.
  constexpr int k_attempts = 20;
  for (int attempt = 0; attempt < k_attempts; ++attempt) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (!file && errno != ENOENT) {
      return fail("cannot read {}: {}; remove it to get a new one", path,
                  errno == ELOOP ? "it is a symbolic link" : system_error_text());
    }
    if (file) {
      return read_key_file(file).map_error([&](const Error& error) {
        return Error{
            fmt::format("{} is refused, because {}; remove it to get a new one", path, error.message)};
      });
    }
    if (const auto made = create_key_file(path); !made) {
      return fail("cannot create {}: {}", path, made.error().message);
    }
    std::this_thread::sleep_for(attempt * std::chrono::milliseconds(25));
  }
  return fail("{} was created, but does not appear", path);
}

}  // namespace gpuready::os

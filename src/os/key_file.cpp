#include "os/key_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <thread>

#include "os/files.h"

namespace gpuready::os {
namespace {

constexpr std::size_t k_key_bytes = 32;

Result<void> require_private_file(const Descriptor& file) {
  struct stat status {};
  if (fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return fail("it is not a plain file");
  }
  if (status.st_uid != geteuid()) {
    return fail("it belongs to another user (uid {uid})", status.st_uid);
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return fail("other users have access to it (mode {mode:o})", status.st_mode & 0777);
  }
  return {};
}

Result<std::string> random_key() {
  const std::string bytes = read_some(Descriptor(open("/dev/urandom", O_RDONLY | O_CLOEXEC)).number());
  if (bytes.size() < k_key_bytes) {
    return fail("cannot read {path}: {reason}", "/dev/urandom", system_error_text());
  }
  std::string key;
  for (const unsigned char byte : bytes.substr(0, k_key_bytes)) {
    key += fmt::format("{:02x}", byte);
  }
  return key;
}

// link(2) is atomic and never replaces a file, also on NFS.
Result<void> create_key_file(const std::string& path) {
  std::string temporary = path + ".XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  if (!file) {
    return system_failure();
  }
  auto created = require_private_file(file).and_then(random_key).and_then([&](const std::string& key) {
    const bool is_linked = write_all(file.number(), key + "\n") && fsync(file.number()) == 0 &&
                           (link(temporary.c_str(), path.c_str()) == 0 || errno == EEXIST);
    return is_linked ? Result<void>() : system_failure();
  });
  unlink(temporary.c_str());
  return created;
}

Result<std::string> read_key(const Descriptor& file) {
  TRY(require_private_file(file));
  const std::string key(trim(read_some(file.number())));
  if (key.size() != 2 * k_key_bytes || key.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return fail("it holds no key");
  }
  return key;
}

}  // namespace

Result<std::string> read_or_create_key(const std::string& path) {
  // An NFS client may remember for a moment that the file was absent.
  constexpr int k_attempts = 20;
  for (int attempt = 0; attempt < k_attempts; ++attempt) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (file) {
      const auto key = read_key(file);
      return key ? key
                 : fail("{path} is refused: {reason}; remove it to get a new one", path, key.error().message);
    }
    if (errno != ENOENT) {
      const std::string reason = errno == ELOOP ? tr("it is a symbolic link") : system_error_text();
      return fail("cannot read {path}: {reason}; remove it to get a new one", path, reason);
    }
    if (const auto created = create_key_file(path); !created) {
      return fail("cannot create {path}: {reason}", path, created.error().message);
    }
    std::this_thread::sleep_for(attempt * std::chrono::milliseconds(25));
  }
  return fail("{path} was created, but does not appear", path);
}

}  // namespace gpuready::os

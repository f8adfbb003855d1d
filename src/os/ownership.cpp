#include "os/ownership.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/files.h"
#include "os/variables.h"
#include "util/paths.h"

namespace gpuready::os {
namespace {

bool is_trusted_user(uid_t owner) {
  return owner == 0 || owner == geteuid() ||
         (geteuid() == 0 && parse_integer(variable("SUDO_UID").value_or("")) == std::int64_t{owner});
}

}  // namespace

std::optional<std::string> untrusted_owner(const std::string& path) {
  constexpr int k_max_links = 40;
  std::string step = path;
  struct stat status {};
  for (int links = 0; links <= k_max_links && lstat(step.c_str(), &status) == 0; ++links) {
    if (!is_trusted_user(status.st_uid)) {
      const passwd* account = getpwuid(status.st_uid);
      return account != nullptr ? std::string(account->pw_name) : fmt::format("uid {}", status.st_uid);
    }
    const auto target = link_target(step);
    if (!target) {
      break;
    }
    step = join_path(parent_of(step), *target);
    // With a slash at the end, lstat would follow the next link.
    while (step.size() > 1 && step.ends_with('/')) {
      step.pop_back();
    }
  }
  return std::nullopt;
}

bool is_shared_folder(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
}

std::optional<std::string> find_tool(const std::string& name) {
  for (const std::string& folder : variable("PATH") ? path_variable("PATH") : Strings{"/usr/bin", "/bin"}) {
    if (folder.starts_with('/') && is_executable(join_path(folder, name))) {
      return join_path(folder, name);
    }
  }
  return std::nullopt;
}

}  // namespace gpuready::os

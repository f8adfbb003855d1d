#include "os/user.h"

#include <pwd.h>
#include <unistd.h>

#include "os/ownership.h"
#include "os/this_process.h"
#include "os/variables.h"
#include "util/message.h"
#include "util/paths.h"

namespace gpuready::os {

std::string user_name() {
  if (const auto name = variable("USER")) {
    return *name;
  }
  const passwd* account = getpwuid(getuid());
  return account != nullptr ? account->pw_name : "";
}

std::string home_folder() {
  if (const auto home = variable("HOME")) {
    return *home;
  }
  const passwd* account = getpwuid(getuid());
  return account != nullptr ? account->pw_dir : "/";
}

std::string expand_home(const std::string& path) {
  return path.starts_with("~/") ? join_path(home_folder(), path.substr(2)) : path;
}

std::string xdg_folder(const std::string& name, std::string_view fallback) {
  return variable(name).value_or(join_path(home_folder(), fallback));
}

std::string cache_folder() {
  // The cache holds executable code, and XDG_CACHE_HOME or HOME may name a folder that anyone can write to.
  const std::string usual = xdg_folder("XDG_CACHE_HOME", ".cache") + "/" + program_name();
  for (const std::string& folder : {usual, fmt::format("{}-{}", usual, geteuid()),
                                    join_path(home_folder(), ".cache/" + program_name())}) {
    // Some network file systems show the whole home folder under another owner.
    if (const auto owner = untrusted_owner(folder); !owner || owner == untrusted_owner(home_folder())) {
      return folder;
    }
  }
  // Every use of this path fails, and the error then shows the reason.
  return fmt::format("/dev/null/({})", tr("other users own the cache folders; set XDG_CACHE_HOME"));
}

}  // namespace gpuready::os

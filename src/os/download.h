#pragma once

#include <optional>
#include <string>

#include "os/process.h"

// Fetches a URL with curl, so that the user's proxies and certificates apply as they do
// elsewhere.
namespace gpuready::os {

struct Download {
  std::string url;
  Strings headers;  // "Name: value"; like the URL, never put on a command line
  VariableChanges variables;
  std::optional<std::string> certificates;
  std::optional<Seconds> deadline;
  bool only_asks = false;  // whether the file is there; nothing is fetched
};

struct Downloaded {
  int status = 200;  // HTTP's; there is content only with 200
  std::string content;
};

// An error means that no server answered.
Result<Downloaded> download(const Download& request);

}  // namespace gpuready::os

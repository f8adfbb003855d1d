#pragma once

#include <optional>
#include <string>

#include "os/process.h"

// Downloads with curl, so that the user's settings for proxies and certificates apply.
namespace gpuready::os {

struct Download {
  std::string url;
  Strings headers;  // "Name: value"; like the URL, never put on a command line
  VariableChanges variables;
  std::optional<std::string> certificates;
  std::optional<Seconds> deadline;
  bool only_asks = false;  // a HEAD request
};

struct Downloaded {
  int status = 200;  // there is content only with 200
  std::string content;
};

// An error means that no server answered.
Result<Downloaded> download(const Download& request);

}  // namespace gpuready::os

#pragma once

#include <optional>
#include <string>

#include "os/process.h"

// Downloads with curl, so that the user's settings for proxies and certificates apply.
namespace gpuready::os {

struct HttpRequest {
  std::string url;
  Strings headers;  // "Name: value"; like the URL, never put on a command line
  VariableChanges variables;
  std::optional<std::string> certificates;
  std::optional<Seconds> timeout;
  bool head_only = false;  // a HEAD request
};

struct HttpResponse {
  int status = 200;  // there is content only with 200
  std::string content;
  std::optional<std::int64_t> size;  // after a HEAD request, if the server states it
};

// An error means that no server answered.
Result<HttpResponse> download(const HttpRequest& request);

}  // namespace gpuready::os

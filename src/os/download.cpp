#include "os/download.h"

#include "os/file_writing.h"
#include "os/ownership.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::os {
namespace {

std::string curl_string(std::string_view text) {
  return '"' + replace_all(replace_all(text, "\\", "\\\\"), "\"", "\\\"") + '"';
}

// Other users can read a command line, so curl gets the URL and the headers from a file.
// untranslated: curl's configuration file
std::string curl_settings(const HttpRequest& request) {
  std::string settings = fmt::format("url = {}\n", curl_string(request.url));
  for (const std::string& header : request.headers) {
    settings += fmt::format("header = {}\n", curl_string(header));
  }
  if (request.certificates) {
    settings += fmt::format("cacert = {}\n", curl_string(*request.certificates));
  }
  if (request.head_only) {
    settings += "head\n";
  }
  return settings;
}

// After redirections there are several sets of headers, and the last one counts.
std::optional<std::int64_t> stated_size(std::string_view headers) {
  std::optional<std::int64_t> size;
  for (const std::string_view line : lines(headers)) {
    const auto [name, value] = split_once(line, ":");
    if (line.starts_with("HTTP/") || lower(name) == "content-length") {
      size = parse_integer(trim(value));
    }
  }
  return size;
}

}  // namespace

Result<HttpResponse> download(const HttpRequest& request) {
  const auto breaks_line = [](const std::string& text) {
    return text.find_first_of("\r\n") != std::string::npos;
  };
  if (breaks_line(request.url) || any(request.headers, breaks_line)) {
    return fail("an address or a token holds a line break");
  }
  if (!find_tool("curl")) {
    return fail("downloading needs the program curl, which is not on PATH");
  }
  const TemporaryFolder folder = TRY(TemporaryFolder::create());
  const std::string settings = folder.path() + "/settings";
  const std::string destination = folder.path() + "/download";
  const Command command{{"curl", "--silent", "--show-error", "--fail", "--location", "--globoff",
                         "--netrc-optional", "--connect-timeout", "8", "--speed-time", "15", "--write-out",
                         "%{http_code}", "--config", settings, "--output", destination},
                        request.variables,
                        request.timeout};
  TRY(write_file(settings, curl_settings(request), FileMode::private_cache));
  const ProcessResult curl = TRY(run_command(command));
  if (curl.succeeded()) {
    HttpResponse response;
    if (!request.head_only) {
      response.content = TRY(read_bytes(destination));
    } else {
      response.size = stated_size(read_bytes(destination).value_or(""));
    }
    return response;
  }
  if (const auto status = parse_integer(curl.output); status >= 400) {
    return HttpResponse{static_cast<int>(*status)};
  }
  const std::string url = without_credentials(request.url);
  const auto errors = lines(trim(curl.errors));
  if (curl.timed_out || errors.empty()) {
    return fail("{url} could not be fetched: no answer in time", url);
  }
  return fail("{url} could not be fetched: {reason}", url, without_credentials(errors.back()));
}

}  // namespace gpuready::os

#pragma once

#include <string>
#include <vector>

namespace gpuready::formats {

// Credentials that were written in a URL. `url` is that URL without them.
struct Login {
  std::string url;
  std::string user;
  std::string password;
};

// For an HTTP or git+HTTP URL, adds its credentials to `logins` and returns the URL without them. Other URLs
// are returned unchanged: the user in ssh://git@host is not a secret.
std::string take_login(const std::string& url, std::vector<Login>& logins);

// `url` must have no credentials yet.
std::string with_login(std::string_view url, const Login& login);

// Every byte but letters and digits becomes %XX.
std::string percent_encoded(std::string_view text);
std::string percent_decoded(std::string_view text);

// "https://host:8080" for any URL on that server.
std::string origin_of(std::string_view url);

// Whether the query has a part such as token=..., which only the whole URL can carry to the server.
bool has_secret_query(std::string_view url);
// For a name of a variable or of a query's part.
bool names_a_secret(std::string_view name);

}  // namespace gpuready::formats

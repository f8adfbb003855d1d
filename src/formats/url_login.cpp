#include "formats/url_login.h"

#include "formats/wheel_name.h"
#include "util/compose.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

std::string_view authority_of(std::string_view url) {
  const std::string_view location = cut(url, "://").second;
  return location.substr(0, location.find('/'));
}

}  // namespace

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    encoded += is_alphanumeric(c) ? std::string(1, c) : compose("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

std::string take_login(const std::string& url, std::vector<Login>& logins) {
  const auto [scheme, location] = cut(url, "://");
  const std::size_t at = authority_of(url).rfind('@');
  if (at == std::string_view::npos || !matches_any({"http*", "git+http*"}, lower(scheme))) {
    return url;
  }
  const auto [user, password] = cut(location.substr(0, at), ":");
  logins.push_back({compose("{}://{}", scheme, location.substr(at + 1)), percent_decoded(user),
                    percent_decoded(password)});
  return logins.back().url;
}

std::string with_login(std::string_view url, const Login& login) {
  const auto [scheme, location] = cut(url, "://");
  return compose("{}://{}{}{}@{}", scheme, percent_encoded(login.user), login.password.empty() ? "" : ":",
                 percent_encoded(login.password), location);
}

std::string origin_of(std::string_view url) {
  const std::string_view scheme = cut(url, "://").first;
  const std::string_view authority = authority_of(url);
  return lower(
      compose("{}://{}", scheme.substr(scheme.rfind('+') + 1), authority.substr(authority.rfind('@') + 1)));
}

bool names_a_secret(std::string_view name) {
  return matches_any(
      {"*token*", "*key*", "*pass*", "*secret*", "*auth*", "*cred*", "*signature*", "sig", "*_pat"},
      lower(name));
}

bool has_secret_query(std::string_view url) {
  return any(split(cut(cut(url, "#").first, "?").second, '&'),
             [](std::string_view part) { return names_a_secret(cut(part, "=").first); });
}

}  // namespace gpuready

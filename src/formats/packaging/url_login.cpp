#include "formats/packaging/url_login.h"

#include "util/message.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::formats {

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_escape = text[at] == '%' && at + 2 < text.size() && text[at + 1] != '-';
    if (const auto code = is_escape ? parse_integer(text.substr(at + 1, 2), 16) : std::nullopt) {
      decoded += static_cast<char>(*code);
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    encoded += is_alphanumeric(c) ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

std::string take_login(const std::string& url, std::vector<Login>& logins) {
  const auto [scheme, location] = split_once(url, "://");
  const std::size_t at = text_between(url, "://", "/").rfind('@');
  if (at == std::string_view::npos || !matches_any({"http*", "git+http*"}, lower(scheme))) {
    return url;
  }
  const auto [user, password] = split_once(location.substr(0, at), ":");
  logins.push_back({fmt::format("{}://{}", scheme, location.substr(at + 1)), percent_decoded(user),
                    percent_decoded(password)});
  return logins.back().url;
}

std::string with_login(std::string_view url, const Login& login) {
  const auto [scheme, location] = split_once(url, "://");
  return fmt::format("{}://{}{}{}@{}", scheme, percent_encoded(login.user), login.password.empty() ? "" : ":",
                     percent_encoded(login.password), location);
}

std::string origin_of(std::string_view url) {
  const std::string_view scheme = split_once(url, "://").first;
  const std::string_view authority = text_between(url, "://", "/");
  return lower(fmt::format("{}://{}", scheme.substr(scheme.rfind('+') + 1),
                           authority.substr(authority.rfind('@') + 1)));
}

bool names_a_secret(std::string_view name) {
  return matches_any(
      {"*token*", "*key*", "*pass*", "*secret*", "*auth*", "*cred*", "*signature*", "sig", "*_pat"},
      lower(name));
}

bool has_secret_query(std::string_view url) {
  return any(split(split_once(split_once(url, "#").first, "?").second, '&'),
             [](std::string_view part) { return names_a_secret(split_once(part, "=").first); });
}

}  // namespace gpuready::formats

#pragma once

#include <sodium.h>

#include <array>
#include <string>
#include <string_view>

namespace gpuready::selftest {

// In hexadecimal. The key may have any length.
inline std::string hmac_sha256(std::string_view key, std::string_view message) {
  crypto_auth_hmacsha256_state state;
  std::array<unsigned char, crypto_auth_hmacsha256_BYTES> digest{};
  std::array<char, 2 * crypto_auth_hmacsha256_BYTES + 1> hex{};
  crypto_auth_hmacsha256_init(&state, reinterpret_cast<const unsigned char*>(key.data()), key.size());
  crypto_auth_hmacsha256_update(&state, reinterpret_cast<const unsigned char*>(message.data()),
                                message.size());
  crypto_auth_hmacsha256_final(&state, digest.data());
  return sodium_bin2hex(hex.data(), hex.size(), digest.data(), digest.size());
}

// Compares in constant time, so that the time reveals nothing about the expected signature.
inline bool is_same_signature(std::string_view one, std::string_view other) {
  return one.size() == other.size() && sodium_memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace gpuready::selftest

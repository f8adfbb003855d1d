// Written out because the program may link nothing but libc, and this is all the cryptography that it needs.
#include "selftest/cluster/digest.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "util/message.h"

namespace gpuready::selftest {
namespace {

constexpr std::size_t k_block_bytes = 64;

using HashState = std::array<std::uint32_t, 8>;

// The standard defines its constants as the first 32 bits after the point of the roots of the first primes.
struct HashConstants {
  HashState start{};
  std::array<std::uint32_t, 64> rounds{};

  HashConstants() {
    const auto fraction = [](long double root) {
      return static_cast<std::uint32_t>(std::ldexp(root - std::floor(root), 32));
    };
    std::size_t count = 0;
    for (int number = 2; count < rounds.size(); ++number) {
      int divisor = 2;
      while (number % divisor != 0) {
        ++divisor;
      }
      if (divisor == number) {
        if (count < start.size()) {
          start[count] = fraction(std::sqrt(static_cast<long double>(number)));
        }
        rounds[count++] = fraction(std::cbrt(static_cast<long double>(number)));
      }
    }
  }
};

void absorb_block(HashState& state, std::string_view block, const HashConstants& constants) {
  std::array<std::uint32_t, 64> schedule{};
  for (std::size_t i = 0; i < k_block_bytes; ++i) {
    schedule[i / 4] = schedule[i / 4] << 8 | static_cast<unsigned char>(block[i]);
  }
  for (std::size_t i = 16; i < schedule.size(); ++i) {
    const std::uint32_t far = schedule[i - 15];
    const std::uint32_t near = schedule[i - 2];
    schedule[i] = schedule[i - 16] + (std::rotr(far, 7) ^ std::rotr(far, 18) ^ far >> 3) + schedule[i - 7] +
                  (std::rotr(near, 17) ^ std::rotr(near, 19) ^ near >> 10);
  }
  HashState working = state;
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    const auto [a, b, c, d, e, f, g, h] = working;
    const std::uint32_t chosen = h + (std::rotr(e, 6) ^ std::rotr(e, 11) ^ std::rotr(e, 25)) +
                                 ((e & f) ^ (~e & g)) + constants.rounds[i] + schedule[i];
    const std::uint32_t majority =
        (std::rotr(a, 2) ^ std::rotr(a, 13) ^ std::rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    working = {chosen + majority, a, b, c, d + chosen, e, f, g};
  }
  for (std::size_t i = 0; i < state.size(); ++i) {
    state[i] += working[i];
  }
}

void append_big_endian(std::string& bytes, std::uint64_t value, int count) {
  while (count-- > 0) {
    bytes.push_back(static_cast<char>(value >> (8 * count)));
  }
}

std::string sha256(std::string message) {
  static const HashConstants constants;
  const std::uint64_t bits = message.size() * 8;
  message.push_back('\x80');
  message.resize((message.size() + 8 + k_block_bytes - 1) / k_block_bytes * k_block_bytes - 8);
  append_big_endian(message, bits, 8);
  HashState state = constants.start;
  for (std::size_t at = 0; at < message.size(); at += k_block_bytes) {
    absorb_block(state, std::string_view(message).substr(at, k_block_bytes), constants);
  }
  std::string digest;
  for (const std::uint32_t word : state) {
    append_big_endian(digest, word, 4);
  }
  return digest;
}

}  // namespace

std::string signature(std::string_view key, std::string_view message) {
  const auto padded_key = [&](char pad) {
    std::string block = key.size() > k_block_bytes ? sha256(std::string(key)) : std::string(key);
    block.resize(k_block_bytes);
    for (char& byte : block) {
      byte = static_cast<char>(byte ^ pad);
    }
    return block;
  };
  std::string text;
  for (const char byte : sha256(padded_key(0x5C) + sha256(padded_key(0x36).append(message)))) {
    text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return text;
}

}  // namespace gpuready::selftest

#pragma once

#include <tl/expected.hpp>

#include <string>

#include "util/message.h"

namespace gpuready::inline util {

struct Error {
  std::string message;
};

template <typename T>
using Result = tl::expected<T, Error>;

// A failure with a message, as tr() takes it.
template <typename... Arguments>
tl::unexpected<Error> fail(Message<Arguments...> message, const Arguments&... arguments) {
  return tl::unexpected<Error>(Error{message.format(arguments...)});
}

inline tl::unexpected<Error> fail(Error error) {
  return tl::unexpected<Error>(std::move(error));
}

template <typename T, typename E>
T take_value(tl::expected<T, E>&& result) {
  if constexpr (!std::is_void_v<T>) {
    return std::move(*result);
  }
}

}  // namespace gpuready::inline util

// Gives the value of a Result, or returns its error from the enclosing function:
//
//   const std::string text = TRY(os::read_file(path));
//
// It uses a statement expression, which GCC and clang both have. A lambda that uses it must name its return
// type.
#define TRY(...)                                                 \
  ({                                                             \
    auto try_result = (__VA_ARGS__);                             \
    if (!try_result) {                                           \
      return tl::make_unexpected(std::move(try_result.error())); \
    }                                                            \
    ::gpuready::take_value(std::move(try_result));               \
  })

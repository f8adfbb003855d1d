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

}  // namespace gpuready::inline util

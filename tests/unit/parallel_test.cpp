#include "util/parallel.h"

#include <numeric>
#include <stdexcept>
#include <thread>

#include "support.h"

namespace gpuready {

TEST_CASE("a thread pool consumes each piece once, in order, after it has been prepared") {
  std::vector<std::size_t> expected(500);
  std::iota(expected.begin(), expected.end(), 1);
  std::vector<std::size_t> prepared(expected.size());
  std::vector<std::size_t> consumed;
  const auto prepare = [&](std::size_t index) {
    std::this_thread::sleep_for(std::chrono::microseconds(index % 7 == 0 ? 300 : 0));
    prepared[index] = index + 1;
  };
  ThreadPool pool(4);
  for (int batch = 0; batch < 3; ++batch) {
    consumed.clear();
    prepared.assign(expected.size(), 0);
    pool.start(expected.size(), prepare, [&](std::size_t index) { consumed.push_back(prepared[index]); });
    pool.finish();
    CHECK(consumed == expected);
  }
}

TEST_CASE("a thread pool passes an exception on") {
  const auto consume = [](std::size_t index) {
    if (index == 3) {
      throw std::length_error("too long");
    }
  };
  ThreadPool pool(4);
  pool.start(
      50, [](std::size_t /*index*/) {}, consume);
  CHECK_THROWS_AS(pool.finish(), std::length_error);
}

}  // namespace gpuready

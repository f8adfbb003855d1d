#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace gpuready::inline util {

// Runs batches of work on a few threads, while its owner prepares the next batch. The threads are kept
// between batches, because the kernel tends to leave a short-lived thread on its parent's core.
class ThreadPool {
public:
  using Step = std::function<void(std::size_t)>;

  // The owner's thread counts as one of them.
  explicit ThreadPool(std::size_t threads) : m_threads(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ~ThreadPool();

  // Starts to call `work`, and then `in_order` if given, for every index below `count`. The calls of
  // `in_order` come one at a time and in order. The previous batch must be finished.
  void start(std::size_t count, Step work, Step in_order = {});
  // Helps with the batch until it is done, and rethrows its first exception.
  void finish();

private:
  void run_batch(std::unique_lock<std::mutex>& lock);
  void call_unlocked(const Step& step, std::size_t index, std::unique_lock<std::mutex>& lock);
  void add_thread();

  std::size_t m_threads;
  std::mutex m_mutex;
  std::condition_variable m_changed;
  Step m_work;
  Step m_in_order;
  std::vector<bool> m_worked;
  std::size_t m_started = 0;
  std::size_t m_finished = 0;
  std::exception_ptr m_failure;
  bool m_closing = false;
  std::vector<std::thread> m_helpers;
};

// Calls `work` for every index below `count`, on several threads, and rethrows the first exception.
void parallel_for(std::size_t count, const ThreadPool::Step& work);

}  // namespace gpuready::inline util

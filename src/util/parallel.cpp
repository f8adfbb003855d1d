#include "util/parallel.h"

#include <algorithm>
#include <system_error>
#include <utility>

namespace gpuready::inline util {

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(m_mutex);
    m_closing = true;
  }
  m_changed.notify_all();
  for (std::thread& helper : m_helpers) {
    helper.join();
  }
}

void ThreadPool::start(std::size_t count, Step work, Step in_order) {
  {
    const std::lock_guard lock(m_mutex);
    m_work = std::move(work);
    m_in_order = std::move(in_order);
    m_worked.assign(count, false);
    m_started = m_finished = 0;
  }
  m_changed.notify_all();
  try {
    while (m_helpers.size() + 1 < std::min(count, m_threads)) {
      add_thread();
    }
  } catch (const std::system_error&) {
    // Login nodes limit the number of threads. finish() does the remaining work.
  }
}

void ThreadPool::add_thread() {
  m_helpers.emplace_back([this] {
    std::unique_lock lock(m_mutex);
    while (!m_closing) {
      run_batch(lock);
      m_changed.wait(lock, [this] { return m_closing || m_started < m_worked.size(); });
    }
  });
}

void ThreadPool::finish() {
  std::unique_lock lock(m_mutex);
  run_batch(lock);
  m_changed.wait(lock, [this] { return m_finished == m_worked.size(); });
  if (m_failure) {
    std::rethrow_exception(std::exchange(m_failure, nullptr));
  }
}

// The thread that completes the lowest unfinished index calls m_in_order for it, and for the ready ones after
// it.
void ThreadPool::run_batch(std::unique_lock<std::mutex>& lock) {
  while (m_started < m_worked.size() && !m_closing) {
    std::size_t index = m_started++;
    call_unlocked(m_work, index, lock);
    m_worked[index] = true;
    for (; index == m_finished && index < m_worked.size() && m_worked[index]; m_finished = ++index) {
      call_unlocked(m_in_order, index, lock);
    }
    if (m_finished == m_worked.size()) {
      m_changed.notify_all();
    }
  }
}

void ThreadPool::call_unlocked(const Step& step, std::size_t index, std::unique_lock<std::mutex>& lock) {
  if (m_failure || !step) {
    return;
  }
  std::exception_ptr failure;
  lock.unlock();
  try {
    step(index);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  if (!m_failure) {
    m_failure = failure;
  }
}

void parallel_for(std::size_t count, const ThreadPool::Step& work) {
  // More threads than a small machine has cores, because on a network file system they mostly wait.
  static const std::size_t threads = std::clamp(std::thread::hardware_concurrency(), 4U, 16U);
  ThreadPool pool(threads);
  pool.start(count, work);
  pool.finish();
}

}  // namespace gpuready::inline util

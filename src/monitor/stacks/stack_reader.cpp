// The process is not stopped, so anything that we read may be changing or freed. Every pointer may therefore
// be wild, every length is bounded, and a walk counts only if each of its frames has a code object and an
// instruction inside it, and the chain ends properly.
#include "monitor/stacks/stack_reader.h"

#include "monitor/stacks/line_table.h"
#include "util/byte_source.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

constexpr std::size_t k_word = 8;
constexpr std::size_t k_most_frames = 2048;
constexpr std::size_t k_most_threads = 1024;
constexpr std::size_t k_most_locals = 256;
constexpr std::size_t k_most_cached_codes = 4096;
constexpr std::uint64_t k_longest_line_table = 1 << 20;
constexpr std::uint64_t k_largest_offset = 1 << 20;

std::uint64_t word_in(std::string_view bytes, std::uint64_t offset) {
  return value_at<std::uint64_t>(bytes, offset);
}

void append_utf8(std::string& text, std::uint32_t character) {
  // Python keeps the undecodable bytes of a file's name as lone surrogates.
  if (character < 0x80 || (character >= 0xDC80 && character <= 0xDCFF)) {
    text += static_cast<char>(character);
    return;
  }
  const int following = 1 + static_cast<int>(character >= 0x800) + static_cast<int>(character >= 0x10000);
  text += static_cast<char>(0xFF80 >> following | character >> (6 * following));
  for (int i = following - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | (character >> (6 * i) & 63));
  }
}

}  // namespace

Result<StackReader> StackReader::attach(os::Descriptor memory, const PythonRuntime& runtime,
                                        const PythonLayouts& layouts) {
  const PythonLayout* layout = find_mapped(layouts, fmt::format("3.{}", runtime.minor));
  if (layout == nullptr) {
    return runtime.minor < 10 ? fail("its Python is older than 3.10")
                              : fail("this gpuready does not know Python 3.{minor}", runtime.minor);
  }
  StackReader reader;
  reader.m_memory = std::move(memory);
  reader.m_runtime = runtime;
  reader.m_layout = *layout;
  if (runtime.minor >= 13) {
    // The table starts with a mark, the version, and whether the build is free-threaded.
    const std::string table = reader.bytes_at(runtime.address, 2048);
    const bool is_sane = reader.m_layout.offsets.with_fields([&](auto&... offsets) {
      return (((offsets = offsets == 0 ? 0 : word_in(table, offsets)) < k_largest_offset) && ...);
    });
    if (!table.starts_with("xdebugpy") || !is_sane) {
      return fail("its Python has no usable table of offsets");
    }
    reader.m_is_free_threaded = word_in(table, 2 * k_word) != 0;
  }
  return reader;
}

std::string StackReader::bytes_at(std::uint64_t address, std::size_t size) const {
  return os::read_at(m_memory.number(), static_cast<std::int64_t>(address), size);
}

std::uint64_t StackReader::word_at(std::uint64_t address) const {
  return word_in(bytes_at(address, k_word), 0);
}

std::optional<std::string> StackReader::text_at(std::uint64_t address) const {
  const PythonOffsets& at = m_layout.offsets;
  const std::string head = bytes_at(address, at.text_data);
  // After the bits for "interned" come three for the width of a character, "compact" and "ASCII".
  const int interned_bits = m_is_free_threaded && m_runtime.minor >= 14 ? 8 : 2;
  const std::uint32_t state = value_at<std::uint32_t>(head, at.text_state) >> interned_bits;
  const std::size_t width = state & 7;
  const std::uint64_t length = word_in(head, at.text_length);
  if ((width != 1 && width != 2 && width != 4) || length > 4096) {
    return std::nullopt;
  }
  std::uint64_t start = address + at.text_data + ((state & 16) != 0 ? 0 : m_layout.wide_text_extra);
  if ((state & 8) == 0) {
    start = word_at(address + at.text_data + m_layout.wide_text_extra);
  }
  const std::string characters = bytes_at(start, length * width);
  std::string text;
  for (std::size_t i = 0; i + width <= characters.size(); i += width) {
    std::uint32_t character = 0;
    std::memcpy(&character, characters.data() + i, width);
    append_utf8(text, character);
  }
  return characters.size() == length * width ? std::optional(text) : std::nullopt;
}

bool StackReader::is_code_type(std::uint64_t type) {
  if (m_code_type == 0 &&
      bytes_at(word_at(type + m_layout.offsets.type_name), 5) == std::string("code\0", 5)) {
    m_code_type = type;
  }
  return type == m_code_type && type != 0;
}

const StackReader::Code* StackReader::code_at(std::uint64_t address) {
  const PythonOffsets& at = m_layout.offsets;
  const std::string head = bytes_at(address, std::max(at.code_lines, at.code_copies) + k_word);
  if (!is_code_type(word_in(head, at.object_type))) {
    return nullptr;
  }
  // Another code object may have taken the address of one that was freed.
  const std::uint64_t table = word_in(head, at.code_lines);
  const auto first_line = value_at<std::int32_t>(head, at.code_first_line);
  const std::uint64_t identity = combine_hash(
      combine_hash(combine_hash(word_in(head, at.code_file), word_in(head, at.code_name)), table),
      first_line);
  Code& code = m_codes[address];
  if (code.identity != identity || !code.function) {
    auto file = text_at(word_in(head, at.code_file));
    auto name = text_at(word_in(head, at.code_name));
    if (!file || !name) {
      return nullptr;
    }
    const auto locals =
        value_at<std::uint32_t>(head, at.code_first_line + m_layout.local_count_from_first_line);
    code = {identity,
            std::make_shared<const PythonFunction>(PythonFunction{std::move(*file), std::move(*name)}),
            bytes_at(table + at.bytes_data, std::min(word_at(table + at.bytes_size), k_longest_line_table)),
            first_line, std::min<std::size_t>(locals, k_most_locals)};
  }
  code.copies = at.code_copies != 0 ? word_in(head, at.code_copies) : 0;
  return &code;
}

// A loop at the top of a script keeps its counter among the globals.
std::uint64_t StackReader::hash_of_globals(std::uint64_t dictionary) const {
  const std::uint64_t keys_offset = m_layout.offsets.dict_keys;
  // Up to 3.13, a counter of changes stands before the keys.
  if (m_layout.dict_index == 0) {
    return word_at(dictionary + keys_offset - k_word);
  }
  const std::uint64_t keys = word_at(dictionary + keys_offset);
  const std::string head = bytes_at(keys, m_layout.dict_index);
  const std::uint64_t index_size = std::uint64_t{1}
                                   << (value_at<std::uint8_t>(head, m_layout.dict_index_size) & 31);
  const std::uint64_t count = std::min<std::uint64_t>(word_in(head, m_layout.dict_entry_count), 2048);
  return std::hash<std::string>()(bytes_at(keys + m_layout.dict_index + index_size, count * 2 * k_word));
}

std::optional<std::int64_t> StackReader::instruction_index(std::string_view frame, std::uint64_t address,
                                                           const Code& code) const {
  const PythonOffsets& at = m_layout.offsets;
  if (m_runtime.minor == 10) {
    return value_at<std::int32_t>(frame, at.frame_instruction);
  }
  std::uint64_t start = address + at.code_instructions;
  // Without the GIL, each thread runs its own copy of the instructions. The list of them starts with its
  // size.
  if (const auto copy = value_at<std::uint32_t>(frame, at.frame_code_copy); code.copies != 0 && copy != 0) {
    start = word_at(code.copies + k_word * (std::uint64_t{1} + copy));
  }
  const auto index = static_cast<std::int64_t>(word_in(frame, at.frame_instruction) - start) / 2;
  // An entry of the line table covers at most eight instructions.
  const bool is_inside = index >= -1 && index <= static_cast<std::int64_t>(code.line_table.size()) * 8;
  return is_inside || code.line_table.empty() ? std::optional(index) : std::nullopt;
}

// Both lists have the newest first, so the main interpreter and the main thread are last.
std::vector<std::uint64_t> StackReader::thread_states() const {
  const PythonOffsets& at = m_layout.offsets;
  const auto follow = [&](std::uint64_t head, std::uint64_t next) {
    std::vector<std::uint64_t> items;
    for (std::uint64_t item = word_at(head); item != 0 && items.size() < k_most_threads;
         item = word_at(item + next)) {
      items.push_back(item);
    }
    return items;
  };
  const auto interpreters = follow(m_runtime.address + at.first_interpreter, at.next_interpreter);
  return interpreters.empty() ? interpreters : follow(interpreters.back() + at.first_thread, at.next_thread);
}

std::optional<PythonStack> StackReader::walk(std::uint64_t thread) {
  // Frames with this owner or a later one mark a call from C, and have no source.
  constexpr std::uint8_t k_first_internal_owner = 3;
  constexpr std::uint64_t k_tag_bits = 3;
  const PythonOffsets& at = m_layout.offsets;
  if (m_codes.size() > k_most_cached_codes) {
    m_codes.clear();
  }
  std::uint64_t address = word_at(thread + at.thread_frame);
  if (m_runtime.minor == 11 || m_runtime.minor == 12) {
    address = word_at(address + at.cframe_frame);
  }
  PythonStack stack;
  for (std::size_t depth = 0; address != 0; ++depth) {
    const std::string frame = bytes_at(address, at.frame_slots + k_most_locals * k_word);
    if (frame.size() < at.frame_slots || depth > k_most_frames) {
      return std::nullopt;
    }
    address = word_in(frame, at.frame_caller);
    if (at.frame_owner != 0 && value_at<std::uint8_t>(frame, at.frame_owner) >= k_first_internal_owner) {
      continue;
    }
    const std::uint64_t code_address = word_in(frame, at.frame_code) & ~k_tag_bits;
    const Code* code = code_at(code_address);
    const auto index = code != nullptr ? instruction_index(frame, code_address, *code) : std::nullopt;
    if (!index) {
      return std::nullopt;
    }
    // From 3.13, a frame with no line table stands between a class's caller and its __init__.
    if (code->line_table.empty()) {
      continue;
    }
    const std::string_view slots = std::string_view(frame).substr(at.frame_slots, code->local_count * k_word);
    stack.push_back({code->function,
                     line_of_instruction(code->line_table, m_runtime.minor, code->first_line, *index),
                     code->function->name == "<module>"
                         ? hash_of_globals(word_in(frame, at.frame_caller + m_layout.globals_from_caller))
                         : std::hash<std::string_view>()(slots)});
  }
  std::reverse(stack.begin(), stack.end());
  return stack;
}

std::optional<PythonStack> StackReader::main_thread() {
  std::optional<std::shared_ptr<const PythonFunction>> doubted;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const std::vector<std::uint64_t> threads = thread_states();
    auto stack = threads.empty() ? std::nullopt : walk(threads.back());
    if (!stack) {
      continue;
    }
    // A frame that has just returned may lead nowhere. So a stack that starts elsewhere must be seen twice.
    const auto outermost = stack->empty() ? nullptr : stack->front().function;
    const bool is_usual = outermost != nullptr && outermost == m_outermost;
    if (is_usual || (doubted && outermost == *doubted)) {
      m_outermost = outermost;
      return stack;
    }
    doubted = outermost;
  }
  return std::nullopt;
}

std::vector<PythonStack> StackReader::other_threads() {
  const std::vector<std::uint64_t> threads = thread_states();
  std::vector<PythonStack> stacks;
  for (std::size_t i = 0; i + 1 < threads.size(); ++i) {
    if (auto stack = walk(threads[i]); stack && !stack->empty()) {
      stacks.push_back(std::move(*stack));
    }
  }
  return stacks;
}

}  // namespace gpuready::monitor

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "util/fields.h"

// From data/live/python.toml, which scripts/python_layouts.py writes. That script names each member of
// CPython.
namespace gpuready::monitor {

// A member that a version does not have is 0, unless 0 is a real offset for it.
struct PythonOffsets {
  std::uint64_t first_interpreter = 0;
  std::uint64_t next_interpreter = 0;
  std::uint64_t first_thread = 0;
  std::uint64_t next_thread = 0;
  std::uint64_t thread_frame = 0;
  std::uint64_t cframe_frame = 0;
  std::uint64_t frame_caller = 0;
  std::uint64_t frame_code = 0;
  std::uint64_t frame_instruction = 0;
  std::uint64_t frame_owner = 0;
  std::uint64_t frame_slots = 0;
  std::uint64_t frame_code_copy = 0;
  std::uint64_t code_file = 0;
  std::uint64_t code_name = 0;
  std::uint64_t code_lines = 0;
  std::uint64_t code_first_line = 0;
  std::uint64_t code_instructions = 0;
  std::uint64_t code_copies = 0;
  std::uint64_t object_type = 0;
  std::uint64_t type_name = 0;
  std::uint64_t dict_keys = 0;
  std::uint64_t bytes_size = 0;
  std::uint64_t bytes_data = 0;
  std::uint64_t text_length = 0;
  std::uint64_t text_state = 0;
  std::uint64_t text_data = 0;
  GPUREADY_FIELDS(first_interpreter, next_interpreter, first_thread, next_thread, thread_frame, cframe_frame,
                  frame_caller, frame_code, frame_instruction, frame_owner, frame_slots, frame_code_copy,
                  code_file, code_name, code_lines, code_first_line, code_instructions, code_copies,
                  object_type, type_name, dict_keys, bytes_size, bytes_data, text_length, text_state,
                  text_data)
};

struct PythonLayout {
  PythonOffsets offsets;
  // The interpreter's own table lacks the rest. These hold with and without the GIL.
  int globals_from_caller = 0;
  int local_count_from_first_line = 0;
  std::uint64_t wide_text_extra = 0;
  std::uint64_t dict_index_size = 0;
  std::uint64_t dict_entry_count = 0;
  std::uint64_t dict_index = 0;
  GPUREADY_FIELDS(offsets, globals_from_caller, local_count_from_first_line, wide_text_extra, dict_index_size,
                  dict_entry_count, dict_index)
};

// By version, such as "3.12".
using PythonLayouts = std::map<std::string, PythonLayout>;

}  // namespace gpuready::monitor

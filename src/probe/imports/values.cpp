#include "probe/imports/values.h"

#include <bit>

namespace gpuready::probe::imports {

Value Value::of_truth(Truth truth) {
  Value value(truth ? Kind::boolean : Kind::unknown);
  value.m_number = truth == true ? 1 : 0;
  return value;
}

Value Value::of_integer(std::int64_t number) {
  Value value(Kind::integer);
  value.m_number = number;
  return value;
}

Value Value::from_version_of(PackageId package) const {
  Value value = *this;
  value.m_version_of = m_version_of == k_no_package ? package : m_version_of;
  return value;
}

bool Value::is_same(const Value& other) const {
  return m_kind == other.m_kind && object() == other.object() && text() == other.text() &&
         (!is_number() || number() == other.number());
}

Value either(const Value& one, const Value& other) {
  return one.is_same(other) ? one : Value();
}

Table::Entry* Table::find(std::string_view key) {
  Entry* entry = find_slot(key);
  return entry == nullptr || entry->value.is(Kind::deleted) ? nullptr : entry;
}

[[gnu::flatten]] Table::Entry* Table::find_slot(std::string_view key) {
  if (m_slots.empty()) {
    for (Entry& entry : m_entries) {
      if (entry.key.size() == key.size() && (key.empty() || entry.key.back() == key.back()) &&
          entry.key == key) {
        return &entry;
      }
    }
    return nullptr;
  }
  const std::size_t mask = m_slots.size() - 1;
  for (std::size_t slot = std::hash<std::string_view>()(key) & mask; m_slots[slot] != 0;
       slot = (slot + 1) & mask) {
    if (Entry& entry = m_entries[m_slots[slot] - 1]; entry.key == key) {
      return &entry;
    }
  }
  return nullptr;
}

void Table::index(std::size_t position) {
  const std::size_t mask = m_slots.size() - 1;
  std::size_t slot = std::hash<std::string_view>()(m_entries[position].key) & mask;
  while (m_slots[slot] != 0) {
    slot = (slot + 1) & mask;
  }
  m_slots[slot] = position + 1;
}

void Table::add(Entry entry) {
  constexpr std::size_t k_most_without_index = 32;
  if (m_entries.empty()) {
    m_entries.reserve(4);
  }
  m_entries.push_back(entry);
  if (m_entries.size() <= k_most_without_index) {
    return;
  }
  if (m_entries.size() * 2 <= m_slots.size()) {
    index(m_entries.size() - 1);
    return;
  }
  m_slots.assign(std::bit_ceil(m_entries.size() * 4), 0);
  for (std::size_t position = 0; position < m_entries.size(); ++position) {
    index(position);
  }
}

[[gnu::flatten]] std::string_view Heap::keep(std::string_view text) {
  constexpr std::size_t k_block_size = 1U << 16;
  if (m_blocks.empty() || m_blocks.back().size() + text.size() > m_blocks.back().capacity()) {
    m_blocks.emplace_back().reserve(std::max(k_block_size, text.size()));
  }
  m_bytes += text.size();
  std::string& block = m_blocks.back().append(text);
  return std::string_view(block).substr(block.size() - text.size());
}

Value Heap::text(std::string_view text, Kind kind) {
  return text.size() > k_longest_text ? Value() : Value(kind, keep(text));
}

Value Heap::list(Values items, List::Type type) {
  if (items.size() > k_longest_list) {
    return {};
  }
  List& list = make<List>();
  m_bytes += items.size() * sizeof(Value);
  list.type = type;
  list.items = std::move(items);
  return value_of(list);
}

}  // namespace gpuready::probe::imports

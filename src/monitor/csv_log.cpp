#include "monitor/csv_log.h"

#include <cmath>

#include "util/dates.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::monitor {

struct CsvLog::Field {
  std::string name;
  std::string alias;
  std::optional<Measure> measure;
  std::string unit;
  std::string (*text)(const GpuReading&) = nullptr;
};

namespace {

std::string smi_timestamp(const GpuReading& reading) {
  return fmt::format("{}.{:03}",
                     clock_text(reading.unix_milliseconds / 1000, "%Y/%m/%d %H:%M:%S", TimeZone::local),
                     reading.unix_milliseconds % 1000);
}

const std::vector<CsvLog::Field>& csv_fields() {
  using Reading = const GpuReading&;
  static const std::vector<CsvLog::Field> fields{
      {.name = "timestamp", .text = smi_timestamp},
      {.name = "index", .text = [](Reading gpu) { return std::to_string(gpu.index); }},
      {.name = "name", .alias = "gpu_name", .text = [](Reading gpu) { return printable(gpu.name.text()); }},
      {.name = "uuid", .alias = "gpu_uuid", .text = [](Reading gpu) { return gpu.uuid.text(); }},
      {.name = "pci.bus_id", .alias = "gpu_bus_id", .text = [](Reading gpu) { return gpu.address.text(); }},
      {.name = "driver_version", .text = [](Reading gpu) { return gpu.driver.text(); }},
      {"pstate", "", Measure::performance_state, "",
       [](Reading gpu) { return fmt::format("P{:.0f}", *gpu[Measure::performance_state]); }},
      {"utilization.gpu", "", Measure::utilization, "%"},
      {"utilization.memory", "", Measure::memory_utilization, "%"},
      {"memory.total", "", Measure::memory_total, "MiB"},
      {"memory.reserved", "", Measure::memory_reserved, "MiB"},
      {"memory.free", "", Measure::memory_free, "MiB"},
      {"memory.used", "", Measure::memory_used, "MiB"},
      {"temperature.gpu", "", Measure::temperature},
      {"fan.speed", "", Measure::fan, "%"},
      {"power.draw", "", Measure::power, "W"},
      {"enforced.power.limit", "", Measure::power_limit, "W"},
      {"power.limit", "", Measure::power_limit, "W"},
      {"clocks.current.sm", "clocks.sm", Measure::sm_clock, "MHz"},
      {"clocks.current.memory", "clocks.mem", Measure::memory_clock, "MHz"},
      {"clocks_event_reasons.active", "clocks_throttle_reasons.active", Measure::throttle_reasons, "",
       [](Reading gpu) {
         return fmt::format("0x{:016X}", static_cast<std::uint64_t>(*gpu[Measure::throttle_reasons]));
       }}};
  return fields;
}

std::string csv_cell(const CsvLog::Field& field, const GpuReading& reading) {
  if (field.measure && !reading[*field.measure]) {
    return "[N/A]";
  }
  if (field.text != nullptr) {
    return field.text(reading);
  }
  const double value = *reading[*field.measure];
  return fmt::format("{:.{}f}{}{}", field.unit == "MiB" ? std::ceil(value / (1 << 20)) : value,
                     field.unit == "W" ? 2 : 0, field.unit.empty() ? "" : " ", field.unit);
}

}  // namespace

Result<CsvLog> CsvLog::with_fields(const std::optional<std::string>& fields) {
  const std::string list = fields.value_or(
      "timestamp,index,name,utilization.gpu,utilization.memory,memory.total,memory.free,memory.used,"
      "temperature.gpu,power.draw");
  CsvLog log;
  for (const std::string_view entry : split(list, ',')) {
    const std::string_view name = trim(entry);
    const Field* field =
        first(csv_fields(), [&](const Field& known) { return known.name == name || known.alias == name; });
    if (field == nullptr || name.empty()) {
      return fail("'{name}' is not a field; they are {fields}", name, join(field_names(), ", "));
    }
    log.m_fields.push_back(field);
  }
  return log;
}

Strings CsvLog::field_names() {
  return mapped(csv_fields(), [](const Field& known) { return known.name; });
}

Measures CsvLog::measures() const {
  Measures wanted;
  for (const Field* field : m_fields) {
    if (field->measure) {
      wanted |= measures_of({*field->measure});
    }
  }
  return wanted;
}

std::string CsvLog::header() const {
  const auto title = [](const Field* field) {
    return field->unit.empty() ? field->name : fmt::format("{} [{}]", field->name, field->unit);
  };
  return join(mapped(m_fields, title), ", ") + "\n";
}

std::string CsvLog::row(const GpuReading& reading) const {
  std::string text;
  std::string_view separator;
  for (const Field* field : m_fields) {
    const std::string cell = csv_cell(*field, reading);
    if (cell.find_first_of(",\"") == std::string::npos) {
      text += fmt::format("{}{}", separator, cell);
    } else {
      // CSV readers accept an opening quotation mark only directly after the comma.
      text += fmt::format("{}\"{}\"", trim(separator), replace_all(cell, "\"", "\"\""));
    }
    separator = ", ";
  }
  return text + "\n";
}

}  // namespace gpuready::monitor

#include "formats/json.h"
#include "report/render.h"

namespace gpuready::report {

std::string render_json(const Report& report) {
  formats::Json json = formats::Json::object();
  json["schema"] = 1;
  json["verdict"] = report.verdict();
  json["findings"] = formats::encode(report.findings);
  json["skipped"] = formats::encode(report.skipped);
  json["ignored"] = formats::encode(report.ignored);
  json["sections"] = formats::encode(report.sections);
  for (const auto& [name, text] : report.attachments) {
    json[name] = formats::parse_json(text).value();
  }
  return formats::json_text(json);
}

}  // namespace gpuready::report

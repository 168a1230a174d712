#include "health_file.h"

#include "json_document.h"

namespace bench::report {

bool is_health_report(const std::string& text) {
  // Inside a string the quotes would be escaped.
  return text.find("\"health_schema\":") != std::string::npos;
}

HealthReport health_from_text(const std::string& text, const io::Path& path) {
  std::string remedy = "give a file written by 'bench health --json'";
  try {
    const Json json = parse(text);
    if (!json.contains("health_schema") || !json.contains("checks")) throw Error("it is not a health check");
    if (json["health_schema"].is_number() && json["health_schema"] > kHealthSchema) {
      remedy = "update bench";
      throw Error("it has schema {}, and this bench reads up to {}", json["health_schema"].dump(),
                  kHealthSchema);
    }
    return from_json<HealthReport>(text);
  } catch (const Error& error) {
    throw Error("cannot use '{}': {}; {}", path.string(), error.what(), remedy);
  }
}

}  // namespace bench::report

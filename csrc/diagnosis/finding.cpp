#include "diagnosis/finding.h"

#include <cstdarg>
#include <cstdio>

namespace shmfast::diagnosis {

std::string formatted(const char* format, ...) {
  char text[400];
  va_list values;
  va_start(values, format);
  std::vsnprintf(text, sizeof text, format, values);
  va_end(values);
  return text;
}

std::string duration(double seconds) {
  if (seconds < 120) return formatted("%.3g s", seconds);
  std::string minutes = formatted("%.0f", seconds / 60);
  for (size_t end = minutes.size(); end > 3;) minutes.insert(end -= 3, ",");
  return minutes + " minutes";
}

std::string percent(double share) {
  return share < 0.1 ? formatted("%.2g%%", 100 * share) : formatted("%.0f%%", 100 * share);
}

}  // namespace shmfast::diagnosis

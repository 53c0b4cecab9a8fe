// Reads a flat object of numbers. The host writes settings with no spaces between tokens.

#include "settings.h"

#include <stdlib.h>
#include <string.h>

static bool read_number(char **cursor, const char *key, double *value) {
  if (strncmp(*cursor, key, strlen(key)) != 0) {
    return false;
  }
  char *digits = *cursor + strlen(key);
  *value = strtod(digits, cursor);
  return *cursor != digits;
}

bool settings_parse(const policy_string_t *json, settings_t *settings) {
  *settings = (settings_t){.threshold = 0.5, .default_priority = 0.5};
  char *cursor = memcpy(calloc(json->len + 1, 1), json->ptr, json->len);
  while (*cursor != '}' && *++cursor != '}') {
    if (!read_number(&cursor, "\"threshold\":", &settings->threshold) &&
        !read_number(&cursor, "\"default_priority\":", &settings->default_priority)) {
      return false;
    }
  }
  return true;
}

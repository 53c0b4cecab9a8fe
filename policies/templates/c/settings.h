#pragma once

#include "policy.h"

typedef struct {
  double threshold;
  double default_priority;
} settings_t;

// False if the JSON object has an unknown key, or a value that is not a number.
bool settings_parse(const policy_string_t *json, settings_t *settings);

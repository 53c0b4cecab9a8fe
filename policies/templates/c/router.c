// Spends native routing on messages whose priority reaches a threshold, and sends the rest as text.

#include <stdio.h>
#include <stdlib.h>

#include "policy.h"
#include "settings.h"

bool exports_modalgate_policy_router_validate(policy_string_t *json, policy_string_t *error) {
  settings_t settings;
  policy_string_dup(error, "`threshold` and `default_priority` are the settings, both numbers");
  return settings_parse(json, &settings);
}

static size_t accepted_parts(const modalgate_policy_types_agent_t *agent) {
  size_t count = 0;
  for (size_t part = 0; part < agent->accepts.len; part++) {
    count += agent->accepts.ptr[part];
  }
  return count;
}

void exports_modalgate_policy_router_route(exports_modalgate_policy_router_request_t *request,
                                           policy_string_t *json,
                                           exports_modalgate_policy_router_decision_t *decision) {
  settings_t settings;
  settings_parse(json, &settings);
  double priority = request->priority.is_some ? request->priority.val : settings.default_priority;
  bool important = priority >= settings.threshold;

  modalgate_policy_types_plan_t plan = {0};
  const modalgate_policy_types_agent_t *agents = request->agents.ptr;
  for (uint32_t agent = 1; agent < request->agents.len; agent++) {
    if (accepted_parts(&agents[agent]) > accepted_parts(&agents[plan.agent])) {
      plan.agent = agent;
    }
  }

  plan.actions.len = request->parts.len;
  plan.actions.ptr = calloc(plan.actions.len, sizeof *plan.actions.ptr);
  for (size_t index = 0; index < plan.actions.len; index++) {
    const modalgate_policy_types_part_t *part = &request->parts.ptr[index];
    bool is_file = part->transcodable && part->modality != MODALGATE_POLICY_TYPES_MODALITY_DATA;
    bool keep = important && agents[plan.agent].accepts.ptr[index];
    plan.actions.ptr[index].tag = is_file && !keep ? MODALGATE_POLICY_TYPES_ACTION_TRANSCODE
                                                   : MODALGATE_POLICY_TYPES_ACTION_NATIVE;
  }

  char reason[96];
  snprintf(reason, sizeof reason, "priority %g %s the threshold %g", priority,
           important ? "reaches" : "is below", settings.threshold);
  policy_string_dup(&plan.reason, reason);
  decision->tag = MODALGATE_POLICY_TYPES_DECISION_FORWARD;
  decision->val.forward = plan;
}

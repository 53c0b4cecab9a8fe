// Spends native routing on messages whose priority reaches a threshold, and sends the rest as text.

#include "modalgate.h"

static double threshold = 0.5, default_priority = 0.5;

static const mg_setting_t settings[] = {
    {"threshold", .number = &threshold},
    {"default_priority", .number = &default_priority},
    {0},
};

static mg_decision_t route(const mg_request_t *request) {
  double priority = request->has_priority ? request->priority : default_priority;
  bool important = priority >= threshold;
  const mg_agent_t *agent = mg_best_agent(request);
  mg_action_t *actions = mg_unchanged(request);
  for (size_t index = 0; index < request->part_count; index++) {
    const mg_part_t *part = &request->parts[index];
    actions[index] = important && mg_accepts(agent, part) ? mg_native() : mg_as_text(part);
  }
  const char *relation = important ? "reaches" : "is below";
  const char *reason = mg_format("priority %g %s the threshold %g", priority, relation, threshold);
  return mg_forward(request, actions, (mg_options_t){.agent = agent, .reason = reason});
}

MG_POLICY(.route = route, .settings = settings)

// The policy interface of wit/policy.wit in plain C. `modalgate policy new` wrote this file.
//
// Strings end in a zero byte, and a missing one is NULL. Nothing needs freeing, since an instance
// lives for one call. A function that can fail says why in `*error`, unless `error` is NULL.

#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "policy.h"

// In the order of wit/policy.wit.
typedef enum { MG_TEXT, MG_DATA, MG_AUDIO, MG_IMAGE, MG_VIDEO, MG_FILE } mg_modality_t;
typedef enum { MG_STAGE_REQUEST, MG_STAGE_ROUTE, MG_STAGE_FORWARD, MG_STAGE_REPLY } mg_stage_t;
typedef enum { MG_CONTENT, MG_FORBIDDEN, MG_OVERLOADED } mg_refusal_kind_t;
typedef enum { MG_DEBUG, MG_INFO, MG_WARN, MG_ERROR } mg_level_t;

typedef modalgate_policy_types_decision_t mg_decision_t;
typedef modalgate_policy_host_health_t mg_health_t;
typedef modalgate_policy_host_load_t mg_load_t;
typedef modalgate_policy_host_prices_t mg_prices_t;
typedef modalgate_policy_host_tally_t mg_tally_t;

// Strings

// Formats as printf does, into a new string.
__attribute__((format(printf, 1, 2))) static inline char *mg_format(const char *format, ...) {
  va_list arguments, again;
  va_start(arguments, format);
  va_copy(again, arguments);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  char *text = malloc(size);
  vsnprintf(text, size, format, again);
  va_end(again);
  va_end(arguments);
  return text;
}

// The text as a JSON string, with its quotes.
static inline char *mg_quote(const char *text) {
  char *json = malloc(strlen(text) * 6 + 3), *end = json;
  *end++ = '"';
  for (; *text; text++) {
    if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\') {
      end += sprintf(end, "\\u%04x", *text);
    } else {
      *end++ = *text;
    }
  }
  strcpy(end, "\"");
  return json;
}

// A zero byte becomes a space, so that a caller can hide nothing behind one.
static inline char *mg_from_wit(policy_string_t string) {
  char *text = calloc(string.len + 1, 1);
  for (size_t at = 0; at < string.len; at++) {
    text[at] = string.ptr[at] ? (char)string.ptr[at] : ' ';
  }
  return text;
}

// A copy, since the bindings free whatever a policy returns.
static inline policy_string_t mg_to_wit(const char *text) {
  policy_string_t string;
  policy_string_dup(&string, text ? text : "");
  return string;
}

static inline policy_string_t *mg_argument(const char *text) {
  if (!text) {
    return NULL;
  }
  policy_string_t *string = malloc(sizeof *string);
  policy_string_set(string, text);
  return string;
}

static inline char *mg_from_option(policy_option_string_t option) {
  return option.is_some ? mg_from_wit(option.val) : NULL;
}

// The list ends in NULL.
static inline const char **mg_from_list(policy_list_string_t list) {
  const char **texts = calloc(list.len + 1, sizeof *texts);
  for (size_t at = 0; at < list.len; at++) {
    texts[at] = mg_from_wit(list.ptr[at]);
  }
  return texts;
}

static inline bool mg_succeeded(bool is_ok, const policy_string_t *why, const char **error) {
  if (!is_ok && error) {
    *error = mg_from_wit(*why);
  }
  return is_ok;
}

// What a policy is told. Lists of modes and of conversions end in NULL.

typedef struct {
  uint32_t index;
  mg_modality_t modality;
  const char *media_type, *filename, *url;
  // In bytes, and 0 for a part that is given by URL.
  uint64_t size;
  bool transcodable, is_file;
} mg_part_t;

typedef struct {
  uint32_t index;
  const char *name, **input_modes, **output_modes;
  const bool *accepts;
} mg_agent_t;

typedef struct {
  const mg_part_t *parts;
  const mg_agent_t *agents;
  size_t part_count, agent_count;
  bool has_priority;
  double priority;
  const char *caller, *context_id, **accepted_output_modes;
} mg_request_t;

typedef struct {
  const char *agent, *reason, *message;
} mg_attempt_t;

typedef struct {
  const char *path, *value;
} mg_field_t;

// A text part's text, or a data part's JSON. It is empty for a file.
static inline const char *mg_text(const mg_part_t *part) {
  policy_string_t text;
  return modalgate_policy_host_text(part->index, &text) ? mg_from_wit(text) : "";
}

// Up to `length` bytes of an inline file, as `.ptr` and `.len`.
static inline policy_list_u8_t mg_read(const mg_part_t *part, uint64_t offset, uint32_t length) {
  policy_list_u8_t bytes;
  modalgate_policy_host_bytes(part->index, offset, length, &bytes);
  return bytes;
}

// As JSON.
static inline const char *mg_part_metadata(const mg_part_t *part, const char *key) {
  policy_option_string_t json;
  json.is_some = modalgate_policy_host_part_metadata(part->index, mg_argument(key), &json.val);
  return mg_from_option(json);
}

// The file's text, from the named transcoder or, for NULL, the usual one.
static inline const char *mg_transcript(const mg_part_t *part, const char *transcoder,
                                        const char **error) {
  policy_string_t text, why;
  bool is_ok = modalgate_policy_host_transcript(part->index, mg_argument(transcoder), &text, &why);
  return mg_succeeded(is_ok, &why, error) ? mg_from_wit(text) : NULL;
}

// The words in the file, as the text that mg_mask takes ranges of.
static inline const char *mg_file_text(const mg_part_t *part, const char **error) {
  policy_string_t text, why;
  bool is_ok = modalgate_policy_host_file_text(part->index, &text, &why);
  return mg_succeeded(is_ok, &why, error) ? mg_from_wit(text) : NULL;
}

// False if the transcoder does not take the part.
static inline bool mg_transcoder_load(const mg_part_t *part, const char *transcoder,
                                      mg_load_t *load) {
  return modalgate_policy_host_transcoder_load(part->index, mg_argument(transcoder), load);
}

// The media types that mg_convert can turn this part into.
static inline const char **mg_conversions(const mg_part_t *part) {
  policy_list_string_t media_types;
  modalgate_policy_host_conversions(part->index, &media_types);
  return mg_from_list(media_types);
}

// Whether the agent's card declares the part's media type. It is always true for text.
static inline bool mg_accepts(const mg_agent_t *agent, const mg_part_t *part) {
  return agent->accepts[part->index];
}

// As JSON.
static inline const char *mg_card(const mg_agent_t *agent) {
  policy_string_t json;
  return modalgate_policy_host_card(agent->index, &json) ? mg_from_wit(json) : NULL;
}

static inline mg_health_t mg_health(const mg_agent_t *agent) {
  mg_health_t health = {0};
  modalgate_policy_host_agent_health(agent->index, &health);
  return health;
}

// What the part would cost at this agent. `.as_text.is_some` is false if it cannot be transcoded.
static inline mg_prices_t mg_price(const mg_agent_t *agent, const mg_part_t *part) {
  mg_prices_t prices;
  modalgate_policy_host_price(part->index, agent->index, &prices);
  return prices;
}

// The first of the agents that accept the most parts.
static inline const mg_agent_t *mg_best_agent(const mg_request_t *request) {
  size_t best = 0, most = 0;
  for (size_t agent = 0; agent < request->agent_count; agent++) {
    size_t accepted = 0;
    for (size_t part = 0; part < request->part_count; part++) {
      accepted += request->agents[agent].accepts[part];
    }
    if (accepted > most) {
      best = agent;
      most = accepted;
    }
  }
  return &request->agents[best];
}

// A value of the message's metadata, or else of the request's, as JSON.
static inline const char *mg_metadata(const char *key) {
  policy_string_t json;
  return modalgate_policy_host_metadata(mg_argument(key), &json) ? mg_from_wit(json) : NULL;
}

static inline const char *mg_header(const char *name) {
  policy_string_t value;
  return modalgate_policy_host_header(mg_argument(name), &value) ? mg_from_wit(value) : NULL;
}

// A claim of the caller's verified JWT, as JSON.
static inline const char *mg_claim(const char *name) {
  policy_string_t json;
  return modalgate_policy_host_claim(mg_argument(name), &json) ? mg_from_wit(json) : NULL;
}

static inline mg_stage_t mg_stage(void) { return modalgate_policy_host_current_stage(); }

static inline bool mg_continues_task(void) { return modalgate_policy_host_continues_task(); }

// The earlier attempts, when the message is being decided again.
static inline const mg_attempt_t *mg_attempts(size_t *count) {
  modalgate_policy_host_list_attempt_t list;
  modalgate_policy_host_attempts(&list);
  mg_attempt_t *attempts = calloc(list.len, sizeof *attempts);
  for (size_t at = 0; at < list.len; at++) {
    attempts[at].agent = mg_from_wit(list.ptr[at].agent);
    attempts[at].reason = mg_from_wit(list.ptr[at].reason);
    attempts[at].message = mg_from_wit(list.ptr[at].message);
  }
  *count = list.len;
  return attempts;
}

// All that the sender wrote outside the parts' content, such as metadata and file names.
static inline const mg_field_t *mg_fields(size_t *count) {
  modalgate_policy_host_list_field_t list;
  modalgate_policy_host_fields(&list);
  mg_field_t *fields = calloc(list.len, sizeof *fields);
  for (size_t at = 0; at < list.len; at++) {
    fields[at].path = mg_from_wit(list.ptr[at].path);
    fields[at].value = mg_from_wit(list.ptr[at].value);
  }
  *count = list.len;
  return fields;
}

// The task that the message or the reply belongs to, once it has one.
static inline const char *mg_task_id(void) {
  policy_string_t id;
  return modalgate_policy_host_task_id(&id) ? mg_from_wit(id) : NULL;
}

// Whether the parts are the agent's, and not the caller's or their echo in a history.
static inline bool mg_from_agent(void) { return modalgate_policy_host_from_agent(); }

// Whether more of this text will follow. The `release` option says how much of it may go on.
static inline bool mg_is_unfinished(void) { return modalgate_policy_host_is_unfinished(); }

// What becomes of each part

typedef struct {
  uint8_t tag;
  // The transcoder, the text, the parts, or the conversion or the masks of a native part.
  const char *value;
} mg_action_t;

// Forwards the part as it came.
static inline mg_action_t mg_native(void) {
  return (mg_action_t){MODALGATE_POLICY_TYPES_ACTION_NATIVE, NULL};
}

// Forwards the part as text, from the named transcoder or, for NULL, the usual one.
static inline mg_action_t mg_transcode(const char *transcoder) {
  return (mg_action_t){MODALGATE_POLICY_TYPES_ACTION_TRANSCODE, transcoder};
}

// Transcodes a file that has a transcoder, and forwards any other part as it came.
static inline mg_action_t mg_as_text(const mg_part_t *part) {
  return part->transcodable && part->is_file ? mg_transcode(NULL) : mg_native();
}

// Forwards this text in the part's place.
static inline mg_action_t mg_replace(const char *text) {
  return (mg_action_t){MODALGATE_POLICY_TYPES_ACTION_REPLACE, text};
}

// Forwards this JSON array of A2A 1.0 parts in the part's place.
static inline mg_action_t mg_rewrite(const char *parts) {
  return (mg_action_t){MODALGATE_POLICY_TYPES_ACTION_REWRITE, parts};
}

static inline mg_action_t mg_omit(void) {
  return (mg_action_t){MODALGATE_POLICY_TYPES_ACTION_OMIT, NULL};
}

// Forwards the file in another format. Unless it is 0, `max_side` scales a picture down, in pixels.
static inline mg_action_t mg_convert(const char *media_type, uint32_t max_side) {
  const char *side = max_side ? mg_format("%u", max_side) : "null";
  const char *json = mg_format("{\"mediaType\":%s,\"maxSide\":%s}", mg_quote(media_type), side);
  return (mg_action_t){MODALGATE_POLICY_TYPES_ACTION_NATIVE, json};
}

// In bytes.
typedef struct {
  size_t start, end;
} mg_range_t;

// Forwards the file without its hidden data, and without the words at these ranges of its text.
static inline mg_action_t mg_mask(const mg_range_t *ranges, size_t count) {
  const size_t room = 32 * count + 3;
  char *json = malloc(room);
  size_t length = (size_t)snprintf(json, room, "[");
  for (size_t at = 0; at < count; at++) {
    length += (size_t)snprintf(json + length, room - length, "%s[%zu,%zu]", at ? "," : "",
                               ranges[at].start, ranges[at].end);
  }
  snprintf(json + length, room - length, "]");
  return (mg_action_t){MODALGATE_POLICY_TYPES_ACTION_NATIVE, json};
}

// The actions that forward every part as it came, for a policy to change.
static inline mg_action_t *mg_unchanged(const mg_request_t *request) {
  return calloc(request->part_count, sizeof(mg_action_t));
}

// What becomes of the message

// A new text for the field at this index of mg_fields.
typedef struct {
  size_t index;
  const char *text;
} mg_edit_t;

typedef struct {
  // By default, the first on offer.
  const mg_agent_t *agent;
  const char *reason, *label;
  // Names and values by turns, and then NULL.
  const char *const *headers;
  bool retry;
  // The list ends in {0}. With a list, even an empty one, a data part that is rewritten as one data
  // part keeps its metadata.
  const mg_edit_t *fields;
  // Marks this decision's counts as a quota: a message counts once, and not at all if a policy
  // refuses it before it reaches an agent.
  bool quota;
  // Marks them instead as a guess of the message's cost, which replaces them once it is known.
  bool cost_quota;
  // How many bytes of unfinished text go on now. Without it, none do.
  const size_t *release;
  // Unless it is 0, the chance with which the policy chose this plan. It is at most 1.
  double probability;
} mg_options_t;

// Adds a member to a JSON object, or starts one if `object` is NULL.
static inline const char *mg_with(const char *object, const char *key, const char *json) {
  return object ? mg_format("%.*s,%s:%s}", (int)strlen(object) - 1, object, mg_quote(key), json)
                : mg_format("{%s:%s}", mg_quote(key), json);
}

// As a JSON object. The sender picks how many there are, and mg_with would copy it for each one.
static inline const char *mg_edits_json(const mg_edit_t *edits) {
  size_t size = sizeof "{}";
  for (const mg_edit_t *edit = edits; edit->text; edit++) {
    size += sizeof ",\"4294967295\":" + strlen(mg_quote(edit->text));
  }
  char *json = malloc(size), *end = json;
  *end++ = '{';
  for (const mg_edit_t *edit = edits; edit->text; edit++) {
    end +=
        sprintf(end, "%s\"%zu\":%s", edit == edits ? "" : ",", edit->index, mg_quote(edit->text));
  }
  strcpy(end, "}");
  return json;
}

static inline mg_decision_t mg_plan(const char *json, mg_options_t options) {
  const char *headers = NULL;
  for (const char *const *pair = options.headers; pair && *pair; pair += 2) {
    headers = mg_with(headers, pair[0], mg_quote(pair[1]));
  }
  json = headers ? mg_with(json, "headers", headers) : json;
  json = options.label ? mg_with(json, "label", mg_quote(options.label)) : json;
  json = options.retry ? mg_with(json, "retry", "true") : json;
  json = options.fields ? mg_with(json, "fields", mg_edits_json(options.fields)) : json;
  const char *quota = options.cost_quota ? "\"cost\"" : options.quota ? "true" : NULL;
  json = quota ? mg_with(json, "quota", quota) : json;
  json = options.release ? mg_with(json, "release", mg_format("%zu", *options.release)) : json;
  if (options.probability != 0) {
    json = mg_with(json, "probability", mg_format("%.17g", options.probability));
  }
  return (mg_decision_t){.tag = MODALGATE_POLICY_TYPES_DECISION_FORWARD,
                         .val.forward = {.agent = options.agent ? options.agent->index : 0,
                                         .reason = mg_to_wit(options.reason),
                                         .options = {json != NULL, mg_to_wit(json)}}};
}

// Sends the message on, with one action for each part.
static inline mg_decision_t mg_forward(const mg_request_t *request, const mg_action_t *actions,
                                       mg_options_t options) {
  modalgate_policy_types_action_t *plain = calloc(request->part_count, sizeof *plain);
  const char *conversions = NULL, *masks = NULL;
  for (size_t at = 0; at < request->part_count; at++) {
    const char *value = actions[at].value;
    plain[at].tag = actions[at].tag;
    if (plain[at].tag == MODALGATE_POLICY_TYPES_ACTION_TRANSCODE) {
      plain[at].val.transcode = (policy_option_string_t){value != NULL, mg_to_wit(value)};
    } else if (plain[at].tag == MODALGATE_POLICY_TYPES_ACTION_REPLACE) {
      plain[at].val.replace = mg_to_wit(value);
    } else if (plain[at].tag == MODALGATE_POLICY_TYPES_ACTION_REWRITE) {
      plain[at].val.rewrite = mg_to_wit(value);
    } else if (value && value[0] == '[') {
      masks = mg_with(masks, mg_format("%zu", at), value);
    } else if (value) {
      conversions = mg_with(conversions, mg_format("%zu", at), value);
    }
  }
  const char *json = conversions ? mg_with(NULL, "convert", conversions) : NULL;
  mg_decision_t decision = mg_plan(masks ? mg_with(json, "mask", masks) : json, options);
  decision.val.forward.actions = (modalgate_policy_types_list_action_t){plain, request->part_count};
  return decision;
}

// Replies with this JSON array of A2A 1.0 parts, and asks no agent.
static inline mg_decision_t mg_answer_parts(const char *parts, mg_options_t options) {
  return mg_plan(mg_with(NULL, "answer", parts), options);
}

// Replies with this text, and asks no agent.
static inline mg_decision_t mg_answer(const char *text, mg_options_t options) {
  return mg_answer_parts(mg_format("[{\"text\":%s}]", mg_quote(text)), options);
}

// Refuses the message. The caller sees `message`.
static inline mg_decision_t mg_reject(const char *message, mg_refusal_kind_t kind) {
  return (mg_decision_t){.tag = MODALGATE_POLICY_TYPES_DECISION_REJECT,
                         .val.reject = {kind, mg_to_wit(message)}};
}

// What a policy may ask of the host

static inline void mg_log(mg_level_t level, const char *message) {
  modalgate_policy_host_log(level, mg_argument(message));
}

static inline void mg_set_reply_header(const char *name, const char *value) {
  modalgate_policy_host_set_reply_header(mg_argument(name), mg_argument(value));
}

static inline const char *mg_state_get(const char *key) {
  policy_string_t value;
  return modalgate_policy_host_state_get(mg_argument(key), &value) ? mg_from_wit(value) : NULL;
}

// Keeps a value for that long or, for NULL, forgets the key.
static inline bool mg_state_set(const char *key, const char *value, uint32_t seconds,
                                const char **error) {
  policy_string_t why;
  bool is_ok = modalgate_policy_host_state_set(mg_argument(key), mg_argument(value), seconds, &why);
  return mg_succeeded(is_ok, &why, error);
}

// The same for a value that is encrypted in the store, and that the admin API never shows.
static inline bool mg_state_set_secret(const char *key, const char *value, uint32_t seconds,
                                       const char **error) {
  policy_string_t why;
  bool is_ok =
      modalgate_policy_host_state_set_secret(mg_argument(key), mg_argument(value), seconds, &why);
  return mg_succeeded(is_ok, &why, error);
}

typedef struct {
  const char *kind;
  mg_range_t range;
  float score;
} mg_entity_t;

// The names in a text, followed by one whose `kind` is NULL.
static inline const mg_entity_t *mg_entities(const char *text, const char **error) {
  modalgate_policy_host_list_entity_t found;
  policy_string_t why;
  if (!mg_succeeded(modalgate_policy_host_entities(mg_argument(text), &found, &why), &why, error)) {
    return NULL;
  }
  mg_entity_t *entities = calloc(found.len + 1, sizeof *entities);
  for (size_t at = 0; at < found.len; at++) {
    const modalgate_policy_host_entity_t *it = &found.ptr[at];
    entities[at] = (mg_entity_t){mg_from_wit(it->kind), {it->start, it->end}, it->score};
  }
  return entities;
}

// Adds to the key's total in the present window of `seconds`, and gives it in `*total`.
static inline bool mg_count(const char *key, double amount, uint32_t seconds, double *total,
                            const char **error) {
  policy_string_t why;
  bool is_ok = modalgate_policy_host_count(mg_argument(key), amount, seconds, total, &why);
  return mg_succeeded(is_ok, &why, error);
}

static inline mg_tally_t mg_outcomes(const char *label, const char *metric) {
  mg_tally_t tally;
  modalgate_policy_host_outcomes(mg_argument(label), mg_argument(metric), &tally);
  return tally;
}

// Gives this message a value for a metric, as feedback would.
static inline void mg_record_metric(const char *metric, double value) {
  modalgate_policy_host_record_metric(mg_argument(metric), value);
}

// Posts the JSON `body` or, for NULL, makes a GET. It gives the reply's body, and its `*status`.
static inline const char *mg_call_service(const char *service, const char *path, const char *body,
                                          uint16_t *status, const char **error) {
  modalgate_policy_host_response_t reply = {0};
  policy_string_t why;
  bool is_ok = modalgate_policy_host_call_service(mg_argument(service), mg_argument(path),
                                                  mg_argument(body), &reply, &why);
  *status = reply.status;
  return mg_succeeded(is_ok, &why, error) ? mg_from_wit(reply.body) : NULL;
}

// How close in meaning each of the `count` candidates is to the text, from -1 to 1.
static inline const float *mg_similarity(const char *text, const char *const *candidates,
                                         size_t count, const char **error) {
  policy_list_string_t list = {calloc(count, sizeof(policy_string_t)), count};
  for (size_t at = 0; at < count; at++) {
    policy_string_set(&list.ptr[at], candidates[at]);
  }
  policy_list_f32_t scores;
  policy_string_t why;
  bool is_ok = modalgate_policy_host_similarity(mg_argument(text), &list, &scores, &why);
  return mg_succeeded(is_ok, &why, error) ? scores.ptr : NULL;
}

// The text's vector, of length 1, which has `*count` numbers.
static inline const float *mg_embed(const char *text, size_t *count, const char **error) {
  policy_list_f32_t vector = {0};
  policy_string_t why;
  bool is_ok = modalgate_policy_host_embed(mg_argument(text), &vector, &why);
  *count = vector.len;
  return mg_succeeded(is_ok, &why, error) ? vector.ptr : NULL;
}

// Settings. The host writes them as valid JSON, with no spaces between tokens.

// A setting's name, and the one variable that gets its value. The variable starts as the default.
typedef struct {
  const char *name;
  double *number;
  bool *boolean;
  const char **string;
  // A value of any type, such as a list, as JSON.
  const char **json;
} mg_setting_t;

// Gives the colon, comma or brace that ends the key or the value at `json`.
static inline char *mg_skip_json(char *json) {
  bool is_quoted = false;
  for (int depth = 0; is_quoted || depth > 0 || !strchr(":,}", *json); json++) {
    if (*json == '\\') {
      json++;
    } else if (*json == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted) {
      depth += (*json == '[' || *json == '{') - (*json == ']' || *json == '}');
    }
  }
  return json;
}

// Decodes a JSON string in place. The host uses \u only for control characters.
static inline char *mg_unquote(char *json) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  char *end = json;
  for (const char *next = json + 1; *next != '"'; next++) {
    if (*next != '\\') {
      *end++ = *next;
    } else if (*++next == 'u') {
      *end++ = (char)strtol((char[]){next[3], next[4], 0}, NULL, 16);
      next += 4;
    } else {
      *end++ = meanings[strchr(letters, *next) - letters];
    }
  }
  *end = 0;
  return json;
}

// Gives NULL, or else what the value must be.
static inline const char *mg_assign(const mg_setting_t *setting, char *json) {
  if (setting->number) {
    char *end;
    *setting->number = strtod(json, &end);
    return end > json ? NULL : "a number";
  }
  if (setting->boolean) {
    *setting->boolean = *json == 't';
    return *json == 't' || *json == 'f' ? NULL : "true or false";
  }
  if (setting->string) {
    *setting->string = *json == '"' ? mg_unquote(json) : NULL;
    return *setting->string ? NULL : "a string";
  }
  *setting->json = json;
  return NULL;
}

// Gives NULL, or else why the settings are refused.
static inline const char *mg_read_settings(policy_string_t json, const mg_setting_t *settings) {
  for (char *key = mg_from_wit(json) + 1; *key == '"';) {
    char *value = mg_skip_json(key) + 1, *end = mg_skip_json(value);
    *end = 0;
    const char *name = mg_unquote(key);
    const mg_setting_t *setting = settings;
    while (setting && setting->name && strcmp(setting->name, name) != 0) {
      setting++;
    }
    if (!setting || !setting->name) {
      return mg_format("`%s` is not a setting", name);
    }
    const char *expected = mg_assign(setting, value);
    if (expected) {
      return mg_format("`%s` must be %s", name, expected);
    }
    key = end + 1;
  }
  return NULL;
}

// Exporting the policy

typedef struct {
  mg_decision_t (*route)(const mg_request_t *request);
  // Optional. The list ends in {0}.
  const mg_setting_t *settings;
  // Optional. It runs once the settings are read, and gives NULL or else why they are refused.
  const char *(*check)(void);
} mg_policy_t;

static inline bool mg_validate(mg_policy_t policy, policy_string_t json, policy_string_t *error) {
  const char *why = mg_read_settings(json, policy.settings);
  why = !why && policy.check ? policy.check() : why;
  *error = mg_to_wit(why);
  return !why;
}

static inline mg_decision_t mg_route(mg_policy_t policy, modalgate_policy_types_request_t *request,
                                     policy_string_t json) {
  mg_part_t *parts = calloc(request->parts.len, sizeof *parts);
  for (uint32_t at = 0; at < request->parts.len; at++) {
    const modalgate_policy_types_part_t *part = &request->parts.ptr[at];
    parts[at] = (mg_part_t){.index = at,
                            .modality = part->modality,
                            .media_type = mg_from_wit(part->media_type),
                            .filename = mg_from_option(part->filename),
                            .url = mg_from_option(part->url),
                            .size = part->size.is_some ? part->size.val : 0,
                            .transcodable = part->transcodable,
                            .is_file = part->modality != MG_TEXT && part->modality != MG_DATA};
  }
  mg_agent_t *agents = calloc(request->agents.len, sizeof *agents);
  for (uint32_t at = 0; at < request->agents.len; at++) {
    const modalgate_policy_types_agent_t *agent = &request->agents.ptr[at];
    agents[at] = (mg_agent_t){.index = at,
                              .name = mg_from_wit(agent->name),
                              .input_modes = mg_from_list(agent->input_modes),
                              .output_modes = mg_from_list(agent->output_modes),
                              .accepts = agent->accepts.ptr};
  }
  mg_read_settings(json, policy.settings);
  return policy.route(&(mg_request_t){
      .parts = parts,
      .agents = agents,
      .part_count = request->parts.len,
      .agent_count = request->agents.len,
      .has_priority = request->priority.is_some,
      .priority = request->priority.is_some ? request->priority.val : 0,
      .caller = mg_from_option(request->caller),
      .context_id = mg_from_option(request->context_id),
      .accepted_output_modes = mg_from_list(request->accepted_output_modes),
  });
}

// Makes the component's policy from the fields of an mg_policy_t. Use it in one file.
#define MG_POLICY(...)                                                                             \
  bool exports_modalgate_policy_router_validate(policy_string_t *mg_json,                          \
                                                policy_string_t *mg_error) {                       \
    return mg_validate((mg_policy_t){__VA_ARGS__}, *mg_json, mg_error);                            \
  }                                                                                                \
  void exports_modalgate_policy_router_route(modalgate_policy_types_request_t *mg_request,         \
                                             policy_string_t *mg_json, mg_decision_t *mg_result) { \
    *mg_result = mg_route((mg_policy_t){__VA_ARGS__}, mg_request, *mg_json);                       \
  }

// Package modalgate is the policy interface of wit/policy.wit in plain Go.
// `modalgate policy new` wrote this file.
package modalgate

import (
	"encoding/json"
	"errors"
	"strings"

	wit "go.bytecodealliance.org/pkg/wit/types"
	host "policy/bindings/modalgate_policy_host"
	types "policy/bindings/modalgate_policy_types"
)

type (
	Attempt  = host.Attempt
	Decision = types.Decision
	Entity   = host.Entity
	Field    = host.Field
	Health   = host.Health
	Load     = host.Load
	Prices   = host.Prices
	Response = host.Response
	Tally    = host.Tally
)

const (
	ModalityText  = types.ModalityText
	ModalityData  = types.ModalityData
	ModalityAudio = types.ModalityAudio
	ModalityImage = types.ModalityImage
	ModalityVideo = types.ModalityVideo
	ModalityFile  = types.ModalityFile

	StageRequest = host.StageRequest
	StageRoute   = host.StageRoute
	StageForward = host.StageForward
	StageReply   = host.StageReply

	Content    = types.RefusalKindContent
	Forbidden  = types.RefusalKindForbidden
	Overloaded = types.RefusalKindOverloaded

	LevelDebug = host.LevelDebug
	LevelInfo  = host.LevelInfo
	LevelWarn  = host.LevelWarn
	LevelError = host.LevelError
)

// What a policy is told

// Part is one part of the message. Its content is fetched from the host when it is asked for.
type Part struct {
	types.Part
	Index uint32
}

func (part Part) IsFile() bool {
	return part.Modality != ModalityText && part.Modality != ModalityData
}

// Text is a text part's text, or a data part's JSON. It is empty for a file.
func (part Part) Text() string {
	return host.Text(part.Index).SomeOr("")
}

// Data decodes a data part into target, and reports whether it could.
func (part Part) Data(target any) bool {
	return part.Modality == ModalityData && decode(host.Text(part.Index), target)
}

// Read gives up to length bytes of an inline file. A file that is given by URL has none.
func (part Part) Read(offset uint64, length uint32) []byte {
	return host.Bytes(part.Index, offset, length)
}

// Metadata decodes a value of the part's metadata into target, and reports whether it could.
func (part Part) Metadata(key string, target any) bool {
	return decode(host.PartMetadata(part.Index, key), target)
}

// Transcript is the file's text, from the named transcoder or, for "", the usual one.
func (part Part) Transcript(transcoder string) (string, error) {
	return fromResult(host.Transcript(part.Index, nonEmpty(transcoder)))
}

// FileText is the words in the file, as the text that Mask takes ranges of.
func (part Part) FileText() (string, error) {
	return fromResult(host.FileText(part.Index))
}

// TranscoderLoad reports false if the transcoder does not take the part.
func (part Part) TranscoderLoad(transcoder string) (Load, bool) {
	return fromOption(host.TranscoderLoad(part.Index, nonEmpty(transcoder)))
}

// Conversions are the media types that Convert can turn this part into.
func (part Part) Conversions() []string {
	return host.Conversions(part.Index)
}

// Agent is an agent that the message may go to.
type Agent struct {
	types.Agent
	Index uint32
}

// Accepts reports whether the agent's card declares the part's media type. It is always true for text.
func (agent Agent) Accepts(part Part) bool {
	return agent.Agent.Accepts[part.Index]
}

// Card decodes the agent's card into target, and reports whether it could.
func (agent Agent) Card(target any) bool {
	return decode(host.Card(agent.Index), target)
}

func (agent Agent) Health() Health {
	return host.AgentHealth(agent.Index).Some()
}

// Price is what the part would cost at this agent. AsText is none if it cannot be transcoded.
func (agent Agent) Price(part Part) Prices {
	return host.Price(part.Index, agent.Index)
}

type Request struct {
	types.Request
	Parts  []Part
	Agents []Agent
}

// Text is the text parts, joined by line breaks.
func (request Request) Text() string {
	var texts []string
	for _, part := range request.Parts {
		if part.Modality == ModalityText {
			texts = append(texts, part.Text())
		}
	}
	return strings.Join(texts, "\n")
}

// BestAgent is the first of the agents that accept the most parts.
func (request Request) BestAgent() (best Agent) {
	most := -1
	for _, agent := range request.Agents {
		accepted := 0
		for _, part := range request.Parts {
			if agent.Accepts(part) {
				accepted++
			}
		}
		if accepted > most {
			best, most = agent, accepted
		}
	}
	return best
}

// Unchanged gives the actions that forward every part as it came.
func (request Request) Unchanged() []Action {
	return make([]Action, len(request.Parts))
}

// Metadata decodes a value of the message's metadata, or else of the request's, into target.
func (Request) Metadata(key string, target any) bool {
	return decode(host.Metadata(key), target)
}

func (Request) Header(name string) (string, bool) {
	return fromOption(host.Header(name))
}

// Claim decodes a claim of the caller's verified JWT into target, and reports whether it could.
func (Request) Claim(name string, target any) bool {
	return decode(host.Claim(name), target)
}

func (Request) Stage() host.Stage {
	return host.CurrentStage()
}

func (Request) ContinuesTask() bool {
	return host.ContinuesTask()
}

// Attempts are the earlier attempts, when the message is being decided again.
func (Request) Attempts() []Attempt {
	return host.Attempts()
}

// Fields are all that the sender wrote outside the parts' content, such as metadata and file names.
func (Request) Fields() []Field {
	return host.Fields()
}

// TaskId is the task that the message or the reply belongs to. It reports false until there is one.
func (Request) TaskId() (string, bool) {
	return fromOption(host.TaskId())
}

// FromAgent reports whether the parts are the agent's, and not the caller's or their echo in a history.
func (Request) FromAgent() bool {
	return host.FromAgent()
}

// IsUnfinished reports whether more of this text will follow. Options.Release says how much of it may go on.
func (Request) IsUnfinished() bool {
	return host.IsUnfinished()
}

// What becomes of each part

// Action is what becomes of one part. Its zero value is Native.
type Action struct {
	action     types.Action
	conversion *conversion
	mask       [][]int
}

type conversion struct {
	MediaType string `json:"mediaType"`
	MaxSide   uint32 `json:"maxSide,omitempty"`
}

// Native forwards the part as it came.
func Native() Action {
	return Action{action: types.MakeActionNative()}
}

// Transcode forwards the part as text, from the named transcoder or, for "", the usual one.
// The plan fails if the transcoder does not take the part.
func Transcode(transcoder string) Action {
	return Action{action: types.MakeActionTranscode(nonEmpty(transcoder))}
}

// AsText transcodes a file that has a transcoder, and forwards any other part as it came.
func AsText(part Part) Action {
	if part.Transcodable && part.IsFile() {
		return Transcode("")
	}
	return Native()
}

// Replace forwards this text in the part's place.
func Replace(text string) Action {
	return Action{action: types.MakeActionReplace(text)}
}

// Rewrite forwards these A2A 1.0 parts in the part's place.
func Rewrite(parts ...map[string]any) Action {
	return Action{action: types.MakeActionRewrite(encode(append([]map[string]any{}, parts...)))}
}

func Omit() Action {
	return Action{action: types.MakeActionOmit()}
}

// Convert forwards the file in another format. Unless it is 0, maxSide scales a picture down, in pixels.
func Convert(mediaType string, maxSide uint32) Action {
	return Action{action: types.MakeActionNative(), conversion: &conversion{mediaType, maxSide}}
}

// Mask forwards the file without its hidden data, and without the words at these ranges of its
// FileText. Each is a start and an end, as FindAllStringIndex gives them.
func Mask(ranges [][]int) Action {
	return Action{action: types.MakeActionNative(), mask: append([][]int{}, ranges...)}
}

// What becomes of the message

// Options are the rest of a plan. With no Agent, the first on offer gets the message.
type Options struct {
	Agent   Agent
	Reason  string
	Headers map[string]string
	Label   string
	Retry   bool
	// Fields has new texts, by index in Request.Fields. With a map that is not nil, even an empty
	// one, a data part that is rewritten as one data part keeps its metadata.
	Fields map[int]string
	// Quota marks this decision's counts as a quota: a message counts once, and not at all if a
	// policy refuses it before it reaches an agent.
	Quota bool
	// CostQuota marks them instead as a guess of the message's cost, which replaces them once it is known.
	CostQuota bool
	// Release is how many bytes of unfinished text go on now. Without it, none do.
	Release *int
	// Probability, unless it is 0, is the chance with which the policy chose this plan. It is at most 1.
	Probability float64
}

// Forward sends the message on, with one action for each part.
func Forward(actions []Action, options Options) Decision {
	plain, conversions := make([]types.Action, len(actions)), map[int]*conversion{}
	masks := map[int][][]int{}
	for index, action := range actions {
		plain[index] = action.action
		if action.conversion != nil {
			conversions[index] = action.conversion
		}
		if action.mask != nil {
			masks[index] = action.mask
		}
	}
	members := map[string]any{}
	if len(masks) > 0 {
		members["mask"] = masks
	}
	if len(conversions) > 0 {
		members["convert"] = conversions
	}
	return options.plan(plain, members)
}

// Answer replies with this text, and asks no agent.
func Answer(text string, options Options) Decision {
	return AnswerParts([]map[string]any{{"text": text}}, options)
}

// AnswerParts replies with these A2A 1.0 parts, and asks no agent.
func AnswerParts(parts []map[string]any, options Options) Decision {
	return options.plan(nil, map[string]any{"answer": append([]map[string]any{}, parts...)})
}

// Reject refuses the message as Content, Forbidden or Overloaded. The caller sees message.
func Reject(message string, kind types.RefusalKind) Decision {
	return types.MakeDecisionReject(types.Refusal{Kind: kind, Message: message})
}

func (options Options) plan(actions []types.Action, members map[string]any) Decision {
	if len(options.Headers) > 0 {
		members["headers"] = options.Headers
	}
	if options.Label != "" {
		members["label"] = options.Label
	}
	if options.Retry {
		members["retry"] = true
	}
	if options.Fields != nil {
		members["fields"] = options.Fields
	}
	if options.CostQuota {
		members["quota"] = "cost"
	} else if options.Quota {
		members["quota"] = true
	}
	if options.Release != nil {
		members["release"] = *options.Release
	}
	if options.Probability != 0 {
		members["probability"] = options.Probability
	}
	plan := types.Plan{Agent: options.Agent.Index, Actions: actions, Reason: options.Reason}
	if len(members) > 0 {
		plan.Options = wit.Some(encode(members))
	}
	return types.MakeDecisionForward(plan)
}

// What a policy may ask of the host

func Log(level host.Level, message string) {
	host.Log(level, message)
}

func SetReplyHeader(name, value string) {
	host.SetReplyHeader(name, value)
}

func StateGet(key string) (string, bool) {
	return fromOption(host.StateGet(key))
}

// StateSet keeps a value for that long. With 0 seconds, it forgets the key.
func StateSet(key, value string, seconds uint32) error {
	_, err := fromResult(host.StateSet(key, wit.Some(value), seconds))
	return err
}

// StateSetSecret is StateSet for a value that is encrypted in the store, and that the admin API never shows.
func StateSetSecret(key, value string, seconds uint32) error {
	_, err := fromResult(host.StateSetSecret(key, value, seconds))
	return err
}

// Entities are the names in a text.
func Entities(text string) ([]Entity, error) {
	return fromResult(host.Entities(text))
}

// Count adds to the key's total in the present window of seconds, and gives the total.
func Count(key string, amount float64, seconds uint32) (float64, error) {
	return fromResult(host.Count(key, amount, seconds))
}

func Outcomes(label, metric string) Tally {
	return host.Outcomes(label, metric)
}

// RecordMetric gives this message a value for a metric, as feedback would.
func RecordMetric(metric string, value float64) {
	host.RecordMetric(metric, value)
}

// CallService posts body as JSON, or makes a GET if it is nil.
func CallService(service, path string, body any) (Response, error) {
	encoded := wit.None[string]()
	if body != nil {
		encoded = wit.Some(encode(body))
	}
	return fromResult(host.CallService(service, path, encoded))
}

// Similarity is how close in meaning each candidate is to the text, from -1 to 1.
func Similarity(text string, candidates []string) ([]float32, error) {
	return fromResult(host.Similarity(text, candidates))
}

// Embed is the text's vector, of length 1.
func Embed(text string) ([]float32, error) {
	return fromResult(host.Embed(text))
}

// Exporting the policy

// Policy gives the two functions that the bindings call. Settings are refused if they have another
// key or type than the fields of defaults, or if their type has a `Check() error` that fails.
func Policy[Settings any](defaults Settings, route func(Request, Settings) Decision) (
	func(string) wit.Result[wit.Unit, string],
	func(types.Request, string) Decision,
) {
	read := func(text string) (Settings, error) {
		settings, decoder := defaults, json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&settings)
		return settings, err
	}
	validate := func(text string) wit.Result[wit.Unit, string] {
		settings, err := read(text)
		if checked, ok := any(&settings).(interface{ Check() error }); ok && err == nil {
			err = checked.Check()
		}
		if err != nil {
			return wit.Err[wit.Unit](err.Error())
		}
		return wit.Ok[wit.Unit, string](wit.Unit{})
	}
	return validate, func(plain types.Request, text string) Decision {
		request := Request{Request: plain}
		for index, part := range plain.Parts {
			request.Parts = append(request.Parts, Part{part, uint32(index)})
		}
		for index, agent := range plain.Agents {
			request.Agents = append(request.Agents, Agent{agent, uint32(index)})
		}
		// The host has validated them.
		settings, _ := read(text)
		return route(request, settings)
	}
}

// Between Go's values and the bindings'

func nonEmpty(text string) wit.Option[string] {
	if text == "" {
		return wit.None[string]()
	}
	return wit.Some(text)
}

func fromOption[T any](option wit.Option[T]) (T, bool) {
	var zero T
	return option.SomeOr(zero), option.IsSome()
}

func fromResult[T any](result wit.Result[T, string]) (value T, err error) {
	if result.IsErr() {
		return value, errors.New(result.Err())
	}
	return result.Ok(), nil
}

func decode(text wit.Option[string], target any) bool {
	return text.IsSome() && json.Unmarshal([]byte(text.Some()), target) == nil
}

// A value that is not JSON is a mistake in the policy, so it fails the decision.
func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

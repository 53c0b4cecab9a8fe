// Falls back to text while an agent is slow, and otherwise routes as capability-only does.
//
// An agent is slow when its 95th percentile over the last minute is above p95_ms (default 5000),
// on at least min_messages (default 5). A file stays native if its transcoder has a queue, since
// waiting there would be slower still.
package export_modalgate_policy_router

import (
	"encoding/json"
	"fmt"
	"strings"

	wit "go.bytecodealliance.org/pkg/wit/types"
	host "policy/bindings/modalgate_policy_host"
	types "policy/bindings/modalgate_policy_types"
)

type settings struct {
	P95Ms       float64 `json:"p95_ms"`
	MinMessages uint32  `json:"min_messages"`
}

func parse(text string) (settings, error) {
	parsed := settings{P95Ms: 5000, MinMessages: 5}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&parsed)
	return parsed, err
}

// Validate is called before the policy takes traffic.
func Validate(text string) wit.Result[wit.Unit, string] {
	if _, err := parse(text); err != nil {
		return wit.Err[wit.Unit]("p95_ms and min_messages are the settings: " + err.Error())
	}
	return wit.Ok[wit.Unit, string](wit.Unit{})
}

// Route is called for each message, with settings that Validate has accepted.
func Route(request types.Request, text string) types.Decision {
	config, _ := parse(text)
	var plan types.Plan
	for index, agent := range request.Agents {
		if accepted(agent) > accepted(request.Agents[plan.Agent]) {
			plan.Agent = uint32(index)
		}
	}
	health := host.AgentHealth(plan.Agent).Some()
	p95 := health.P95Ms.SomeOr(0)
	slow := health.Messages >= config.MinMessages && p95 > config.P95Ms

	usual := wit.None[string]()
	for index, part := range request.Parts {
		action := types.MakeActionNative()
		if part.Transcodable && part.Modality != types.ModalityData {
			quicker := slow && host.TranscoderLoad(uint32(index), usual).Some().Waiting == 0
			if quicker || !request.Agents[plan.Agent].Accepts[index] {
				action = types.MakeActionTranscode(usual)
			}
		}
		plan.Actions = append(plan.Actions, action)
	}
	plan.Reason = fmt.Sprintf("p95 is %.0f ms over %d messages", p95, health.Messages)
	return types.MakeDecisionForward(plan)
}

func accepted(agent types.Agent) (count int) {
	for _, accepts := range agent.Accepts {
		if accepts {
			count++
		}
	}
	return count
}

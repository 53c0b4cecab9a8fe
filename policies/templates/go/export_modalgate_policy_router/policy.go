// Spends native routing on messages whose priority reaches a threshold, and sends the rest as text.
package export_modalgate_policy_router

import (
	"encoding/json"
	"fmt"
	"strings"

	wit "go.bytecodealliance.org/pkg/wit/types"
	types "policy/bindings/modalgate_policy_types"
)

type settings struct {
	Threshold       float64 `json:"threshold"`
	DefaultPriority float64 `json:"default_priority"`
}

func parse(text string) (settings, error) {
	parsed := settings{Threshold: 0.5, DefaultPriority: 0.5}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&parsed)
	return parsed, err
}

// Validate is called before the policy takes traffic.
func Validate(text string) wit.Result[wit.Unit, string] {
	if _, err := parse(text); err != nil {
		return wit.Err[wit.Unit]("threshold and default_priority are the settings, both numbers: " + err.Error())
	}
	return wit.Ok[wit.Unit, string](wit.Unit{})
}

// Route is called for each message, with settings that Validate has accepted.
func Route(request types.Request, text string) types.Decision {
	config, _ := parse(text)
	priority := request.Priority.SomeOr(config.DefaultPriority)
	important := priority >= config.Threshold

	var plan types.Plan
	for index, agent := range request.Agents {
		if accepted(agent) > accepted(request.Agents[plan.Agent]) {
			plan.Agent = uint32(index)
		}
	}
	for index, part := range request.Parts {
		transcodableFile := part.Transcodable && part.Modality != types.ModalityData
		keep := important && request.Agents[plan.Agent].Accepts[index]
		if transcodableFile && !keep {
			plan.Actions = append(plan.Actions, types.MakeActionTranscode(wit.None[string]()))
		} else {
			plan.Actions = append(plan.Actions, types.MakeActionNative())
		}
	}
	relation := "is below"
	if important {
		relation = "reaches"
	}
	plan.Reason = fmt.Sprintf("priority %g %s the threshold %g", priority, relation, config.Threshold)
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

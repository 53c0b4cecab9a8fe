// Spends native routing on messages whose priority reaches a threshold, and sends the rest as text.
package export_modalgate_policy_router

import (
	"fmt"

	"policy/modalgate"
)

type Settings struct {
	Threshold       float64 `json:"threshold"`
	DefaultPriority float64 `json:"default_priority"`
}

var Validate, Route = modalgate.Policy(Settings{Threshold: 0.5, DefaultPriority: 0.5}, route)

func route(request modalgate.Request, settings Settings) modalgate.Decision {
	priority := request.Priority.SomeOr(settings.DefaultPriority)
	important := priority >= settings.Threshold
	agent, actions := request.BestAgent(), request.Unchanged()
	for index, part := range request.Parts {
		if !important || !agent.Accepts(part) {
			actions[index] = modalgate.AsText(part)
		}
	}
	relation := "is below"
	if important {
		relation = "reaches"
	}
	reason := fmt.Sprintf("priority %g %s the threshold %g", priority, relation, settings.Threshold)
	return modalgate.Forward(actions, modalgate.Options{Agent: agent, Reason: reason})
}

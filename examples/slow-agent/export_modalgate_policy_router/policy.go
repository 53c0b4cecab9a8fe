// Falls back to text while an agent is slow, and otherwise routes as capability-only does.
//
// An agent is slow when its 95th percentile over the last minute is above p95_ms (default 5000),
// on at least min_messages (default 5). A file stays native if its transcoder has a queue, since
// waiting there would be slower still.
package export_modalgate_policy_router

import (
	"fmt"

	"policy/modalgate"
)

type Settings struct {
	P95Ms       float64 `json:"p95_ms"`
	MinMessages uint32  `json:"min_messages"`
}

var Validate, Route = modalgate.Policy(Settings{P95Ms: 5000, MinMessages: 5}, route)

func route(request modalgate.Request, settings Settings) modalgate.Decision {
	agent, actions := request.BestAgent(), request.Unchanged()
	health := agent.Health()
	p95 := health.P95Ms.SomeOr(0)
	slow := health.Messages >= settings.MinMessages && p95 > settings.P95Ms
	for index, part := range request.Parts {
		if !agent.Accepts(part) || (slow && hasNoQueue(part)) {
			actions[index] = modalgate.AsText(part)
		}
	}
	reason := fmt.Sprintf("p95 is %.0f ms over %d messages", p95, health.Messages)
	return modalgate.Forward(actions, modalgate.Options{Agent: agent, Reason: reason})
}

func hasNoQueue(part modalgate.Part) bool {
	load, hasTranscoder := part.TranscoderLoad("")
	return hasTranscoder && load.Waiting == 0
}

package main

import (
	"slices"

	"github.com/sluice/sluice/pkg/wire"
)

// showMessage tells how a message stands, and then each attempt, oldest first.
func showMessage(term *terminal, m wire.MessageStatus) {
	facts := term.table()
	facts.fact("Message", m.ID)
	facts.fact("Route", m.Route)
	facts.fact("To", m.To)
	if m.InFlight {
		facts.fact("State", string(m.State)+", with a request under way")
	} else {
		facts.fact("State", string(m.State))
	}
	facts.fact("Reason", m.Reason)
	facts.fact("Tag", m.Tag)
	facts.fact("Priority", priority(m.Priority))
	facts.fact("Accepted", moment(m.AcceptedAt))
	facts.fact("Attempts", count(m.Attempts))
	if f := m.LastFailure; f != nil {
		facts.fact("Last failure", moment(f.At)+": "+describeFailure(f))
	}
	facts.fact("Next attempt", moment(m.NextAttemptAt))
	facts.fact("Expires", moment(m.ExpiresAt))
	facts.fact("Ended", moment(m.EndedAt))
	facts.fact("Content type", m.ContentType)
	facts.fact("Payload", describePayload(m.Content))
	facts.end()

	term.section(len(m.History), []string{"TIME", "OUTCOME", "WEBHOOK-ID", "TOOK", "DETAIL"}, func(t *table) {
		for _, e := range slices.Backward(m.History) {
			t.row(localTime(e.At), string(e.Outcome), e.WebhookID, replyTime(e), entryDetail(e))
		}
	})
}

// describePayload gives the start of a payload that is JSON, or else its size; for one that is not held, nothing.
func describePayload(content wire.Content) string {
	if content.PayloadBase64 != nil {
		return counted(len(content.PayloadBase64), "byte") + ", which --json gives as payload_base64"
	}
	return brief(string(content.Payload))
}

package route

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// In a script, a letter is a throttled answer for that recipient, which asks for 30 s if it is a capital, and a dot is a success.
func TestThrottling(t *testing.T) {
	for _, c := range []struct {
		ofRecipient  bool
		script, want string // the holds of the connector and the recipient, in seconds
	}{
		{false, "A", "30/0"},
		{false, "a a a . b", "1/0 2/0 4/0 1/0"},
		{false, "A A", "30/0 30/0"},
		{false, "A . A A", "30/0 0/30 0/30"},
		{false, "A B C D E . A B C D E", "30/0 30/0 30/0 30/0 30/0 0/30 0/30 0/30 0/30 30/30"},
		{true, "A", "0/30"},
		{true, "a a a a a a a a", "0/1 0/2 0/4 0/8 0/16 0/32 0/60 0/60"},
		{true, "A B C D E F G . H", "0/30 0/30 0/30 0/30 1/30 2/30 4/30 0/30"},
		{true, "A B C D . A B C D E", "0/30 0/30 0/30 0/30 0/30 0/30 0/30 0/30 0/30"},
		{true, "A B C D . E", "0/30 0/30 0/30 0/30 0/30"},
	} {
		var connector throttling
		var got []string
		recipients, answer := map[string]*recipientThrottling{}, throttle{ofRecipient: c.ofRecipient}
		for word := range strings.FieldsSeq(c.script) {
			answer.begun++
			if word == "." {
				connector, answer.lastGood = throttling{}, answer.begun
				continue
			}
			answer.retryAfter = 0
			if word == strings.ToUpper(word) {
				answer.retryAfter = 30 * time.Second
			}
			if recipients[word] == nil {
				recipients[word] = new(recipientThrottling)
			}
			forConnector, forRecipient := connector.record(recipients[word], answer)
			got = append(got, fmt.Sprint(forConnector.Seconds(), "/", forRecipient.Seconds()))
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%q, of the recipient %v: got %s, want %s", c.script, c.ofRecipient, got, c.want)
		}
	}
}

package access

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/pkg/wire"
)

// FuzzCovers holds a token's topic patterns to regular expressions: one covers a topic if it matches it, and never
// covers a pattern that matches a topic which it does not.
func FuzzCovers(f *testing.F) {
	f.Add("invoice.*", "invoice.>", "invoice.paid.late")
	f.Add("*.>", "a.*.c", "a.b.c")
	f.Add("a.>", "a", "a")
	matches := func(pattern, topic string) bool {
		syntax := strings.NewReplacer(`\*`, `[^.]+`, `>`, `.+`).Replace(regexp.QuoteMeta(pattern))
		return regexp.MustCompile("^" + syntax + "$").MatchString(topic)
	}
	f.Fuzz(func(t *testing.T, allowed, asked, topic string) {
		if wire.CheckTopicPattern(allowed) != nil || wire.CheckTopicPattern(asked) != nil {
			return
		}
		topics := []string{strings.NewReplacer("*", "other", ">", "any.more").Replace(asked)}
		if wire.CheckTopic(topic) == nil {
			topics = append(topics, topic)
		}
		for _, topic := range topics {
			if covers(allowed, topic) != matches(allowed, topic) || covers(allowed, asked) && matches(asked, topic) && !matches(allowed, topic) {
				t.Errorf("%q covers %q: %t; and %q: %t", allowed, asked, covers(allowed, asked), topic, covers(allowed, topic))
			}
		}
	})
}

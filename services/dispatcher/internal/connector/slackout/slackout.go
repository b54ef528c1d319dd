// Package slackout is the slack connector: it posts each request's texts to an incoming webhook.
package slackout

import (
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout"
)

// Slack's limits, in characters of escaped text.
const (
	maxDigest = 4000  // the most that Slack advises for one post
	maxText   = 40000 // past this, Slack drops the rest
)

// escaper leaves a text no way to mention anyone, or to disguise a link.
var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// outcomes are for the errors, each a word of plain text, that are about the webhook and not about a post.
var outcomes = []config.Outcome{
	{Status: http.StatusNotFound, BodyMatches: `^(no_service|no_active_hooks|no_team|channel_not_found)`, Then: config.ThenDisable},
	{Status: http.StatusBadRequest, BodyMatches: `^(invalid_token|no_service|no_active_hooks|no_team|team_disabled|user_not_found)`, Then: config.ThenConnector},
}

// New returns the connector of a config's slack section.
func New(s *connector.Spec) connector.Connector {
	return httpout.NewFor(s, httpout.Service{Config: &config.HTTP{URL: s.Config.Slack.URL, Outcomes: outcomes}, Body: appendPost, SecretURL: true})
}

// appendPost appends a post with each message's text on a line of its own.
func appendPost(dst []byte, _ string, messages []connector.Message) ([]byte, error) {
	messages, err := body.AsJSON(messages)
	if err != nil {
		return dst, err
	}
	limit := maxDigest
	if len(messages) == 1 {
		limit = maxText
	}
	var lines []string
	length := -1
	for _, m := range messages {
		text := escaper.Replace(textOf(m.Payload))
		if body.IsBlank(text) {
			return dst, body.ErrNoText
		}
		length += 1 + utf8.RuneCountInString(text)
		if length > limit {
			return dst, body.TooLargeError(fmt.Sprintf("the text has %d characters once escaped, and Slack shows at most %d", length, limit))
		}
		lines = append(lines, text)
	}
	// Without mrkdwn, no message's * or ` can change how another in the digest reads.
	dst = gjson.AppendJSONString(append(dst, `{"text":`...), strings.Join(lines, "\n"))
	return append(dst, `,"mrkdwn":false}`...), nil
}

// textOf returns a payload that is a string, or else its field text.
func textOf(payload []byte) string {
	value := gjson.ParseBytes(payload)
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Get("text").String()
}

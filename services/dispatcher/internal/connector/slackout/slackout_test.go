package slackout

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestMain(m *testing.M) { ct.Main(m) }

func openSlack(t *testing.T) (connector.Connector, *ct.Receiver) {
	r := ct.Receive(t, nil)
	return ct.Open(t, New, ct.Bundled(0), config.Connector{Slack: &config.Slack{URL: config.Plain(r.URL)}}, connector.Options{}), r
}

func TestSlackPayloadCannotPing(t *testing.T) {
	c, r := openSlack(t)
	ct.Expect(t, c, ct.Request("", `{"text":"<!channel> & <@U1>","channel":"#all","link_names":true,"blocks":[]}`, `"<https://a|b>"`), connector.Delivered)
	var post map[string]any
	if err := json.Unmarshal([]byte(r.Last().Text), &post); err != nil || len(post) != 2 || post["mrkdwn"] != false ||
		post["text"] != "&lt;!channel&gt; &amp; &lt;@U1&gt;\n&lt;https://a|b&gt;" {
		t.Errorf("%s: %v", r.Last().Text, err)
	}
	for _, payload := range []string{`{"body":"x"}`, `{"text":" "}`, `7`} {
		ct.Contains(t, ct.Expect(t, c, ct.Request("", payload), connector.Dead).Detail, ".payload.text")
	}
}

func TestSlackDigestIsSplitAndKeepsEveryItem(t *testing.T) {
	c, r := openSlack(t)
	var payloads, want, got []string
	for i := range 200 {
		payloads = append(payloads, fmt.Sprintf(`"ticket %d <is> überfällig and has waited for a long time now"`, i))
		want = append(want, fmt.Sprintf("ticket %d &lt;is&gt; überfällig and has waited for a long time now", i))
	}
	ct.Drain(t, c, payloads)
	for _, post := range r.All() {
		text := gjson.Get(post.Text, "text").Str
		got = append(got, text)
		if utf8.RuneCountInString(text) > 4000 {
			t.Errorf("a post of %d characters", utf8.RuneCountInString(text))
		}
	}
	if len(got) != 4 || strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("%d posts: %q", len(got), got)
	}
}

func TestSlackNeverCutsALongText(t *testing.T) {
	c, r := openSlack(t)
	long := strings.Repeat("é", 40000)
	ct.Drain(t, c, []string{`"` + long + `"`, `"next"`})
	if gjson.Get(r.All()[0].Text, "text").Str != long {
		t.Error("the long text did not go whole and alone")
	}
	ct.Contains(t, ct.Expect(t, c, ct.Request("", `"x`+long+`"`), connector.Dead).Detail, "40001", "40000")
}

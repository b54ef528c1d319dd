package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// maxEvent is twice what PagerDuty takes, so that no sender that stays near its limit is refused.
	maxEvent        = 1 << 20
	maxEventSummary = 1024 // characters
	// Of an event that does not fit a ticket's data, each field keeps this many bytes, and custom_details more.
	// Escaping can make six bytes of one, and all of them together still fit.
	cutField   = 512
	cutDetails = 12 << 10
)

var pagerDutyActions = map[string]wire.Action{"trigger": wire.ActionOpen, "acknowledge": wire.ActionAck, "resolve": wire.ActionResolve}

// pagerDutyDataPaths has the paths in an event that go into its ticket's data, each under its last name.
var pagerDutyDataPaths = []string{
	"payload.source", "payload.severity", "payload.timestamp", "payload.component", "payload.group", "payload.class",
	"payload.custom_details", "client", "client_url", "links", "images",
}

// pagerDutyAnswer is what PagerDuty's Events API v2 answers.
type pagerDutyAnswer struct {
	Status   string   `json:"status"`
	Message  string   `json:"message"`
	DedupKey string   `json:"dedup_key,omitempty"`
	Errors   []string `json:"errors,omitempty"`
}

// pagerDutyAPI turns calls of PagerDuty's Events API v2 into ticket commands.
type pagerDutyAPI struct {
	env         *service.Env
	intake      *intake.Intake
	batches     *intake.BatchPool
	routingKeys *routingKeys
}

func (a *pagerDutyAPI) enqueueEvent(c *call) error {
	key, err := a.takeEvent(c)
	if err == nil {
		return answer(c, http.StatusAccepted, pagerDutyAnswer{Status: "success", Message: "Event processed", DedupKey: key})
	}
	return a.refuseEvent(c, err)
}

// enqueueChange takes a change event, such as a deployment. It opens no ticket, and is only counted.
func (a *pagerDutyAPI) enqueueChange(c *call) error {
	if err := a.takeChange(c); err != nil {
		return a.refuseEvent(c, err)
	}
	a.intake.CountChangeEvent()
	return answer(c, http.StatusAccepted, pagerDutyAnswer{Status: "success", Message: "Change event processed"})
}

func (a *pagerDutyAPI) takeChange(c *call) error {
	body, err := c.body(maxEvent)
	if err != nil {
		return err
	}
	event, routingKey, err := readPagerDutyEvent(body)
	if err != nil {
		return err
	}
	if strings.TrimSpace(event.Get("payload.summary").String()) == "" {
		return &wire.FieldError{Field: "payload.summary", Reason: "is required"}
	}
	_, err = a.policyOf(c.ctx, routingKey)
	return err
}

func (a *pagerDutyAPI) refuseEvent(c *call, err error) error {
	p := problem.Of(err)
	a.intake.Refused(p.Code, 1)
	if p.Code == wire.CodeTooSlow { // these senders try again only after a 429 or a 5xx
		p = problem.WithStatus(http.StatusServiceUnavailable, p)
	}
	c.setRetryHeaders(p)
	if p.Status == http.StatusServiceUnavailable {
		return answer(c, p.Status, pagerDutyAnswer{Status: "unavailable", Message: "Try again later", Errors: []string{p.Detail}})
	}
	return answer(c, p.Status, pagerDutyAnswer{Status: "invalid event", Message: "Event object is invalid", Errors: []string{p.Detail}})
}

func (a *pagerDutyAPI) takeEvent(c *call) (key string, err error) {
	body, err := c.body(maxEvent)
	if err != nil {
		return "", err
	}
	routingKey, command, err := parsePagerDutyEvent(body)
	if err != nil {
		return "", err
	}
	if command.Policy, err = a.policyOf(c.ctx, routingKey); err != nil {
		return "", err
	}
	return command.Key, submitCommand(c.ctx, a.batches, &command)
}

func readPagerDutyEvent(body []byte) (event gjson.Result, routingKey string, err error) {
	// Alerts quote logs, and a stray byte in one must not keep someone from being paged.
	body = bytes.ToValidUTF8(intake.TrimBOM(body), []byte("\uFFFD"))
	if err := wire.CheckJSON(body); err != nil {
		return event, "", &wire.FieldError{Reason: err.Error()}
	}
	event = gjson.ParseBytes(body)
	if routingKey = event.Get("routing_key").String(); routingKey == "" {
		err = &wire.FieldError{Field: "routing_key", Reason: "is required"}
	}
	return event, routingKey, err
}

// parsePagerDutyEvent returns a command that lacks its policy. The event's timestamp is only data: it says when the
// fault began, and a trigger dated by it could count as before a resolve, or start at a late level.
func parsePagerDutyEvent(body []byte) (routingKey string, command wire.Command, err error) {
	event, routingKey, err := readPagerDutyEvent(body)
	if err != nil {
		return "", command, err
	}
	command = wire.Command{Action: pagerDutyActions[event.Get("event_action").Str], Key: event.Get("dedup_key").String()}
	summary := strings.TrimSpace(event.Get("payload.summary").String())
	switch {
	case command.Action == "":
		err = &wire.FieldError{Field: "event_action", Reason: "must be trigger, acknowledge or resolve"}
	case command.Action != wire.ActionOpen && command.Key == "":
		err = &wire.FieldError{Field: "dedup_key", Reason: "is required to acknowledge or resolve"}
	case command.Action == wire.ActionOpen && summary == "":
		err = &wire.FieldError{Field: "payload.summary", Reason: "is required"}
	default:
		err = wire.CheckText("dedup_key", command.Key)
	}
	if err != nil || command.Action != wire.ActionOpen {
		return routingKey, command, err
	}
	if command.Key == "" {
		command.Key = strings.ToLower(rand.Text())
	}
	command.Summary, command.Data = display.Fit(summary, maxEventSummary), ticketDataOf(event)
	return routingKey, command, nil
}

// ticketDataOf cuts long fields to text if the whole would not fit: links and images first, details last.
func ticketDataOf(event gjson.Result) (data json.RawMessage) {
	for _, keptDetails := range []int{-1, wire.MaxData, cutDetails} {
		data = append(data[:0], '{')
		for _, path := range pagerDutyDataPaths {
			value, kept := event.Get(path), cutField
			if !value.Exists() {
				continue
			}
			if path == "payload.custom_details" {
				kept = keptDetails
			}
			if len(data) > 1 {
				data = append(data, ',')
			}
			data = append(gjson.AppendJSONString(data, strings.TrimPrefix(path, "payload.")), ':')
			if keptDetails < 0 || len(value.Raw) <= kept {
				data = append(data, value.Raw...)
			} else {
				data = append(data, intake.Quote(wire.Clip(value.String(), kept)+"…")...)
			}
		}
		if data = append(data, '}'); len(data) <= wire.MaxData {
			break
		}
	}
	return data
}

func (a *pagerDutyAPI) policyOf(ctx context.Context, routingKey string) (string, error) {
	given, store := digestOf(routingKey), a.env.Config
	if policy, _ := a.routingKeys.find(store.Current(), given); policy != "" {
		return policy, nil
	}
	if err := store.Sync(ctx); err != nil {
		return "", err
	}
	switch policy, inDoubt := a.routingKeys.find(store.Current(), given); {
	case policy != "":
		return policy, nil
	case inDoubt:
		// The key may be the one that cannot be used, so the sender is asked to try again. It is not told why, as the call is public.
		return "", problem.New(wire.CodeUnavailable, "a routing key cannot be checked; the server's log says why")
	}
	return "", problem.Field(wire.CodeInvalid, "routing_key", "is no policy's")
}

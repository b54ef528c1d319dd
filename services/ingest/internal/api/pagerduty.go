package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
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
	// routingKeysFor is how long resolved keys are used, so that a key's file can be replaced.
	routingKeysFor = time.Second
)

var eventActions = map[string]wire.Action{"trigger": wire.ActionOpen, "acknowledge": wire.ActionAck, "resolve": wire.ActionResolve}

// eventData has the paths in an event that go into its ticket's data, each under its last name.
var eventData = []string{
	"payload.source", "payload.severity", "payload.timestamp", "payload.component", "payload.group", "payload.class",
	"payload.custom_details", "client", "client_url", "links", "images",
}

// eventAnswer is what PagerDuty's Events API v2 answers.
type eventAnswer struct {
	Status   string   `json:"status"`
	Message  string   `json:"message"`
	DedupKey string   `json:"dedup_key,omitempty"`
	Errors   []string `json:"errors,omitempty"`
}

func (s *Server) enqueueEvent(c *call) error {
	key, err := s.takeEvent(c)
	if err == nil {
		return answer(c, http.StatusAccepted, eventAnswer{Status: "success", Message: "Event processed", DedupKey: key})
	}
	return s.refuseEvent(c, err)
}

// enqueueChange takes a change event, such as a deployment. It opens no ticket, and is only counted.
func (s *Server) enqueueChange(c *call) error {
	if err := s.takeChange(c); err != nil {
		return s.refuseEvent(c, err)
	}
	s.Intake.CountChangeEvent()
	return answer(c, http.StatusAccepted, eventAnswer{Status: "success", Message: "Change event processed"})
}

func (s *Server) takeChange(c *call) error {
	body, err := c.body(maxEvent)
	if err != nil {
		return err
	}
	event, routingKey, err := readEvent(body)
	if err != nil {
		return err
	}
	if strings.TrimSpace(event.Get("payload.summary").String()) == "" {
		return &wire.FieldError{Field: "payload.summary", Reason: "is required"}
	}
	_, err = s.policyOf(c.ctx, routingKey)
	return err
}

func (s *Server) refuseEvent(c *call, err error) error {
	p := problem.Of(err)
	s.Intake.Refused(p.Code, 1)
	if p.Code == wire.CodeTooSlow { // these senders try again only after a 429 or a 5xx
		p = problem.WithStatus(http.StatusServiceUnavailable, p)
	}
	c.advise(p)
	if p.Status == http.StatusServiceUnavailable {
		return answer(c, p.Status, eventAnswer{Status: "unavailable", Message: "Try again later", Errors: []string{p.Detail}})
	}
	return answer(c, p.Status, eventAnswer{Status: "invalid event", Message: "Event object is invalid", Errors: []string{p.Detail}})
}

func (s *Server) takeEvent(c *call) (key string, err error) {
	body, err := c.body(maxEvent)
	if err != nil {
		return "", err
	}
	routingKey, command, err := parseEvent(body)
	if err != nil {
		return "", err
	}
	if command.Policy, err = s.policyOf(c.ctx, routingKey); err != nil {
		return "", err
	}
	return command.Key, submit(c.ctx, s.events, &command)
}

// submit stores one command that ingest has made itself.
func submit(ctx context.Context, door *intake.Door, command *wire.Command) error {
	if err := command.Validate(); err != nil {
		return err
	}
	batch := door.Batch()
	defer batch.Release()
	if err := batch.Command(ctx, command); err != nil {
		return err
	}
	return batch.Commit(ctx, false)
}

func readEvent(body []byte) (event gjson.Result, routingKey string, err error) {
	// Alerts quote logs, and a stray byte in one must not cost a page.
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

// parseEvent returns a command that lacks its policy. The event's timestamp is only data: it says when the
// fault began, and a trigger dated by it could count as before a resolve, or start high up the ladder.
func parseEvent(body []byte) (routingKey string, command wire.Command, err error) {
	event, routingKey, err := readEvent(body)
	if err != nil {
		return "", command, err
	}
	command = wire.Command{Action: eventActions[event.Get("event_action").Str], Key: event.Get("dedup_key").String()}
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
	if runes := []rune(wire.Clip(summary, 4*(maxEventSummary+1))); len(runes) > maxEventSummary {
		summary = string(runes[:maxEventSummary-1]) + "…"
	}
	command.Summary, command.Data = summary, dataOf(event)
	return routingKey, command, nil
}

// dataOf cuts long fields to text if the whole would not fit: links and images first, details last.
func dataOf(event gjson.Result) (data json.RawMessage) {
	for _, keptDetails := range []int{-1, wire.MaxData, cutDetails} {
		data = append(data[:0], '{')
		for _, path := range eventData {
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

func (s *Server) policyOf(ctx context.Context, routingKey string) (string, error) {
	given, store := newSecret(routingKey), s.env.Config
	if policy, _ := s.routingKeys.find(store.Current(), given); policy != "" {
		return policy, nil
	}
	if err := store.Sync(ctx); err != nil {
		return "", err
	}
	switch policy, err := s.routingKeys.find(store.Current(), given); {
	case policy != "":
		return policy, nil
	case err != nil:
		// The key may be the one that cannot be read, so the sender is asked to try again. The cause is not for strangers.
		s.env.Log.Error("cannot use a policy's routing_key", "error", err)
		return "", problem.New(wire.CodeUnavailable, "a routing key cannot be checked; the server's log says why")
	}
	return "", problem.Field(wire.CodeInvalid, "routing_key", "is no policy's")
}

// secret is a digest, so that comparing takes the same time whatever the lengths. The zero value matches nothing.
type secret [sha256.Size]byte

func newSecret(value string) secret {
	if value == "" {
		return secret{}
	}
	return sha256.Sum256([]byte(value))
}

func (s secret) equal(other secret) bool {
	return subtle.ConstantTimeCompare(s[:], other[:]) == 1 && s != secret{}
}

// routingKeys holds the policies' keys, resolved.
type routingKeys struct {
	mu       sync.Mutex
	config   *config.Snapshot
	resolved time.Time
	keys     map[string]secret // by policy
	failed   error
}

// find compares given with every key, in constant time. It returns "" unless exactly one policy has it,
// with an error if that may be the config's fault.
func (r *routingKeys) find(cfg *config.Snapshot, given secret) (policy string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.config != cfg || time.Since(r.resolved) > routingKeysFor {
		r.config, r.resolved, r.keys, r.failed = cfg, time.Now(), map[string]secret{}, nil
		for name, p := range cfg.Policies() {
			value, err := p.RoutingKey.Resolve()
			r.keys[name], r.failed = newSecret(value), errors.Join(r.failed, err)
		}
	}
	var matches []string
	for name, key := range r.keys {
		if key.equal(given) {
			matches = append(matches, name)
		}
	}
	switch len(matches) {
	case 0:
		return "", r.failed
	case 1:
		return matches[0], nil
	}
	return "", errors.New("these policies have the same one: " + strings.Join(matches, ", "))
}

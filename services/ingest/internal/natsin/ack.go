package natsin

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
)

// codeInsufficientResources is what JetStream itself answers when it is full.
const codeInsufficientResources jetstream.ErrorCode = 10023

// appendAck writes a JetStream publish acknowledgement, plus the id, and what became of an event.
func appendAck(out []byte, stream string, seq uint64, item intake.Item) []byte {
	out = append(append(out, `{"stream":"`...), stream...)
	out = strconv.AppendUint(append(out, `","seq":`...), seq, 10)
	return append(item.AppendMembers(append(out, ',')), '}')
}

// appendError writes a JetStream API error. The problem's code and field stand beside it, since some clients
// fail on a key in it that they do not know.
func appendError(out []byte, p *wire.Problem) []byte {
	refusal := struct {
		Error  jetstream.APIError `json:"error"`
		Reason wire.ProblemCode   `json:"reason"`
		Field  string             `json:"field,omitempty"`
	}{jetstream.APIError{Code: p.Status, ErrorCode: jetstream.JSErrCodeBadRequest, Description: p.Detail}, p.Code, p.Field}
	if p.Status == http.StatusServiceUnavailable {
		refusal.Error.ErrorCode = codeInsufficientResources
	}
	data, _ := json.Marshal(refusal) // strings and numbers always encode
	return append(out, data...)
}

package connector

import (
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/redact"
)

const (
	// MaxDetail is the most bytes in an Outcome's Detail.
	MaxDetail = 512
	// MaxHold caps the wait that a receiver can ask for, so that one wrong answer cannot silence a
	// connector for good. A receiver that meant longer says so again.
	MaxHold = time.Hour
)

// Answer is what came back for a request.
type Answer struct {
	Status int
	// Header is nil if the answer has none, or it could not be read.
	Header http.Header
	Body   []byte
	// TimedOut means that the request was sent whole, and no answer came in time. Nothing else is then set.
	TimedOut bool
}

// Succeeded reports whether the answer came, and has a 2xx status or none.
func (a Answer) Succeeded() bool { return !a.TimedOut && (a.Status == 0 || a.Status/100 == 2) }

// Kind says what happens next.
type Kind uint8

const (
	// Delivered means that the receiver took the request.
	Delivered Kind = iota + 1
	// Throttled means that the receiver asks the connector to hold off. No attempt is spent.
	Throttled
	// Dead means that the request can never succeed as it is. Of several messages, one may be the cause.
	Dead
	// Retry means that the request failed, or that its answer was lost.
	Retry
	// Fault is the connector's failure and never the message's: a refused login, sender or account, or a missing secret.
	Fault
	// Again means that an OAuth2 token, or a kept connection, was refused and has been dropped. Nothing was
	// delivered: send again, with no attempt spent.
	Again
	// Oversize means that nothing was sent, because only the first Fits messages fit in one request.
	Oversize
	// NotSent means that the gate refused, or the context ended before it. Nothing was written.
	NotSent
	// Disable means that the endpoint is gone for good. No message is at fault, and the connector is not to be used again.
	Disable
)

var kindNames = [...]string{
	Delivered: "delivered", Throttled: "throttled", Dead: "dead", Retry: "retry",
	Fault: "fault", Again: "again", Oversize: "oversize", NotSent: "not_sent", Disable: "disable",
}

func (k Kind) String() string {
	if k == 0 || int(k) >= len(kindNames) {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return kindNames[k]
}

// Outcome is the result of one Send.
type Outcome struct {
	Kind Kind
	// Hold is how long a Throttled connector should send nothing: the longer of a rule's hold and the wait
	// that the answer asks for, which is capped at MaxHold. It is 0 if neither was usable: the caller then backs off by itself.
	Hold time.Duration
	// Allowance is what the answer's rate-limit headers say, whatever the Kind.
	Allowance Allowance
	// Recipient says that the limit which a Throttled outcome or an Allowance reports is the recipient's, and
	// not the whole connector's.
	Recipient bool
	// TimedOut says that the request was sent whole, and no answer came in time. It may have arrived, whatever Kind a rule gives it.
	TimedOut bool
	// Fits is, for Oversize, how many leading messages fit: at least 1, and fewer than were given.
	Fits int
	// Status is the HTTP status or SMTP reply code, or 0 if there was none.
	Status int
	// Detail is the start of the answer or of the error: at most MaxDetail bytes of valid UTF-8 on one
	// line, with no secret in it.
	Detail string
	// Captured is a JSON object of what the connector's capture took from the answer, or empty.
	Captured string
}

// Allowance is how many more requests a receiver takes, until its limit resets.
type Allowance struct {
	Known     bool
	Remaining int64
	// Reset is the time from the answer until then: above zero, and at most MaxHold.
	Reset time.Duration
}

// Failure returns an outcome whose Detail is err, with the secrets masked.
func Failure(kind Kind, err error, secrets redact.Redactor) Outcome {
	return Outcome{Kind: kind, Detail: secrets.Line([]byte(err.Error()), MaxDetail)}
}

// NoSecrets is the redactor for a text that can hold no secret.
var NoSecrets redact.Redactor

package smtpout

import (
	"errors"
	"net/textproto"
	"os"
	"regexp"
	"strings"

	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// Reply codes of RFC 5321 and RFC 4954.
const (
	replyOK           = 250
	replySendData     = 354
	replyClosing      = 421
	replyBusy         = 432 // with 4.3.2, as Exchange uses it
	replyLoginNeeded  = 530
	replyOverCapacity = 552
	replyFailed       = 554
)

// step is a part of a session.
type step string

const (
	stepConnect   step = "connect"
	stepMail      step = "MAIL FROM"
	stepRecipient step = "RCPT TO"
	stepData      step = "DATA"
	stepEnd       step = "end of DATA" // the whole mail has left
)

// reply is how a step ended.
type reply struct {
	step      step
	recipient string // whom RCPT TO named
	code      int    // 0 if the relay gave no reply
	text      string
	err       error // nil if the relay took the mail
}

func replyOf(at step, err error) reply {
	r := reply{step: at, err: err}
	if refusal, ok := errors.AsType[*textproto.Error](err); ok {
		r.code, r.text = refusal.Code, refusal.Msg
	}
	return r
}

// dryReply takes a dry run's answer for a relay's. A refusal answers RCPT TO, unless its code is one that relays give to the mail itself.
func dryReply(a connector.Answer, recipient string) reply {
	refusal := &textproto.Error{Code: a.Status, Msg: string(a.Body)}
	switch {
	case a.TimedOut:
		return replyOf(stepEnd, os.ErrDeadlineExceeded)
	case a.Succeeded():
		return reply{step: stepEnd, code: replyOK, text: refusal.Msg}
	case a.Status == replyOverCapacity, a.Status == replyFailed:
		return replyOf(stepEnd, refusal)
	}
	r := replyOf(stepRecipient, refusal)
	r.recipient = recipient
	return r
}

var (
	// enhancedCode finds the subject and detail of a code of RFC 3463, such as 1.1 in 5.1.1.
	enhancedCode = regexp.MustCompile(`^[45]\.(\d{1,3}\.\d{1,3})\b`)
	// recipientCode is about the recipient's address or mailbox. 1.7 and 1.8 are about the sender's, and Exchange
	// uses 2.0 and codes past 2.4 for the sender's account.
	recipientCode = regexp.MustCompile(`^(1\.([0-6]|10)|2\.[1-4]|4\.4)$`)
	// contentCode is about the mail itself: its size or its format.
	contentCode = regexp.MustCompile(`^(3\.4|6\.\d+)$`)

	// Words count only outside addresses and links, where the relay repeats what it was given.
	addressOrLink   = regexp.MustCompile(`<[^>]*>|\S*(@|://)\S*`)
	senderWords     = regexp.MustCompile(`(?i)sender|sending|submission|relay(ing)? (access )?(denied|not)|(not|unable to) relay|authenticat|helo|client host|not verified`)
	recipientWords  = regexp.MustCompile(`(?i)recipient address rejected`)
	accountWords    = regexp.MustCompile(`(?i)daily|limit|spam|block|blacklist|suspended`)
	throttleWords   = regexp.MustCompile(`(?i)throttl|\brate(limit|\b)|too (many|much) (mail|messages)|(daily|sending|message) (quota|limit)`)
	connectionWords = regexp.MustCompile(`(?i)concurrent|simultaneous|too many.*(connections|sessions)|connection limit`)
)

func (r reply) says(words *regexp.Regexp) bool {
	return words.MatchString(addressOrLink.ReplaceAllString(r.text, ""))
}

// enhanced returns the subject and detail of the enhanced code, or "" if it has none that says anything.
func (r reply) enhanced() string {
	if match := enhancedCode.FindStringSubmatch(r.text); match != nil && match[1] != "0.0" {
		return match[1]
	}
	return ""
}

// tooManyConnections reports whether the relay wants fewer sessions at once.
func (r reply) tooManyConnections() bool {
	return r.code/100 == 4 && (r.code == replyBusy && r.enhanced() == "3.2" || r.says(connectionWords))
}

// throttles reports whether the relay asks the sender to slow down.
func (r reply) throttles() bool {
	return r.tooManyConnections() || r.code/100 == 4 && r.says(throttleWords) && !recipientCode.MatchString(r.enhanced())
}

// kind is the outcome table of SMTP. Relays report the sender's faults late, at RCPT TO or after the mail, so a
// final refusal makes a dead letter only if it says that the recipient or the mail is the cause.
func (r reply) kind() connector.Kind {
	enhanced := r.enhanced()
	switch {
	case r.err == nil:
		return connector.Delivered
	case r.code/100 != 4 && r.code/100 != 5:
		return connector.Retry
	case r.throttles():
		return connector.Throttled
	case r.step == stepMail, r.code == replyClosing, r.code == replyLoginNeeded, strings.HasPrefix(enhanced, "7."), r.says(senderWords):
		return connector.Fault
	case r.code/100 == 4, r.step == stepRecipient && r.code == replyOverCapacity: // RFC 5321, 4.5.3.1.10
		return connector.Retry
	case recipientCode.MatchString(enhanced), contentCode.MatchString(enhanced), r.says(recipientWords):
		return connector.Dead
	case enhanced == "" && r.step == stepRecipient && !r.says(accountWords), enhanced == "" && r.code == replyOverCapacity:
		return connector.Dead
	}
	return connector.Fault
}

package smtpout

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestWhoseFaultAReplyReports(t *testing.T) {
	for want, replies := range map[connector.Kind][]string{
		connector.Dead: {
			"rcpt 550 5.1.1 <sender@example.org>: Recipient address rejected: User unknown",
			"rcpt 550 5.2.1 This account is disabled. See https://help.example/?p=sending",
			"rcpt 550 5.4.1 Recipient address rejected: Access denied",
			"rcpt 550 No such user here",
			"rcpt 501 5.1.3 Invalid address",
			"data 552 5.3.4 Message too big",
			"data 552 Message is too long",
			"data 554 5.6.0 Invalid message content",
		},
		connector.Fault: {
			"mail 452 4.3.1 Insufficient system storage",
			"rcpt 554 5.7.1 <a@example.org>: Relay access denied",
			"rcpt 454 4.7.1 <a@example.org>: Relay access denied",
			"rcpt 554 5.7.1 <a@example.org>: Recipient address rejected: Access denied",
			"rcpt 550 5.1.0 <app@example.com>: Sender address rejected: User unknown",
			"rcpt 450 4.1.8 <app@example.com>: Sender address rejected: Domain not found",
			"rcpt 504 5.5.2 <app>: Helo command rejected: need fully-qualified hostname",
			"rcpt 550 relay not permitted",
			"rcpt 550 Daily limit exceeded",
			"data 550 5.4.5 Daily user sending limit exceeded",
			"data 554 Message rejected: Email address is not verified",
			"data 554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException",
			"data 554 5.2.252 SendAsDenied",
			"data 421 Shutting down",
		},
		connector.Throttled: {
			"data 454 Throttling failure: Maximum sending rate exceeded",
			"data 454 Throttling failure: Daily message quota exceeded",
			"data 432 4.3.2 STOREDRV.ClientSubmit; sender thread limit exceeded",
			"mail 421 4.4.2 Message submission rate for this client has exceeded the configured limit",
			"mail 450 4.7.1 Error: too much mail from 127.0.0.1",
		},
		connector.Retry: {
			"rcpt 450 4.2.1 The user is receiving mail at a rate that prevents more",
			"rcpt 452 4.2.2 Mailbox over quota",
			"rcpt 450 <rate@example.org>: try later",
			"data 451 4.3.0 Temporary failure",
		},
	} {
		server := ct.StartMail(t, &ct.MailServer{Refuse: func(step, address string) string {
			i, _ := strconv.Atoi(address[1:strings.IndexByte(address, '@')])
			if reply, ok := strings.CutPrefix(replies[i], step+" "); ok {
				return reply
			}
			return ""
		}})
		for i, reply := range replies {
			address := fmt.Sprintf("n%d@example.org", i)
			out := openSMTP(t, &config.SMTP{Address: server.Address, From: address}).Send(t.Context(), ct.Request(address, `"x"`), &ct.Gate{})
			if out.Kind != want || strconv.Itoa(out.Status) != reply[5:8] || !strings.Contains(out.Detail, reply[9:]) {
				t.Errorf("%s: got %+v, want %s", reply, out, want)
			}
		}
	}
}

func TestRulesJudgeReplies(t *testing.T) {
	done := make(chan struct{})
	defer close(done)
	settings := ct.StartMail(t, &ct.MailServer{Refuse: func(step, address string) string {
		if address == "silent-at-"+step+"@example.org" {
			<-done
		}
		return ""
	}}).Config()
	settings.Outcomes = []config.Outcome{
		{Status: 554, BodyMatches: "scripted", Then: config.ThenDead},
		{Status: 451, Then: config.ThenThrottled, Hold: config.Duration(time.Minute)},
		{Timeout: true, Then: config.ThenDelivered},
	}
	c := openSMTP(t, settings)
	ct.Expect(t, c, ct.Request("data-554@example.org", `"x"`), connector.Dead)
	if out := ct.Expect(t, c, ct.Request("rcpt-451@example.org", `"x"`), connector.Throttled); out.Hold != time.Minute {
		t.Error(out)
	}
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	settings.Timeout = config.Duration(400 * time.Millisecond)
	ct.Expect(t, c, ct.Request("silent-at-data@example.org", `"x"`), connector.Delivered)
	ct.Expect(t, c, ct.Request("silent-at-rcpt@example.org", `"x"`), connector.Retry)
}

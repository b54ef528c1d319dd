package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice/sluice/pkg/wire"
)

// maxSubject keeps a publish well within NATS's max_control_line, past which the server closes the connection.
const maxSubject = 1024

var (
	// ownSubjects are the words that follow the namespace in Sluice's subjects.
	ownSubjects = []string{"send", "topic", "ticket", "due", "events", "internal"}
	// systemSubjects start the subjects by which NATS itself is controlled.
	systemSubjects = []string{"$JS", "$JSC", "$KV", "$O", "$SYS", "$NRG", "_INBOX"}
)

// CheckSubject returns nil if a connector may publish to the subject.
func CheckSubject(namespace wire.Namespace, subject string) error {
	words := strings.Split(subject, ".")
	switch {
	case !ValidSubject(subject) || strings.ContainsAny(subject, "*>"):
		return errors.New("a subject is words joined by dots, with no spaces or wildcards")
	case len(subject) > maxSubject:
		return fmt.Errorf("a subject is at most %d bytes", maxSubject)
	case slices.Contains(systemSubjects, words[0]):
		return fmt.Errorf("subjects under %s belong to NATS itself", words[0])
	case len(words) > 1 && strings.EqualFold(words[0], string(namespace)) && slices.Contains(ownSubjects, words[1]):
		return fmt.Errorf("subjects under %s.%s belong to Sluice itself", words[0], words[1])
	}
	return nil
}

func HasSpace(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
}

func ValidSubject(subject string) bool {
	words := strings.Split(subject, ".")
	return !HasSpace(subject) && !slices.Contains(words, "") && !slices.Contains(words[:len(words)-1], ">")
}

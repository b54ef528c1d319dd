package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// CollegeMessages returns the CollegeMsg log (Panzarasa, Opsahl and Carley, 2009) as messages for a route.
// The log is not part of the project, so the test is skipped unless it is in the folder.
func CollegeMessages(t testing.TB, folder, route string) (messages []Message) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(folder, "collegemsg.txt"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the CollegeMsg log is not in ../shared/data, beside the project")
	}
	Must(t, err)
	for line := range strings.Lines(string(data)) {
		f := strings.Fields(line)
		if f[0] == "src" || f[0][0] == '#' {
			continue
		}
		payload := json.RawMessage(fmt.Sprintf(`{"from":%s,"at":%s}`, f[0], f[2]))
		messages = append(messages, Message{Route: route, To: f[1], ID: fmt.Sprint(len(messages)), Payload: payload})
	}
	return messages
}

// CheckBundles fails the test unless each message in the requests is one of those sent, for its recipient and with
// its payload, which must be a [json.RawMessage], byte for byte. It returns the number of recipients.
func CheckBundles(t testing.TB, requests []Request, sent []Message) int {
	t.Helper()
	byID, recipients := map[string]Message{}, map[string]bool{}
	for _, m := range sent {
		byID[m.ID] = m
	}
	for _, request := range requests {
		var bundle struct {
			To       string
			Messages []struct {
				ID      string
				Payload json.RawMessage
			}
		}
		Must(t, json.Unmarshal(request.Body, &bundle))
		recipients[bundle.To] = true
		for _, got := range bundle.Messages {
			if want, ok := byID[got.ID]; !ok || want.To != bundle.To || !bytes.Equal(want.Payload.(json.RawMessage), got.Payload) {
				t.Fatalf("message %s came for %s with %s; want %+v", got.ID, bundle.To, got.Payload, want)
			}
		}
	}
	return len(recipients)
}

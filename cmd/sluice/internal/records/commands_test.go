package records

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/pkg/wire"
)

func commands(src *Source) (all []wire.Command, err error) {
	for c, err := range (Tickets{Policy: "support", Quiet: true}).Commands(src) {
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

func TestCommandsInEveryForm(t *testing.T) {
	at := time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)
	want := []wire.Command{
		{Action: wire.ActionOpen, Policy: "support", Key: "007", At: at, Summary: "Help", Data: json.RawMessage(`{"team":"ops"}`), Quiet: true},
		{Action: wire.ActionOpen, Policy: "sales", Key: "8"},
		{Action: wire.ActionAck, Policy: "support", Key: "007", Until: at},
	}
	for _, text := range []string{
		`{"action":"open","key":"007","at":"2027-01-31 09:00","summary":"Help","data":{"team":"ops"}}
		 {"action":"Open","policy":"sales","key":8,"quiet":false,"at":null}
		 {"action":"ack","key":"007","until":1801386000}`,
		"Tickets\nAction;Policy;KEY;At;Until;Summary;Quiet;team\nOPEN;;007;31.01.2027 09:00;;Help;;ops\nopen;sales;8;;;;No;\nack;;007;;1/31/2027 9:00 AM;;;\n",
		"action,policy,key,at,until,summary,quiet,data\nopen,,007,2027-01-31T09:00:00Z,,Help,TRUE,\"{\"\"team\"\": \"\"ops\"\"}\"\nopen,sales,8,,,,0,{}\nack,,007,,2027-01-31T09:00:00Z,,,\n",
	} {
		got, err := commands(source(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
}

func TestAssumptionsAreToldOnce(t *testing.T) {
	var notes []string
	src := source("Backlog\n\nkey,at,owner\nT-1,2027-01-31 09:00,ann\nT-2,2027-01-31 10:00,bo\n")
	src.Dates.Zone, src.Note = nil, func(note string) { notes = append(notes, note) }
	got, err := commands(src)
	if err != nil || len(got) != 2 || got[1].Action != wire.ActionOpen || !got[1].At.Equal(time.Date(2027, 1, 31, 10, 0, 0, 0, time.Local)) {
		t.Fatalf("got %+v, %v", got, err)
	}
	if len(notes) != 3 || !strings.Contains(notes[0], "line 3") || !strings.Contains(notes[1], "owner") || !strings.Contains(notes[2], "--zone") {
		t.Errorf("got the notes %q", notes)
	}
}

func TestFaultyCommands(t *testing.T) {
	for text, want := range map[string]string{
		"key,at\nT-1,2027-01-01\nT-2,03/04/2027\n": `line 3: at: "03/04/2027" can be read with the day or the month first`,
		"key,Created\nT-1,03/04/2027\n":            "rename it to at",
		"key,Status\nT-1,closed\n":                 "rename it to action",
		"id,at\nT-1,2027-01-01\n":                  "no column named key",
		"key,summary\n4.47E+11,x\n":                "line 2: key: the value is",
		"key,summary\n#REF!,x\nT-2,y\n":            "stands for a missing value",
		"key,at\nT-1,46041.6666666667\n":           "a spreadsheet's day number",
		"key,action\nT-1,\n":                       "line 2: action: must be open",
		"key,data\nT-1,[1]\n":                      "line 2: data: must be a JSON object",
		`{"action":"open","key":"k","when":"x"}`:   "line 1: when: unknown field",
		"[1]":                                      "must be a JSON object",
	} {
		if _, err := commands(source(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
)

// meantAsJSON matches the start of an object, or of an array that no sentence such as "[ALERT] ..." has.
var meantAsJSON = regexp.MustCompile(`^\s*'?(\{|\[\s*["{\[])`)

// readPayload takes an argument as JSON if it is, and otherwise as plain text. JSON with a slip in
// it is refused, or it would be delivered as one string.
func readPayload(arg string, asText bool) (json.RawMessage, error) {
	if !utf8.ValidString(arg) {
		return nil, misuse("the payload is not UTF-8")
	}
	if !asText && strings.TrimSpace(arg) != "null" {
		var compact bytes.Buffer
		switch err := wire.CheckJSON([]byte(arg)); {
		case err == nil && strings.ContainsAny(arg, "\r\n"):
			err = json.Compact(&compact, []byte(arg))
			return compact.Bytes(), err
		case err == nil:
			return json.RawMessage(strings.TrimSpace(arg)), nil
		case meantAsJSON.MatchString(arg):
			return nil, misuse("the payload is %v; check your shell's quoting or, if it is plain text, send it with --text", err)
		}
	}
	return records.AppendString(nil, arg), nil
}

// fileFlags are what the user can say about how a file and its dates are written.
type fileFlags struct {
	format     records.Format
	headerLine int
	dates      records.Dates
}

func (f *fileFlags) add(cmd *cobra.Command) {
	choiceFlag(cmd, &f.format, "format", "the file's format, if its name and content do not tell", records.JSON, records.CSV)
	cmd.Flags().IntVar(&f.headerLine, "header-line", 0, "the `line` of a CSV's header, if it is not found")
	dateFlags(cmd, &f.dates)
}

func dateFlags(cmd *cobra.Command, dates *records.Dates) {
	choiceFlag(cmd, &dates.Order, "date-order", "whether 03/04/2027 has the day or the month first", records.DayFirst, records.MonthFirst)
	cmd.Flags().Func("zone", "the `zone` of times that name none, such as Europe/Berlin (default this machine's)", func(name string) (err error) {
		if dates.Zone, err = time.LoadLocation(name); err != nil {
			return errors.New("no such zone; write one such as Europe/Berlin or UTC")
		}
		return nil
	})
}

// openSource opens a file of records. Reading it fails once ctx ends, or done is called.
func openSource(ctx context.Context, c *cli, path string, f fileFlags) (src *records.Source, done func(), err error) {
	if f.headerLine < 0 {
		return nil, nil, misuse("--header-line counts from 1")
	}
	in, name, err := c.open(path)
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { in.Close() })
	return &records.Source{
		Name: name, Input: in, Format: f.format, HeaderLine: f.headerLine, Dates: f.dates,
		Note: func(note string) { c.notef("%s", note) },
	}, func() { stop(); in.Close() }, nil
}

// timeReader reads a flag's time: a date, or a duration that counts forward from a base, as in 10m.
func timeReader(dates records.Dates, base time.Time) func(string) (time.Time, error) {
	return func(text string) (time.Time, error) {
		if d, err := config.ParseDuration(text); err == nil {
			return base.Add(d.Std()).UTC(), nil
		}
		t, _, err := dates.Parse(text)
		return t, err
	}
}

// pastTime reads a date, or a duration that counts back from now. Empty text is the zero time.
func pastTime(dates records.Dates, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if d, err := config.ParseDuration(text); err == nil {
		return now.Add(-d.Std()).UTC(), nil
	}
	t, _, err := dates.Parse(text)
	return t, err
}

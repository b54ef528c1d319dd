package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
)

// messageFlags describe one message or event, or a file of them. `send` and `publish` share them.
type messageFlags struct {
	// address has the route or the topic.
	address      wire.Message
	fields       map[records.Field]*string
	path, run    string
	text, dryRun bool
	file         fileFlags
	content      contentFlags
}

var fieldUsage = map[records.Field]string{
	records.Tenant:    "the `tenant` whose routes also get it; * for all",
	records.To:        "the `recipient`",
	records.ID:        "the message's `id`; a repeat of a route, recipient and id is not delivered again",
	records.Tag:       "a `label` to cancel or replay by",
	records.Priority:  "a `number` from 1 (urgent) to 4 (low) (default 3)",
	records.Cost:      "the `units` that it takes from a limit that counts cost (default 1)",
	records.SendAt:    "send no earlier than this `time`, or this long from now, as in 2h",
	records.ExpiresAt: "give up at this `time`, or this long from now, as in 5m",
}

// add gives cmd the flags, with one for each further field.
func (f *messageFlags) add(cmd *cobra.Command, further ...records.Field) {
	flags := cmd.Flags()
	flags.StringVarP(&f.path, "file", "f", "", "send each record of this `file`; - is standard input")
	f.fields = map[records.Field]*string{}
	for _, field := range slices.Concat(further, records.Fields) {
		f.fields[field] = flags.String(string(field), "", fieldUsage[field])
	}
	flags.BoolVar(&f.text, "text", false, "take the payload as plain text even if it looks like JSON")
	f.content.add(cmd)
	flags.BoolVar(&f.dryRun, "dry-run", false, "print each message as a JSON line and send nothing; needs no server")
	flags.StringVar(&f.run, "run", "", "a `name` for this sending of the file, so that it is not taken for an earlier one")
	f.file.add(cmd)
}

// check refuses flags that do not go together. args has the route or the topic, and perhaps a payload.
func (f messageFlags) check(cmd *cobra.Command, args []string) error {
	switch {
	case f.content.path != "" && (f.path != "" || len(args) == 2):
		return misuse("--payload-file takes the place of a payload, and of --file")
	case f.content.path == "" && (f.path != "") == (len(args) == 2):
		return misuse("give either a payload or --file")
	case f.path != "" && f.content.contentType != "" && !wire.IsJSONType(f.content.contentType):
		return misuse("the records of --file are sent as JSON; to send the file itself as one message, use --payload-file")
	case f.path != "" && f.text:
		return misuse("--text goes with a payload, not with --file")
	case f.run != "" && *f.fields[records.ID] != "":
		return misuse("--run changes only the ids that are made up; put its name in --id instead")
	case f.path == "" && slices.ContainsFunc([]string{"run", "format", "header-line"}, cmd.Flags().Changed):
		return misuse("--run, --format and --header-line go with --file")
	}
	return nil
}

// message returns the message that the flags describe, but for the fields that skip picks.
func (f messageFlags) message(skip func(text string) bool) (wire.Message, error) {
	m, readTime := f.address, timeReader(f.file.dates, time.Now())
	for _, field := range slices.Sorted(maps.Keys(f.fields)) {
		if text := *f.fields[field]; !skip(text) {
			if err := field.Set(&m, text, readTime); err != nil {
				return m, misuse("--%s: %v", field, err)
			}
		}
	}
	err := f.content.describe(&m)
	return m, err
}

func isTemplate(text string) bool { return strings.Contains(text, "{{") }

// single returns the one valid message that is described without --file.
func (f messageFlags) single(c *cli, args []string) (wire.Message, error) {
	m, err := f.message(func(string) bool { return false })
	if err != nil {
		return m, err
	}
	if isTemplate(m.To) && strings.HasSuffix(m.To, "}}") {
		return m, misuse("--to is a template only with --file")
	}
	if err := setPayload(c, &m, f.content, strings.Join(args[1:], ""), f.text); err != nil {
		return m, err
	}
	if err := m.Validate(); err != nil {
		return m, misuseError{err}
	}
	return m, nil
}

// mailing says how the records of --file become messages.
func (f messageFlags) mailing() (records.Mailing, error) {
	shared, err := f.message(isTemplate)
	if err != nil {
		return records.Mailing{}, err
	}
	if shared.ID != "" && !isTemplate(*f.fields[records.To]) {
		return records.Mailing{}, misuse("--id %q is the same for every record, so only the first would be delivered; write a template, as in --id 'spring-{{.Phone}}', or leave --id out", shared.ID)
	}
	mailing := records.Mailing{Message: shared, Templates: map[records.Field]*render.Template{}, Run: f.run}
	for _, field := range slices.Sorted(maps.Keys(f.fields)) {
		if text := *f.fields[field]; isTemplate(text) {
			if mailing.Templates[field], err = render.Text(text); err != nil {
				return mailing, misuse("--%s: %v", field, err)
			}
		}
	}
	return mailing, nil
}

// messageFile is the whole of --file, checked and ready to send.
type messageFile struct {
	*records.Spool
	name string
	// repeats counts the records that have the recipient and id of an earlier one.
	repeats int
}

// readFile makes a message of each record. The caller closes the result.
func (f messageFlags) readFile(ctx context.Context, c *cli, mailing records.Mailing) (messageFile, error) {
	src, done, err := openSource(ctx, c, f.path, f.file)
	if err != nil {
		return messageFile{}, err
	}
	defer done()
	spool, repeats, err := records.Messages(src, mailing)
	if err != nil {
		return messageFile{}, unsent(ctx, err)
	}
	if repeats.Count > 0 {
		c.notef("%s: line %d has the same recipient and id as line %d, and only the first is delivered. That goes for %s of %s; to deliver them all, give an --id that tells them apart, or none.",
			src.Name, repeats.Line, repeats.Of, count(repeats.Count), counted(spool.Count, "record"))
	}
	return messageFile{spool, src.Name, repeats.Count}, nil
}

// howToRepeat says what makes a file's messages new.
func (f messageFlags) howToRepeat() string {
	if *f.fields[records.ID] != "" {
		return "change --id"
	}
	return "add --run with a new name, as in --run second"
}

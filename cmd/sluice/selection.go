package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/pkg/wire"
)

// selectionFlags say which of a route's messages a command is for.
type selectionFlags struct {
	cmd                   *cobra.Command
	to, tag, since, until string
	all                   bool
	dates                 records.Dates
}

// add gives cmd the flags. event is what --since and --until go by, such as "died".
func (f *selectionFlags) add(cmd *cobra.Command, event string) {
	f.cmd = cmd
	flags := cmd.Flags()
	flags.StringVar(&f.to, "to", "", "those for this `recipient`, or the recipient of those that are named")
	flags.StringVar(&f.tag, "tag", "", "those with this `tag`")
	flags.BoolVar(&f.all, "all", false, "all of them")
	f.addTimes(cmd, event)
}

// addTimes gives cmd only the flags that timeRange reads.
func (f *selectionFlags) addTimes(cmd *cobra.Command, event string) {
	flags := cmd.Flags()
	flags.StringVar(&f.since, "since", "", "those that "+event+" at or after this `time`, or this long ago, as in 2h")
	flags.StringVar(&f.until, "until", "", "those that "+event+" before this `time`, or this long ago")
	dateFlags(cmd, &f.dates)
}

// selectionOrAll is selection, but takes no ids and no flags to mean all.
func (f *selectionFlags) selectionOrAll(ids []string) (wire.Selection, error) {
	f.all = f.all || len(ids) == 0 && len(f.filters(ids)) == 0 && !f.cmd.Flags().Changed("all")
	return f.selection(ids)
}

// filters names the flags that were given to narrow the selection. Beside ids, --to is their recipient instead.
func (f *selectionFlags) filters(ids []string) (names []string) {
	for _, name := range []string{"to", "tag", "since", "until"} {
		if f.cmd.Flags().Changed(name) && (name != "to" || len(ids) == 0) {
			names = append(names, name)
		}
	}
	return names
}

func (f *selectionFlags) selection(ids []string) (which wire.Selection, err error) {
	filters := f.filters(ids)
	if err := refuseEmpty(f.cmd, filters...); err != nil {
		return which, err
	}
	switch named, filtered := len(ids) > 0, len(filters) > 0; {
	case f.all == (named || filtered) || named && filtered:
		return which, misuse("say which messages in one way: by id, with --all, or with any of --to, --tag, --since and --until")
	case len(ids) > wire.MaxPage:
		return which, misuse("name at most %d messages at a time", wire.MaxPage)
	case named:
		for _, id := range ids {
			which.Messages = append(which.Messages, wire.Ref{To: f.to, ID: id})
		}
		return which, nil
	}
	which = wire.Selection{All: f.all, To: f.to, Tag: f.tag}
	which.Since, which.Until, err = f.timeRange()
	return which, err
}

// refuseEmpty is an error if one of the flags was given with no value: an unset shell variable must not widen a selection.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return misuse("--%s is empty", name)
		}
	}
	return nil
}

// timeRange reads --since and --until. One that is not given is the zero time.
func (f *selectionFlags) timeRange() (since, until time.Time, err error) {
	now := time.Now()
	if since, err = f.readTime("since", f.since, now); err != nil {
		return since, until, err
	}
	if until, err = f.readTime("until", f.until, now); err != nil {
		return since, until, err
	}
	if !until.IsZero() && !since.Before(until) {
		err = misuse("--since (%s) must be earlier than --until (%s); a duration counts back from now", localTime(since), localTime(until))
	}
	return since, until, err
}

// readTime is [pastTime] for one of the flags.
func (f *selectionFlags) readTime(flag, text string, now time.Time) (time.Time, error) {
	t, err := pastTime(f.dates, text, now)
	if err != nil {
		return t, misuse("--%s: %v; or write how long ago, as in 2h", flag, err)
	}
	return t, nil
}

// missedIDs is an error if some of the messages that were named are not of the kind that the order is for.
func missedIDs(which wire.Selection, done wire.Done, kind string) error {
	if missed := len(which.Messages) - done.Affected; done.Confirmed && missed > 0 {
		return fmt.Errorf("no %s matches %s", kind, counted(missed, "id"))
	}
	return nil
}

package ladder

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unique"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
)

// levelInfo is what a ticket remembers of a level. It outlives edits of the policy.
type levelInfo struct {
	name     string
	after    time.Duration
	priority int
}

// level is an interned levelInfo, so that a million tickets share a few. The zero level is "none yet".
type level = unique.Handle[levelInfo]

func levelInfoOf(l level) levelInfo {
	if l == (level{}) {
		return levelInfo{}
	}
	return l.Value()
}

// policy is a config.Policy made ready to run.
type policy struct {
	*config.Policy
	calendar *calendar.Calendar // nil round the clock
	levels   []policyLevel
	breach   *policyLevel // nil if it has none
}

type policyLevel struct {
	levelInfo
	level      level
	breach     bool
	notify     []notifier
	maxNotices int
}

// notifier is one recipient of a level. A nil template was not given.
type notifier struct {
	config.Notify
	to, text, when *render.Template
}

func compile(source *config.Policy, cal *calendar.Calendar) (*policy, error) {
	p := &policy{Policy: source, calendar: cal, levels: make([]policyLevel, len(source.Levels))}
	for i, given := range source.Levels {
		l := &p.levels[i]
		l.levelInfo, l.breach = levelInfo{given.Name, given.After.Std(), given.Priority}, given.Breach
		l.level = unique.Make(l.levelInfo)
		if l.breach {
			p.breach = l
		}
		for _, n := range given.Notify {
			to, badTo := template(n.To)
			text, badText := template(n.Text)
			when, badWhen := template(n.When)
			if err := errors.Join(badTo, badText, badWhen); err != nil {
				return nil, fmt.Errorf("level %s: %w", l.name, err)
			}
			l.notify = append(l.notify, notifier{n, to, text, when})
			l.maxNotices++
			if n.Route == "" {
				l.maxNotices += config.MaxSteps - 1
			}
		}
	}
	return p, nil
}

// The next three methods also work on a nil policy, which is one that the config lacks.

func (p *policy) openingHours() *calendar.Calendar {
	if p == nil {
		return nil
	}
	return p.calendar
}

func (p *policy) mutes() bool { return p != nil && p.Mutes() }

func (p *policy) breachedBy(used time.Duration) bool {
	return p != nil && p.breach != nil && used >= p.breach.after
}

func template(source string) (*render.Template, error) {
	if source == "" {
		return nil, nil
	}
	return render.Text(source)
}

// above returns the index of the first level above the one reached, which is len(p.levels) at the top.
//
// Across an edit a level is known by its name. If that is gone, a level counts as reached when it
// has the old one's time, or comes earlier and is no more urgent.
func (p *policy) above(reached level) int {
	if reached == (level{}) {
		return 0
	}
	old := reached.Value()
	if i := slices.IndexFunc(p.levels, func(l policyLevel) bool { return l.name == old.name }); i >= 0 {
		return i + 1
	}
	for i, l := range slices.Backward(p.levels) {
		if l.after == old.after || l.after < old.after && l.priority >= old.priority {
			return i + 1
		}
	}
	return 0
}

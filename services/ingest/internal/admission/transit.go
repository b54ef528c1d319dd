package admission

// maxGroups bounds what is remembered of the order of claims. Past it, the oldest two are merged.
const maxGroups = 8

// Load is what some messages or commands take.
type Load struct {
	// Bytes is the size of their records, and Index what their owner's journal will add to that.
	Bytes, Index int64
	// Memory is the most that they add to the backlog's.
	Memory int64
}

// Add adds another load.
func (l *Load) Add(other Load) {
	l.Bytes, l.Index, l.Memory = l.Bytes+other.Bytes, l.Index+other.Index, l.Memory+other.Memory
}

func (l Load) stored() int64 { return l.Bytes + l.Index }

func (l Load) scaled(by float64) Load {
	return Load{int64(by * float64(l.Bytes)), int64(by * float64(l.Index)), int64(by * float64(l.Memory))}
}

// loads adds up loads, by route or policy and in all. The zero value is empty.
type loads struct {
	of    map[string]Load
	total Load
}

func (ls *loads) add(name string, l Load) {
	if ls.of == nil {
		ls.of = map[string]Load{}
	}
	sum := ls.of[name]
	sum.Add(l)
	ls.of[name] = sum
	ls.total.Add(l)
}

func (ls *loads) addAll(other loads, scale float64) {
	for name, l := range other.of {
		l = l.scaled(scale)
		if l.Bytes > 0 {
			ls.add(name, l)
		}
	}
}

// transit is what this replica has admitted to a log, and its owner's report does not show yet. The zero value is empty.
type transit struct {
	loads
	// latest is what has been admitted since the last reading, and earlier the same for those before, oldest first.
	latest  loads
	earlier []loads
}

func (t *transit) admit(name string, l Load) {
	t.add(name, l)
	t.latest.add(name, l)
}

// keep follows a reading. A log is read in order, so it forgets all but the newest so many bytes.
func (t *transit) keep(bytes int64) {
	t.earlier = append(t.earlier, t.latest)
	groups, excess := t.earlier, t.total.Bytes-bytes
	*t = transit{}
	for _, group := range groups {
		if size := group.total.Bytes; size > max(excess, 0) {
			var kept loads
			kept.addAll(group, float64(size-max(excess, 0))/float64(size))
			t.addAll(kept, 1)
			t.earlier = append(t.earlier, kept)
		}
		excess -= group.total.Bytes
	}
	if len(t.earlier) > maxGroups {
		t.earlier[1].addAll(t.earlier[0], 1)
		t.earlier = t.earlier[1:]
	}
}

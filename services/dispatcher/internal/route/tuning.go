package route

import (
	"time"

	"github.com/sluice/sluice/services/dispatcher/internal/series"
)

// Bounds on one Step, so that no route keeps the shard's loop from the others.
const (
	stepTimers   = 1024 // of each kind
	stepJob      = 512  // messages that a job looks at
	stepList     = 8192 // messages that a list looks at
	stepRequests = 64
	stepTurns    = 2048 // that are passed over
)

// Bounds on what is written.
const (
	// admitChunk is how many messages fit one commit with their reports, whatever their tags and reasons.
	admitChunk = 128
	// maxMentionBytes bounds the ids and tags in a report. Past it, the report points to their bodies.
	maxMentionBytes = 64 << 10
	// maxReason bounds why a message is said to have died.
	maxReason = 1024
)

// Staging a request.
const (
	// maxLeadTime bounds how long before its time a request is staged.
	maxLeadTime = 50 * time.Millisecond
	// gateSlack is how long, beyond its connector's time-out, a request may take to reach the wire.
	gateSlack = 5 * time.Second
	// maxFailoverWait is how long a retry may wait for a connector that has not failed it.
	maxFailoverWait = 5 * time.Second
	// recheckEvery is how often a route looks again at what changes without waking it: the process's budget,
	// and whether a late request now keeps others waiting.
	recheckEvery = 200 * time.Millisecond
)

// One recipient may hold inFlightShare slots for each that is vacant, and recipients that hang may hold as many,
// between them, for each that they leave.
const inFlightShare = 3

// unboundedSlots is more than a shared limit with no max_in_flight will ever be asked for.
const unboundedSlots = 1 << 16

// A request costs far more than a message. So while a route is busy, making more than one bundle each
// busyInterval for longer than busyBurst, a bundle that is not full waits up to fillPause to grow.
const (
	busyInterval = time.Millisecond
	busyBurst    = 100 * time.Millisecond
	fillPause    = 50 * time.Millisecond
	// envelopeSize is about what a bundle takes beyond its messages, its route and its recipient.
	envelopeSize = 40
)

// Failures.
const (
	// A retry's delay is lengthened at random by up to 1/jitterShare, so that what failed together does not return together.
	jitterShare = 5
	// A hold whose length the receiver did not give doubles from firstHold to longestHold.
	firstHold   = time.Second
	longestHold = time.Minute
	// throttledRun is how many recipients, throttled in a row, show the limit to be the account's.
	throttledRun = 5
	// longOutage is the least after which a connector starts slowly, and what failed meanwhile is due at once.
	longOutage = time.Minute
	// Giving up looks at the whole backlog, so it is done, and its clock stored, giveUpSteps times in a give_up_after at most.
	giveUpSteps = 100
	// Dropping old dead letters does too, so it is done keepDeadSteps times in a keep_dead at most, and keepDeadPause apart.
	keepDeadSteps = 100
	keepDeadPause = time.Second
	// reportUnansweredAfter is how long all of a route's requests may hang before it counts as blocked. A time-out may be minutes.
	reportUnansweredAfter = 10 * time.Second
	// quotaReportEvery is the least time between reports that a connector is out of quota. Under a backlog it runs out again and again.
	quotaReportEvery = time.Hour
)

// sleepAfter is how long a route stays awake with nothing to do. By then its charts are empty.
const sleepAfter = series.Steps * series.Step

// removedLinger is how long an empty route outlives its config: past any window whose spending is not stored.
const removedLinger = 2 * time.Second

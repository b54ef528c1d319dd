//go:build chaos

package stores

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// eachEnding runs a test for a clean stop, after which NATS trusts its index, and for a crash, after which it
// checks its files and drops all from the first damage on.
func eachEnding(t *testing.T, test func(t *testing.T, end func(*harness.Process))) {
	t.Run("stopped", func(t *testing.T) {
		test(t, func(p *harness.Process) {
			harness.Must(t, p.Signal(os.Interrupt)) // after SIGTERM, NATS 2.10 exits with status 1
			harness.Must(t, p.Wait())
		})
	})
	t.Run("killed", func(t *testing.T) {
		test(t, func(p *harness.Process) {
			time.Sleep(3 * time.Second) // the marks lag a little, and what is idle has been cut
			p.Kill()
		})
	})
}

// damage rewrites the last file of a stream that has anything in it.
func damage(t *testing.T, store, stream string, change func([]byte) []byte) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(store, "jetstream", "*", "streams", stream, "msgs", "*.blk"))
	harness.Must(t, err)
	for _, file := range slices.Backward(files) {
		data, err := os.ReadFile(file)
		if harness.Must(t, err); len(data) > 0 {
			harness.Must(t, os.WriteFile(file, change(data), 0o600))
			return
		}
	}
	t.Fatalf("%s has no file", stream)
}

// flip changes one bit of the last place that has the text.
func flip(t *testing.T, text string) func([]byte) []byte {
	return func(data []byte) []byte {
		at := bytes.LastIndex(data, []byte(text))
		if at < 0 {
			t.Fatalf("the file does not have %q", text)
		}
		data[at] ^= 1
		return data
	}
}

// cutTail cuts 20 bytes off the last entry. After it may come NATS's notes of what it has deleted, whose loss is none.
func cutTail(data []byte) []byte {
	const noteSize = 30
	for len(data) > noteSize && binary.LittleEndian.Uint32(data[len(data)-noteSize:]) == noteSize {
		data = data[:len(data)-noteSize]
	}
	return data[:len(data)-20]
}

// relaunch starts a process again with all four services, and does not wait for it to be ready.
func relaunch(t *testing.T, s *harness.Sluice) {
	s.Args = slices.DeleteFunc(s.Args, func(arg string) bool { return arg == "ingest" })
	harness.Must(t, s.Launch())
}

// salvage follows the advice that a report of damage gives, and runs the process on the result.
func salvage(t *testing.T, s *harness.Sluice) {
	t.Helper()
	run := func(args ...string) (string, error) {
		cli := s.CLI(append(args, "--data", s.Data, "store.sluice")...)
		harness.Must(t, cli.Launch())
		err := cli.Wait()
		return cli.Log(), err
	}
	if out, err := run("export"); err == nil || !strings.Contains(out, "--salvage") {
		t.Errorf("a plain export of a damaged store says: %s", out)
	}
	if out, err := run("export", "--salvage"); err != nil {
		t.Fatal(out)
	}
	harness.Must(t, os.RemoveAll(s.Data))
	if out, err := run("import"); err != nil {
		t.Fatal(out)
	}
	harness.Must(t, s.Restart(t.Context()))
	recovered(t, s)
}

func TestABitFlipsInMainBeforeItIsRead(t *testing.T) {
	eachEnding(t, func(t *testing.T, end func(*harness.Process)) {
		r := harness.Receive(t)
		s := harness.Serve(t, harness.Options{Config: config(r), Services: []string{"ingest"}, Args: oneShard})
		ids := sendEach(t, s, "message-", 100)
		end(&s.Process)
		damage(t, s.Data, "SLUICE_MAIN_0", flip(t, "message-50"))
		for range 2 { // the report outlives a restart
			relaunch(t, s)
			reported(t, append(everywhere(s, "ERROR", "messages may be lost"), inStatus(s, "of shard 0: damaged"), inStatus(s, "SLUICE_MAIN_0"))...)
			harness.Must(t, s.Stop())
		}
		salvage(t, s)
		harness.Must(t, r.WaitDelivered(harness.Patience(t), append(ids[:50], sendEach(t, s, "after", 1)...)...))
	})
}

// New entries would take the sequences of lost ones, which the bundler has passed, and at which the dispatcher expects other bodies.
func TestMainLosesATailThatHasBeenRead(t *testing.T) {
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Config: config(r), Args: oneShard})
	harness.Must(t, s.Call(t.Context(), "POST", "/v1/routes/hook/pause", nil, nil))
	sendEach(t, s, "message-", 100)
	s.Kill()
	damage(t, s.Data, "SLUICE_MAIN_0", flip(t, "message-50"))
	relaunch(t, s)
	reported(t, everywhere(s, "ERROR", "SLUICE_MAIN_0 has lost its entries")...)
	refused(t, s, "after the loss")
}

func TestAJournalLosesItsTail(t *testing.T) {
	for stream, service := range map[string]string{"SLUICE_BUNDLES_0": "bundler", "SLUICE_PROGRESS_0": "dispatcher", "SLUICE_TICKETS_0": "escalator"} {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			eachEnding(t, func(t *testing.T, end func(*harness.Process)) {
				r := harness.Receive(t)
				s := harness.Serve(t, harness.Options{Config: config(r), Args: oneShard})
				harness.Must(t, s.Call(t.Context(), "POST", "/v1/routes/hook/pause", nil, nil))
				ids := sendEach(t, s, "m", 20)
				end(&s.Process)
				damage(t, s.Data, stream, cutTail)
				relaunch(t, s)
				reported(t, append(everywhere(s, "ERROR", stream), inStatus(s, service+" of shard 0: damaged"))...)
				harness.Must(t, s.Stop())
				salvage(t, s)
				harness.Must(t, s.Call(t.Context(), "POST", "/v1/routes/hook/resume", nil, nil))
				harness.Must(t, r.WaitDelivered(harness.Patience(t), append(ids[:10], sendEach(t, s, "after", 1)...)...))
			})
		})
	}
}

func TestAJoinedNATSComesBackWithoutTheTailOfAJournal(t *testing.T) {
	eachEnding(t, func(t *testing.T, end func(*harness.Process)) {
		r, server := harness.Receive(t), harness.ServeNATS(t, "", "")
		s := harness.Serve(t, harness.Options{Config: config(r), NATS: server.URL(), Args: oneShard})
		harness.Must(t, s.Call(t.Context(), "POST", "/v1/routes/hook/pause", nil, nil))
		sendEach(t, s, "m", 20)
		time.Sleep(2 * time.Second) // until the last commit has been made
		end(&server.Process)
		damage(t, server.Dir, "SLUICE_PROGRESS_0", cutTail)
		harness.Must(t, server.Launch())
		sendEach(t, s, "later", 1)
		const words = "SLUICE_PROGRESS_0 has lost"
		reported(t, inLog(s, "ERROR", words), inMetrics(s), inStatus(s, words))
	})
}

func TestABitFlipsInABucket(t *testing.T) {
	for bucket, text := range map[string]string{"KV_SLUICE_CONFIG": "connectors", "KV_SLUICE_STATE": `"shards"`} {
		t.Run(bucket, func(t *testing.T) {
			eachEnding(t, func(t *testing.T, end func(*harness.Process)) {
				s := harness.Serve(t, harness.Options{Config: config(harness.Receive(t)), Args: oneShard})
				end(&s.Process)
				damage(t, s.Data, bucket, flip(t, text))
				relaunch(t, s)
				select {
				case <-s.Done():
				case <-time.After(promise):
					t.Fatal("it neither started nor gave up")
				}
				if s.Wait() == nil || !strings.Contains(s.Log(), "is damaged") {
					t.Error("want a failure that names the damage")
				}
				if bucket == "KV_SLUICE_CONFIG" {
					salvage(t, s)
				}
			})
		})
	}
}

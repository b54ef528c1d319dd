package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
)

const bareLog = "log"

// bareServer times the least that a durable server on net/http can do for one message a POST: it appends
// the body to a file, and answers after an fsync. It parses nothing and delivers nothing.
func bareServer(w work) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		address, err := harness.FreeAddress()
		if err != nil {
			return nil, err
		}
		dir, err := s.tempDir()
		if err != nil {
			return nil, err
		}
		p, err := s.launchChild(child{Role: bareRole, Dir: dir, Listen: address})
		if err != nil {
			return nil, err
		}
		if err := p.Await(ctx, func() error { return dial(address) }); err != nil {
			return nil, err
		}
		warm, send := w.warmUp(), overHTTP(w.appendMessage, 1, singleSenders, "http://"+address)
		submit := send(warm, warm+w.messages)
		if err := send(0, warm)(ctx); err != nil {
			return nil, err
		}
		got, err := timed(ctx, s, w.messages, func() (time.Time, error) {
			err := submit(ctx)
			return time.Now(), err
		})
		if err != nil {
			return nil, err
		}
		stored, err := os.ReadFile(filepath.Join(dir, bareLog))
		all := makeSink(warm + w.messages)
		all.checkOffFor(0, stored, time.Now())
		if found := all.count().arrived; err == nil && found != warm+w.messages {
			err = fmt.Errorf("the file has %d of %d messages", found, warm+w.messages)
		}
		return got, err
	}
}

// runBare serves until it is killed. What arrives during one fsync is written as the next group.
func runBare(c child) error {
	file, err := os.Create(filepath.Join(c.Dir, bareLog))
	if err != nil {
		return err
	}
	type entry struct {
		body   []byte
		stored chan struct{}
	}
	entries, failed := make(chan entry, 4*singleSenders), make(chan error)
	go func() {
		failed <- http.ListenAndServe(c.Listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			e := entry{make([]byte, max(r.ContentLength, 0)), make(chan struct{})}
			if _, err := io.ReadFull(r.Body, e.body); err != nil {
				panic(http.ErrAbortHandler)
			}
			entries <- e
			<-e.stored
			w.WriteHeader(http.StatusAccepted)
		}))
	}()
	var group []entry
	var buffer []byte
	for {
		select {
		case err := <-failed:
			return err
		case e := <-entries:
			group, buffer = append(group[:0], e), append(buffer[:0], e.body...)
		}
		for range len(entries) {
			e := <-entries
			group, buffer = append(group, e), append(buffer, e.body...)
		}
		if _, err := file.Write(buffer); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		for _, e := range group {
			close(e.stored)
		}
	}
}

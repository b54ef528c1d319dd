package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// The first three are what River's own `river bench` sets for the most throughput.
const (
	riverFetchCooldown = 2 * time.Millisecond
	riverPollInterval  = 20 * time.Millisecond
	riverWorkers       = 2_000
	riverInserters     = 4

	riverReady = "working"
	// nobody is the user and group that PostgreSQL runs as in place of root, which it refuses.
	nobody = 65534
)

// A webhook is River's job: one message to post.
type webhook struct {
	To      string          `json:"to"`
	ID      string          `json:"id"`
	Payload json.RawMessage `json:"payload"`
}

func (webhook) Kind() string { return "webhook" }

// riverOnPostgres has the senders insert jobs with COPY, as an application would in bulk, and a worker process post each.
// River is spared looking for repeated ids.
func riverOnPostgres(ctx context.Context, s *system, w work, receiver string) error {
	database, err := s.startPostgres(ctx)
	if err != nil {
		return err
	}
	pool, err := pgxpool.New(ctx, database)
	if err != nil {
		return err
	}
	s.onClose(pool.Close)
	if err := s.database.Await(ctx, func() error { return pool.Ping(ctx) }); err != nil {
		return err
	}
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), nil)
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	inserter, err := river.NewClient(riverpgxv5.New(pool), &river.Config{FetchCooldown: riverFetchCooldown})
	if err != nil {
		return err
	}
	s.send = inParallel(w.lines(), riverInserters, func(first, end int) (jobs []river.InsertManyParams) {
		for n := first; n < end; n++ {
			jobs = append(jobs, river.InsertManyParams{Args: webhook{w.recipient(n), string(w.appendID(nil, n)), w.appendPayload(nil, n)}})
		}
		return jobs
	}, func(ctx context.Context, _ int, jobs []river.InsertManyParams) error {
		_, err := inserter.InsertManyFast(ctx, jobs)
		return err
	})
	p, err := s.launchChild(child{Role: riverRole, Database: database, Receiver: receiver})
	if err != nil {
		return err
	}
	return p.Await(ctx, func() error {
		if !strings.Contains(p.Log(), riverReady) {
			return errors.New("the workers have not started")
		}
		return nil
	})
}

func runRiver(ctx context.Context, c child) error {
	pool, err := pgxpool.New(ctx, c.Database)
	if err != nil {
		return err
	}
	defer pool.Close()
	// The workers share as many connections as the other peers have, and do not dial one each.
	httpClient.Transport.(*http.Transport).MaxConnsPerHost = singleSenders
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[webhook]) error {
		return post(ctx, c.Receiver, job.Args.Payload)
	}))
	queue, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		FetchCooldown: riverFetchCooldown, FetchPollInterval: riverPollInterval, Workers: workers,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: riverWorkers}},
	})
	if err != nil {
		return err
	}
	if err := queue.Start(ctx); err != nil {
		return err
	}
	fmt.Println(riverReady)
	<-queue.Stopped()
	return nil
}

// postgresDir is the folder of PostgreSQL's programs, or "". Debian keeps them off the path.
func postgresDir() string {
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path)
	}
	if paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(paths) > 0 {
		return filepath.Dir(paths[len(paths)-1])
	}
	return ""
}

func postgresAbsence() string {
	if postgresDir() == "" {
		return "PostgreSQL's initdb is not installed"
	}
	return ""
}

// startPostgres launches a new server, which listens only on a socket in a private folder, and returns its connection string.
func (s *system) startPostgres(ctx context.Context) (string, error) {
	dir, err := s.tempDir()
	if err != nil {
		return "", err
	}
	user := 0
	if os.Geteuid() == 0 {
		user = nobody
		if err := os.Chown(dir, user, user); err != nil {
			return "", err
		}
	}
	program := func(name string, args ...string) *harness.Process {
		return &harness.Process{Path: filepath.Join(postgresDir(), name), Args: append([]string{"-D", "data"}, args...), Dir: dir, UID: user, GID: user}
	}
	if _, err := runToEnd(ctx, program("initdb", "--username=bench", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")); err != nil {
		return "", err
	}
	s.database = program("postgres", "-k", dir, "-p", "5432", "--listen_addresses=", "--fsync=on", "--synchronous_commit=on", "--shared_buffers=512MB", "--max_wal_size=4GB")
	return "host=" + dir + " port=5432 user=bench dbname=postgres pool_max_conns=10", s.launch(s.database)
}

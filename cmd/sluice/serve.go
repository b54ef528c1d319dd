package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/pkg/wire"
)

func serveCommand(term *terminal) *cobra.Command {
	o, logs := app.Defaults(), logFlags{level: "info", format: "text"}
	var configFile string
	var services []string
	for _, service := range wire.Services() {
		services = append(services, string(service))
	}
	cmd := &cobra.Command{
		Use:   "serve [SERVICE...]",
		Short: "Run the services",
		Long: `Run the named services, or all four: ` + strings.Join(services, ", ") + `.

With no --nats it embeds a NATS server, which keeps everything in --data. With no config file and
none stored it uses the starter. SIGTERM or Ctrl-C stops it cleanly; a second one ends it at once.`,
		Example: `  sluice serve
  SLUICE_TOKEN=... sluice serve --http :8420 --data /var/lib/sluice --public-url https://sluice.example
  sluice serve dispatcher --nats nats://nats-1:4222,nats://nats-2:4222 --nats-creds sluice.creds --nats-system sys.creds`,
		ValidArgsFunction: cobra.FixedCompletions(services, cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			for _, name := range args {
				if !slices.Contains(services, name) {
					return misuseError{unknownName("service", name, services)}
				}
				o.Services = append(o.Services, wire.Service(name))
			}
			if err := o.Validate(); err != nil {
				return misuseError{err}
			}
			term.json = logs.format == "json" // so that a last error is of a piece with the log
			if o.Config, err = loadConfig(configPath(configFile, nil)); configFile == "" && errors.Is(err, fs.ErrNotExist) {
				o.Config = nil
			} else if err != nil {
				return err
			}
			o.Version, o.Log, o.Stdout = buildVersion(), logs.logger(term.stderr), os.Stdout
			return serve(cmd.Context(), o)
		},
	}
	configFlag(cmd, &configFile)
	serveFlags(cmd, &o)
	choiceFlag(cmd, &logs.level, "log-level", "the least level that is logged", "debug", "info", "warn", "error")
	choiceFlag(cmd, &logs.format, "log-format", "the form of the log, which goes to standard error", "text", "json")
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[variableAnnotation] == nil {
			fromEnvironment(flags, flag.Name)
		}
	})
	return cmd
}

func serveFlags(cmd *cobra.Command, o *app.Options) {
	flags := cmd.Flags()
	flags.StringVar(&o.HTTP, "http", o.HTTP, "`host:port` for the API, console, probes and metrics")
	flags.StringVar(&o.PublicURL, "public-url", "", "the `URL` at which people reach the API, for ack links and the portal")
	flags.StringVar(&o.Token, "token", "", "a `token` that may do anything; required beyond loopback")
	flags.StringVar(&o.SendToken, "send-token", "", "a `token` that may only submit messages and ticket commands")
	flags.StringVar(&o.TLSCert, "tls-cert", "", "serve the API and the embedded NATS over TLS, with the certificate in this `file`")
	flags.StringVar(&o.TLSKey, "tls-key", "", "that certificate's key `file`")
	flags.StringSliceVar(&o.PortalOrigins, "portal-origin", nil, "`origins` that may show the tenants' portal in a frame, such as https://app.example")
	flags.Func("allow-network", "private `ranges` that routes made through the API may reach, such as 10.1.0.0/16", func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			network, err := netip.ParsePrefix(strings.TrimSpace(text))
			if err != nil {
				return errors.New("write each range as 10.1.0.0/16, or for one address 10.1.2.3/32")
			}
			o.AllowNetworks = append(o.AllowNetworks, network)
		}
		return nil
	})
	flags.StringVar(&o.Pprof, "pprof", "", "serve Go's profiles at this loopback `host:port`")

	flags.StringVar(&o.Data, "data", o.Data, "the embedded NATS's `folder`")
	flags.StringVar(&o.NATSListen, "nats-listen", o.NATSListen, "`host:port` of the embedded NATS; empty for none")
	flags.Func("max-store", "refuse new work beyond this `size`, such as 20GiB (default half the free disk)", func(text string) error {
		size, err := config.ParseSize(text)
		o.MaxStore = int64(size)
		return err
	})
	flags.IntVar(&o.Shards, "shards", 0, "the `number` of shards, which is fixed at the first start (default 4)")
	flags.StringVar((*string)(&o.Namespace), "namespace", string(o.Namespace), "the `prefix` of every subject, stream and bucket")
	duration := func(value *time.Duration, name, usage string) {
		flags.Func(name, usage+" (default "+config.Duration(*value).String()+")", func(text string) error {
			d, err := config.ParseDuration(text)
			*value = d.Std()
			return err
		})
	}
	duration(&o.KeepHistory, "keep-history", "keep history for this `duration`, in a tenth of --max-store at most")
	duration(&o.RememberFor, "remember-for", "know an ended message, and drop its repeats, for this `duration`")
	flags.IntVar(&o.RememberCount, "remember-count", o.RememberCount, "know at most this `number` of ended messages on a shard (default: 4 million over all shards)")

	flags.StringVar(&o.NATS, "nats", "", "join the NATS at these `URLs`, and embed none")
	flags.StringVar(&o.NATSCreds, "nats-creds", "", "its credentials `file`")
	flags.StringVar(&o.NATSCA, "nats-ca", "", "the `file` of the authority that signed its certificate")
	flags.StringVar(&o.NATSCert, "nats-cert", "", "a client certificate's `file`")
	flags.StringVar(&o.NATSKey, "nats-key", "", "that certificate's key `file`")
	flags.StringVar(&o.JSDomain, "js-domain", "", "its JetStream `domain`")
	flags.IntVar(&o.Replicas, "replicas", 0, "the `number` of copies of each stream (default 3 on a cluster, else 1)")
	flags.StringSliceVar(&o.NATSMonitor, "nats-monitor", nil, "`URLs` of its monitoring ports, to confirm that it fsyncs")
	flags.StringVar(&o.NATSSystem, "nats-system", "", "its system account's credentials file or `URL`, to confirm that it fsyncs")
	flags.BoolVar(&o.AcceptNoFsync, "accept-no-fsync", false, "run even if it does not fsync, or that cannot be confirmed, though a power cut can lose messages")
}

// fitMemory keeps the process within its memory limit, which it notes in o.
func fitMemory(o *app.Options) (err error) {
	if o.Memory, err = memory.SetLimit(); err != nil {
		return fmt.Errorf("finding the memory limit: %w; give one in GOMEMLIMIT", err)
	}
	app.PaceCollector()
	return nil
}

func serve(ctx context.Context, o app.Options) error {
	if err := fitMemory(&o); err != nil {
		return err
	}
	running, err := app.Start(ctx, o)
	if err == nil {
		logReady(o, running)
		warnOfUnsetVariables(o)
		stop := context.AfterFunc(ctx, func() { o.Log.Info("stopping; a second signal ends it at once") })
		defer stop()
		if err = running.Wait(); errors.Is(err, app.ErrNeedsRestart) && ctx.Err() == nil {
			o.Log.Error("restarting", "reason", err)
			err = fmt.Errorf("%w; it cannot restart itself: %w", err, restartSelf())
		}
	} else if ctx.Err() != nil {
		err = nil // it was asked to stop while it waited for NATS
	}
	if err == nil {
		o.Log.Info("stopped")
	}
	return err
}

// restartSelf runs the program afresh under the same process id. It returns only if it cannot, as on Windows.
func restartSelf() error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(path, os.Args, os.Environ())
}

func logReady(o app.Options, running *app.App) {
	attrs := []slog.Attr{slog.String("url", running.URL())}
	if url := running.NATSURL(); url != "" {
		attrs = append(attrs, slog.String("nats", url))
	}
	if o.NATS == "" {
		attrs = append(attrs, slog.String("data", o.Data))
	}
	attrs = append(attrs, slog.String("memory", humanize.IBytes(uint64(o.Memory))))
	o.Log.LogAttrs(context.Background(), slog.LevelInfo, "ready", append(attrs, slog.String("version", o.Version))...)
	if len(o.Services) > 0 && !slices.Contains(o.Services, wire.Ingest) {
		return
	}
	server := ""
	if o.HTTP != app.Defaults().HTTP || o.TLSCert != "" {
		server = " --server " + running.URL()
	}
	// Without a file, the stored config may be any.
	next := "sluice status" + server
	if o.Config != nil && o.Config.Routes["hello"] != nil {
		next = "sluice send hello 'Hi there'" + server
	}
	o.Log.Info("open the console, or try this in another terminal", "console", running.URL()+"/", "try", next)
}

// warnOfUnsetVariables tells at the start of what would otherwise show only when a secret is first needed.
// A process that runs only some of the services needs only some of the secrets, and is left alone.
func warnOfUnsetVariables(o app.Options) {
	if o.Config == nil || len(o.Services) > 0 {
		return
	}
	for _, name := range o.Config.Variables() {
		if _, err := config.FromEnv(name).Resolve(); err != nil {
			o.Log.Warn("the config names a variable that is not set; what needs it fails until you set it and restart", "variable", name)
		}
	}
}

type logFlags struct{ level, format string }

func (f logFlags) logger(w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.level)) // the flag takes only levels
	options := &slog.HandlerOptions{Level: level}
	if f.format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

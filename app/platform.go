package app

import (
	"context"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/services/dispatcher"
)

// platform is what a process runs on: the machine, or a [Simulation].
type platform struct {
	clock         clock.Clock
	embed         func(broker.EmbedOptions) (*broker.Embedded, error)
	runDispatcher func(context.Context, *service.Env, dispatcher.Options) error
}

var machine = platform{clock: clock.System{}, embed: broker.Embed, runDispatcher: dispatcher.Run}

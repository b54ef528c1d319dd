// Send hands Sluice a message with the Go client, and waits to learn how it ended.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

func main() {
	c, err := client.New(cmp.Or(os.Getenv("SLUICE_SERVER"), "http://127.0.0.1:8420"), client.Options{Token: os.Getenv("SLUICE_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	state, err := greet(context.Background(), c, "ann")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(state)
}

func greet(ctx context.Context, c *client.Client, name string) (wire.MessageState, error) {
	payload, err := json.Marshal(map[string]string{"text": "Hello, " + name})
	if err != nil {
		return "", err
	}
	sent, err := c.Send(ctx, wire.Message{Route: "hello", To: name, Payload: payload})
	if err != nil {
		return "", err
	}

	// It is on disk now, and is delivered whether or not anyone waits.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	status, err := c.Wait(ctx, "hello", sent.Ref)
	return status.State, err
}

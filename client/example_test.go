//go:build linux

package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"rookery/client"
	"rookery/server"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// connect opens a session with an embedded server of its own.
func connect() (c *client.Client, stop func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	s, err := server.Start(server.Options{
		Settings: map[string]string{"dataDir": dir, "clientPortAddress": "127.0.0.1", "clientPort": "0"},
		Logger:   slog.New(slog.DiscardHandler),
	})
	check(err)
	c, err = client.Connect(context.Background(), s.Addr(), client.Options{})
	check(err)
	return c, func() { check(errors.Join(c.Close(), s.Close(), os.RemoveAll(dir))) }
}

func Example() {
	ctx := context.Background()
	c, stop := connect()
	defer stop()

	_, _, err := c.Create(ctx, "/colour", []byte("red"), client.CreateOptions{})
	check(err)
	changed := make(chan client.Event, 1)
	data, stat, err := c.Get(ctx, "/colour", func(e client.Event) { changed <- e })
	check(err)
	fmt.Println(string(data))

	_, err = c.Set(ctx, "/colour", []byte("green"), stat.Version)
	check(err)
	fmt.Println((<-changed).Type)

	_, err = c.Set(ctx, "/colour", []byte("blue"), stat.Version)
	fmt.Println(errors.Is(err, client.ErrBadVersion))
	// Output:
	// red
	// NodeDataChanged
	// true
}

func ExampleClient_Multi() {
	c, stop := connect()
	defer stop()

	results, err := c.Multi(context.Background(),
		client.CreateOp("/jobs", nil, client.CreateOptions{}),
		client.CreateOp("/jobs/job-", []byte("build"), client.CreateOptions{Sequential: true}))
	check(err)
	fmt.Println(results[1].Path)
	// Output: /jobs/job-0000000000
}

func ExampleClient_Campaign() {
	ctx := context.Background()
	c, stop := connect()
	defer stop()

	term, err := c.Campaign(ctx, "/election", client.LockOptions{Data: []byte("host-a:8080")})
	check(err)
	// Lead here, until term.Context() is done.

	leader, err := c.Leader(ctx, "/election", nil)
	check(err)
	fmt.Println(string(leader))
	check(term.Unlock(ctx))
	// Output: host-a:8080
}

// Command example counts its own runs in a znode, under a lock.
//
//	go run ./client/example 127.0.0.1:2181
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"rookery/client"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: example HOST:PORT")
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	runs, err := countRun(ctx, os.Args[1])
	cancel()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("run", runs)
}

func countRun(ctx context.Context, servers string) (runs int, err error) {
	c, err := client.Connect(ctx, servers, client.Options{})
	if err != nil {
		return 0, err
	}
	defer c.Close()

	lock, err := c.Lock(ctx, "/example-lock", client.LockOptions{})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, lock.Unlock(ctx)) }()

	// The lock's context ends if the lock is lost, and the work stops with it.
	data, stat, err := c.Get(lock.Context(), "/example-runs", nil)
	if errors.Is(err, client.ErrNoNode) {
		_, _, err = c.Create(lock.Context(), "/example-runs", []byte("1"), client.CreateOptions{})
		return 1, err
	}
	if err != nil {
		return 0, err
	}
	runs, err = strconv.Atoi(string(data))
	if err != nil {
		return 0, err
	}
	_, err = c.Set(lock.Context(), "/example-runs", []byte(strconv.Itoa(runs+1)), stat.Version)
	return runs + 1, err
}

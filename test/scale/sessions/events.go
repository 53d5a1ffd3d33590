//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/internal/tools/adminclient"
	"rookery/jute"
)

type event struct {
	name   string
	happen func() (remark string, _ error)
}

func (t *trial) events() []event {
	loss := []event{{"All connections break", t.breakConnections}}
	if t.voters > 1 {
		loss = []event{{"The leader is killed", t.killLeader}, {"The fullest server is killed", t.killFullest}}
	}
	return slices.Concat(
		[]event{{"All connect", t.connect}, {"Idle", t.stayIdle}, {"mntr", t.monitor}, {"Snapshot", t.snapshot}},
		loss,
		[]event{{"Idle again", t.stayIdle}, {"All servers restart", t.restart}, {"A change that all watch", t.change}, {"Half expire", t.expireHalf}})
}

func (t *trial) fullest() int { return slices.Index(t.tally.ReadyOn, slices.Max(t.tally.ReadyOn)) }

// write makes requests in a session of its own.
func (t *trial) write(server int, requests ...zktest.Request) error {
	conn, err := zktest.Dial(t.servers.Addresses[server], zktest.Options{Timeout: t.timeout})
	if err != nil {
		return err
	}
	defer conn.Close()
	replies, err := conn.DoAll(append(requests, zktest.CloseSession())...)
	for _, reply := range replies {
		if reply.Code != jute.OK {
			return fmt.Errorf("got %v", reply)
		}
	}
	return err
}

func (t *trial) connect() (string, error) {
	if err := t.write(0, zktest.Create(membersPath, nil, jute.Persistent), zktest.Create(watchedPath, nil, jute.Persistent)); err != nil {
		return "", err
	}
	if err := t.tell(open); err != nil {
		return "", err
	}
	return "", t.await(t.isEveryoneReady)
}

// stayIdle first leaves the servers time to give back the memory of the burst.
func (t *trial) stayIdle() (string, error) {
	if err := errors.Join(t.pass(t.idle/2), t.startClock(), t.pass(t.idle)); err != nil {
		return "", err
	}
	t.stopClock()
	return fmt.Sprintf("%.2f cores, and %d B for each session", t.spent.Seconds()/t.took.Seconds(), t.readUsage().RSSBytes/int64(t.sessions)), nil
}

func (t *trial) monitor() (string, error) {
	ephemerals := t.figure(t.fullest(), "ephemerals_count")
	t.stopClock()
	if ephemerals != t.sessions {
		return "", fmt.Errorf("there are %d ephemerals", ephemerals)
	}
	return fmt.Sprintf("%.1f ms", t.took.Seconds()*1e3), nil
}

func (t *trial) snapshot() (string, error) {
	done := make(chan error, 1)
	admin, err := adminclient.Remote(t.servers.AdminAddress(t.fullest()), "digest "+t.superUser, nil)
	if err != nil {
		return "", err
	}
	go func() {
		response, err := admin.Get(t.ctx, "/commands/snapshot?streaming=false")
		if err == nil {
			if answer, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
				err = fmt.Errorf("%s: %s", response.Status, answer)
			}
			response.Body.Close()
		}
		done <- err
	}()
	if err := t.await(func() bool { return len(done) > 0 }); err != nil {
		return "", err
	}
	return "", <-done
}

func (t *trial) breakConnections() (string, error) {
	if err := t.tell(breakAll); err != nil {
		return "", err
	}
	return "until all have resumed and set their watches", t.await(t.isEveryoneReady)
}

func (t *trial) killLeader() (string, error) {
	leader, err := t.servers.Leader(t.ctx)
	if err != nil {
		return "", err
	}
	return t.lose(leader)
}

func (t *trial) killFullest() (string, error) { return t.lose(t.fullest()) }

// lose kills a server, waits until all its sessions are on others, and starts it again.
func (t *trial) lose(server int) (string, error) {
	own, before := t.tally.ReadyOn[server], t.tally.Disconnects
	t.kill(server)
	survivor := (server + 1) % t.voters
	if err := t.await(func() bool { return t.write(survivor) == nil }); err != nil {
		return "", err
	}
	toWrite := time.Since(t.began)
	if err := t.await(func() bool { return t.tally.ReadyOn[server] == 0 && t.isEveryoneReady() }); err != nil {
		return "", err
	}
	t.stopClock()
	if err := t.servers.Launch(server); err != nil {
		return "", err
	}
	if _, err := t.servers.Leader(t.ctx); err != nil {
		return "", err
	}
	err := t.await(t.isEveryoneReady)
	return fmt.Sprintf("a new session after %.2f s; its %d sessions moved, and %d others", toWrite.Seconds(), own, t.tally.Disconnects-before-own), err
}

func (t *trial) restart() (string, error) {
	for server := range t.servers.Addresses {
		t.kill(server)
	}
	if err := t.await(func() bool { return t.tally.ready() == 0 }); err != nil {
		return "", err
	}
	for server := range t.servers.Addresses {
		if err := t.servers.Launch(server); err != nil {
			return "", err
		}
	}
	if err := t.await(func() bool { return t.tally.ready() > 0 }); err != nil {
		return "", err
	}
	remark := fmt.Sprintf("the first has resumed after %.2f s", time.Since(t.began).Seconds())
	return remark, t.await(t.isEveryoneReady)
}

// change also shows that every watch has come through the events before it.
func (t *trial) change() (string, error) {
	if err := t.write(t.fullest(), zktest.SetData(watchedPath, []byte("new"), jute.AnyVersion)); err != nil {
		return "", err
	}
	if err := t.await(func() bool { return t.tally.Notified == t.sessions }); err != nil {
		return "", err
	}
	return "until all have had the event, read the value and watched again", t.await(func() bool { return t.tally.Current == t.sessions })
}

// expireHalf measures from the first expiry to the last.
func (t *trial) expireHalf() (string, error) {
	server := t.fullest()
	left := func() int { return t.figure(server, "ephemerals_count") }
	hasBegun := func() bool {
		count := left()
		return count >= 0 && count < t.sessions
	}
	isDone := func() bool { return left() == t.sessions-t.tally.Abandoned }
	if err := t.tell(abandonHalf); err != nil {
		return "", err
	}
	if err := t.await(hasBegun); err != nil {
		return "", err
	}
	if err := errors.Join(t.startClock(), t.await(isDone)); err != nil {
		return "", err
	}
	t.stopClock()
	if watches := t.watches(); !t.isEveryoneReady() || watches != t.tally.ready() {
		return "", fmt.Errorf("%d watches are left, and the sessions are %+v", watches, t.tally)
	}
	return fmt.Sprintf("%d sessions, from the first to the last", t.tally.Abandoned), nil
}

func (t *trial) watches() (sum int) {
	for server := range t.servers.Addresses {
		sum += t.figure(server, "watch_count")
	}
	return sum
}

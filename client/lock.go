package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ErrLockLost is why a Lock's context ends when the lock may be someone else's.
var ErrLockLost = errors.New("lock lost")

// LockOptions configure a lock or a candidacy.
type LockOptions struct {
	// Data is stored in the contender's znode, to say who it is.
	Data []byte
	// ACL is for that znode and for any parents created. If nil, they are open to all.
	ACL []ACL
}

// Lock is a held lock, or a leadership.
type Lock struct {
	client *Client
	dir    string
	prefix string // Of our znode's name. It is unique, so the znode can be found after a lost reply.
	node   string // Its path, once known.
	token  Zxid

	held     context.Context
	lose     context.CancelCauseFunc
	unlock   context.CancelFunc
	released chan struct{}
	err      error // Of the release.
}

// Lock waits for the exclusive lock that dir stands for, until ctx ends.
// Contenders are served in order of arrival, and the lock is not reentrant. It
// creates dir and its parents as containers if need be. Always call Unlock, even
// after the lock is lost.
func (c *Client) Lock(ctx context.Context, dir string, options LockOptions) (*Lock, error) {
	if err := checkPath(dir); err != nil {
		return nil, fmt.Errorf("lock %q: %w", dir, err)
	}
	// Curator's InterProcessMutex orders names by what follows "lock-".
	l := &Lock{client: c, dir: dir, prefix: "_c_" + rand.Text() + "-lock-", released: make(chan struct{})}
	confirmed, err := l.acquire(ctx, options)
	if err != nil {
		go l.release()
		return nil, fmt.Errorf("lock %q: %w", dir, err)
	}
	var wanted context.Context
	wanted, l.unlock = context.WithCancel(c.life)
	l.held, l.lose = context.WithCancelCause(c.locks)
	go func() {
		l.renewLease(wanted, confirmed)
		<-wanted.Done()
		l.release()
	}()
	return l, nil
}

// Context ends when the holder must stop: at Unlock, or with the cause
// ErrLockLost once the session has ended, the znode is gone, or the ensemble's
// leader has not been heard from for two thirds of the session timeout. That is
// before the session can expire, and a shorter break loses nothing.
func (l *Lock) Context() context.Context { return l.held }

// Token is greater than that of every earlier holder. A process can be paused
// past its Context, so a resource that must be safe refuses lower tokens.
func (l *Lock) Token() Zxid { return l.token }

// Unlock releases the lock. If ctx ends first, the release goes on in the background.
func (l *Lock) Unlock(ctx context.Context) error {
	l.lose(context.Canceled)
	l.unlock()
	select {
	case <-l.released:
		return l.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sequenceSuffix is ten characters, or a sign and ten digits. A single dash before ten digits is taken to end the prefix, as in "lock-".
var sequenceSuffix = regexp.MustCompile(`(?:[-_](-[12]\d{9})|(-\d{9}|\d{10}))$`)

// sequenceOf returns how many children were created before a sequential znode. The numbers
// turn negative after the largest int32 and end before zero, so without their sign they only rise.
func sequenceOf(name string) (_ uint32, ok bool) {
	match := sequenceSuffix.FindStringSubmatch(name)
	if match == nil {
		return 0, false
	}
	number, err := strconv.ParseInt(match[1]+match[2], 10, 32)
	return uint32(number), err == nil
}

// sortBySequence returns the sequential znodes among names, oldest first.
func sortBySequence(names []string) []string {
	sequences := make(map[string]uint32, len(names))
	for _, name := range names {
		if sequence, ok := sequenceOf(name); ok {
			sequences[name] = sequence
		}
	}
	return slices.SortedFunc(maps.Keys(sequences), func(a, b string) int {
		return cmp.Or(cmp.Compare(sequences[a], sequences[b]), strings.Compare(a, b))
	})
}

// retry pipelines ops that are safe to repeat, and repeats them after each lost connection. It returns the last one's result.
func (c *Client) retry(ctx context.Context, ops ...Op) (Result, error) {
	for {
		if results, err := c.Pipeline(ctx, ops...); !errors.Is(err, ErrConnectionLoss) {
			return results[len(ops)-1], err
		}
	}
}

// acquire returns when it sent the request that showed the lock to be ours.
func (l *Lock) acquire(ctx context.Context, options LockOptions) (time.Time, error) {
	if err := l.enter(ctx, options); err != nil {
		return time.Time{}, err
	}
	for {
		listing, err := l.client.retry(ctx, ChildrenOp(l.dir))
		if err != nil {
			return time.Time{}, err
		}
		queue := sortBySequence(listing.Children)
		switch place := slices.Index(queue, path.Base(l.node)); place {
		case -1:
			return time.Time{}, fmt.Errorf("%w: %q was deleted", ErrLockLost, l.node)
		case 0:
			sent := time.Now()
			own, err := l.confirm(ctx)
			l.token = own.Stat.Czxid
			if err != nil || time.Since(sent) < l.lease()/2 {
				return sent, err
			}
		default:
			if err := l.client.awaitChange(ctx, path.Join(l.dir, queue[place-1])); err != nil {
				return time.Time{}, err
			}
		}
	}
}

// enter adds exactly one znode of ours to the queue.
func (l *Lock) enter(ctx context.Context, options LockOptions) (err error) {
	for err == nil && l.node == "" {
		l.node, _, err = l.client.Create(ctx, path.Join(l.dir, l.prefix), options.Data,
			CreateOptions{ACL: options.ACL, Ephemeral: true, Sequential: true})
		switch {
		case errors.Is(err, ErrConnectionLoss):
			err = l.find(ctx)
		case errors.Is(err, ErrNoNode):
			err = l.client.makeContainers(ctx, l.dir, options.ACL)
		}
	}
	return err
}

// find sets node if a create whose reply was lost has taken effect.
func (l *Lock) find(ctx context.Context) error {
	listing, err := l.client.retry(ctx, syncOp(l.dir), ChildrenOp(l.dir))
	for _, name := range listing.Children {
		if strings.HasPrefix(name, l.prefix) {
			l.node = path.Join(l.dir, name)
		}
	}
	return unless(err, ErrNoNode)
}

func unless(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func (c *Client) makeContainers(ctx context.Context, dir string, acl []ACL) error {
	for {
		_, err := c.retry(ctx, CreateOp(dir, nil, CreateOptions{ACL: acl, Container: true}))
		if !errors.Is(err, ErrNoNode) || dir == "/" {
			return unless(err, ErrNodeExists)
		}
		if err := c.makeContainers(ctx, path.Dir(dir), acl); err != nil {
			return err
		}
	}
}

// awaitChange returns once a znode has changed or is gone, and leaves no watcher behind.
func (c *Client) awaitChange(ctx context.Context, node string) error {
	changed := make(chan struct{})
	op := GetOp(node).watched(func(Event) { close(changed) })
	if _, err := c.retry(ctx, op); err != nil {
		return unless(err, ErrNoNode)
	}
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		c.watches.remove(c.chroot.toServer(node), func(w *watch) bool { return w == op.watch })
		return ctx.Err()
	}
}

// confirm goes through the ensemble's leader, which alone expires sessions. A
// follower that is cut off from it goes on answering pings and reads for a while.
func (l *Lock) confirm(ctx context.Context) (Result, error) {
	return l.client.retry(ctx, syncOp(l.node), existsOp(l.node))
}

func (l *Lock) lease() time.Duration { return l.client.SessionTimeout() * 2 / 3 }

// renewLease confirms the lock again and again, until it is lost or no longer wanted.
func (l *Lock) renewLease(wanted context.Context, confirmed time.Time) {
	for {
		leased, cancel := context.WithDeadline(wanted, confirmed.Add(l.lease()))
		select {
		case <-time.After(l.lease() / 4):
		case <-leased.Done():
		}
		confirmed = time.Now()
		_, err := l.confirm(leased)
		cancel()
		if err != nil {
			if ended := l.client.Err(); ended != nil {
				err = ended
			}
			l.lose(fmt.Errorf("%w: %w", ErrLockLost, err))
			return
		}
	}
}

// release deletes our znode, for as long as the session lives: left in the queue, it would block everyone.
func (l *Lock) release() {
	defer close(l.released)
	life := l.client.life
	if l.node == "" {
		l.err = l.find(life)
	}
	if l.node != "" {
		_, err := l.client.retry(life, DeleteOp(l.node, AnyVersion))
		l.err = unless(err, ErrNoNode)
	}
	if life.Err() != nil {
		l.err = nil // The znode goes with the session.
	}
}

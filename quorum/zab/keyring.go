package zab

import (
	"slices"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// The members agree on a keyring for session passwords, outside the history, so that Java never sees it.
// No client may be given a password that a member in service would refuse:
//   - A learner gets the leader's keyring before UPTODATE, and each change after it, and says what it has stored.
//   - The leader moves one stage at a time, and only when every learner in service has stored the last.
//   - It moves towards keyed passwords only while every member is in service and can key them.
//   - A new leader starts from the newest keyring in its quorum.

func (n *Node) keySupport() wire.KeySupport {
	if n.JavaPasswords {
		return wire.WantsJava
	}
	return wire.CanKey
}

// holders lists this server, the learners that serve under it, and any learner that is still joining and needs Java's
// passwords.
func (n *Node) holders() []wire.Holder {
	holders := []wire.Holder{{ID: n.ID, KeySupport: n.keySupport(), Version: n.Replica.Keyring().Version}}
	for _, l := range n.learners {
		switch {
		case l.holders != nil:
			holders = append(holders, l.holders...)
		case l.stage == upToDate, l.stage >= ackEpochSent && l.keySupport != wire.CanKey:
			holders = append(holders, wire.Holder{ID: l.ID, KeySupport: l.keySupport, Version: unreported})
		}
	}
	return holders
}

// unreported is the version of a learner that has not yet said what it has stored.
const unreported replication.KeyringVersion = -1

func (n *Node) storeKeyring(keyring replication.Keyring) bool {
	if keyring == n.Replica.Keyring() {
		return true
	}
	err := n.Replica.SetKeyring(keyring)
	if !n.diskSucceeded("storing the session secret", err) {
		return false
	}
	for _, to := range n.learners {
		if to.stage == upToDate {
			n.sendKeyring(to)
		}
	}
	return true
}

func (n *Node) sendKeyring(to *learner) {
	if to.keySupport != wire.CannotKey {
		keyring := n.Replica.Keyring()
		n.Host.Send(to.link, wire.Message{Type: wire.Keyring, Data: keyring.Encode()})
	}
}

// readOffer takes a learner's KeySupport and keyring from its ACKEPOCH.
func (n *Node) readOffer(from *learner, data []byte) (err error) {
	from.keySupport, from.offered, err = wire.ParseKeyringOffer(data)
	n.holdersChanged = true
	return err
}

func (n *Node) readHolders(from *learner, data []byte) (err error) {
	from.holders, err = wire.ParseHolders(data)
	n.holdersChanged = true
	return err
}

// reviewHolders acts on a change in who holds which keyring: a leader moves the stage if it can, and a learner reports
// to its master. It runs between events, so that a failure of the disk cannot stop the Node in the middle of one.
func (n *Node) reviewHolders() {
	if !n.holdersChanged || !n.inService() {
		return
	}
	n.holdersChanged = false
	if n.leading != nil {
		n.leading.stepKeyring()
	} else if n.following.sharesKeyring {
		n.following.send(wire.Message{Type: wire.Holders, Data: wire.HoldersData(n.holders())})
	}
}

// openKeyring adopts the newest keyring in the quorum, before the leader serves. It reports whether the Node still
// runs.
func (l *leader) openKeyring() bool {
	newest := l.Replica.Keyring()
	for _, from := range l.learners {
		if from.offered.Version > newest.Version {
			newest = from.offered
		}
	}
	return l.storeKeyring(newest) && l.stepKeyring()
}

// stepKeyring moves as many stages as the holders allow. It reports whether the Node still runs.
func (l *leader) stepKeyring() bool {
	for {
		next := l.Replica.Keyring()
		stage := l.nextStage(next)
		if stage == next.Stage {
			return true
		}
		if next.Stage == replication.JavaPasswords {
			l.Replica.PrepareKeyring(&next)
		}
		next.Stage, next.Version = stage, nextZxid(next.Version, l.epoch)
		if ok := l.storeKeyring(next); !ok {
			return false
		}
	}
}

func (l *leader) nextStage(now replication.Keyring) replication.PasswordStage {
	holders := l.holders()
	isBehind := func(h wire.Holder) bool { return h.KeySupport != wire.CannotKey && h.Version != now.Version }
	needsJava := func(h wire.Holder) bool { return h.KeySupport != wire.CanKey }
	isAbsent := func(m membership.Member) bool {
		return !slices.ContainsFunc(holders, func(h wire.Holder) bool { return h.ID == m.ID })
	}
	switch {
	case slices.ContainsFunc(holders, isBehind):
		return now.Stage
	case slices.ContainsFunc(holders, needsJava):
		return max(now.Stage-1, replication.JavaPasswords)
	case l.Next != nil, slices.ContainsFunc(l.Members.Members, isAbsent):
		return now.Stage
	}
	return min(now.Stage+1, replication.KeyedPasswords)
}

func (f *follower) takeKeyring(data []byte) error {
	keyring, err := wire.ParseKeyring(data)
	if err != nil {
		return err
	}
	if ok := f.storeKeyring(keyring); ok {
		f.holdersChanged = true
	}
	return nil
}

// useJavaPasswords is for a learner whose master shares no keyring. It reports whether the Node still runs.
func (f *follower) useJavaPasswords() bool {
	keyring := f.Replica.Keyring()
	if keyring.Stage != replication.JavaPasswords {
		keyring.Stage, keyring.Version = replication.JavaPasswords, max(keyring.Version+1, jute.NewZxid(f.epoch, 0))
	}
	return f.storeKeyring(keyring)
}

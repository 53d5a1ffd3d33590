package sim

import (
	"encoding/binary"
	"slices"
	"testing"

	"rookery/internal/replication"
)

func (d *disk) Keyring() replication.Keyring { return d.keyring }

func (d *disk) PrepareKeyring(keyring *replication.Keyring) {
	if !keyring.HasSecret() {
		binary.BigEndian.PutUint64(keyring.Secret[:], d.world.rand.Uint64()|1)
	}
}

// SetKeyring checks that no member could refuse a password that this keyring hands out.
func (d *disk) SetKeyring(keyring replication.Keyring) error {
	w := d.world
	if d.quorum != nil && keyring.Stage != d.keyring.Stage {
		w.seen["passwords "+keyring.Stage.String()]++
		for _, s := range w.servers {
			theirs := s.disk.keyring
			if !s.isFedBy(d.server) || s.likeJava || d.likeJava {
				continue
			}
			if max(theirs.Stage-keyring.Stage, keyring.Stage-theirs.Stage) > 1 || (keyring.Stage == replication.KeyedPasswords && theirs.Secret != keyring.Secret) {
				w.failf("%w: server %d moves to %v while server %d serves with %v", errProtocol, d.id, keyring, s.id, theirs)
			}
		}
	}
	return d.store("keyring", func() { d.keyring = keyring })
}

// isFedBy reports whether the server is in service on a link of leader's that both ends take to be open.
func (s *server) isFedBy(leader *server) bool {
	return s.uplink != nil && !s.uplink.closed && !s.uplink.far.closed && s.uplink.far.server == leader
}

func (w *world) keyrings() (keyrings []replication.Keyring) {
	for _, s := range w.servers {
		keyrings = append(keyrings, s.disk.keyring)
	}
	return keyrings
}

// passwordsSettled reports whether every server has the stage that the members call for, and with keyed passwords one secret.
func (w *world) passwordsSettled() bool {
	want := replication.KeyedPasswords
	if slices.ContainsFunc(w.servers, func(s *server) bool { return s.likeJava || s.wantsJava }) {
		want = replication.JavaPasswords
	}
	return !slices.ContainsFunc(w.servers, func(s *server) bool {
		held := s.disk.keyring
		return held.Stage != want || (want == replication.KeyedPasswords && held.Secret != w.servers[0].disk.keyring.Secret)
	})
}

func TestPasswordsWaitForEveryMember(t *testing.T) {
	for _, throughMasters := range []bool{false, true} {
		arrange := func(w *world) { w.observerMasters, w.server(4).likeJava = throughMasters, true }
		eachSceneIn(t, ensemble(3, 1), arrange, func(s *scene) {
			observer := s.server(4)
			observer.crash()
			s.run(initLimit * tick)
			s.require(s.a.disk.keyring.Stage == replication.JavaPasswords, "the stage is %v without the observer", s.a.disk.keyring.Stage)
			observer.likeJava = false
			observer.boot()
			s.await("keyed passwords", s.passwordsSettled)
			keyed := s.a.disk.keyring

			s.a.crash()
			s.settle()
			s.require(s.leader().disk.keyring == keyed, "an election changed the keyring to %v", s.leader().disk.keyring)

			observer.crash()
			observer.wantsJava = true
			observer.boot()
			s.a.boot()
			s.await("Java's passwords", s.passwordsSettled)
			s.require(s.a.disk.keyring.Secret == keyed.Secret, "the secret changed")
		})
	}
}

func TestLeaderThatMissedAChangeOfKeyringTakesItFromItsQuorum(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.await("keyed passwords", s.passwordsSettled)
		s.a.crash()
		keyed := s.a.disk.keyring
		s.a.disk.keyring = replication.Keyring{}
		s.b.crash()
		s.a.boot()
		s.settle()
		s.require(s.leader() == s.a && s.a.disk.keyring == keyed && s.c.disk.keyring == keyed, "the keyrings are %v", s.keyrings())
	})
}

package pipeline

import (
	"crypto/rand"
	"fmt"

	"rookery/internal/model/session"
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
)

// openKeyring follows recovery. A standalone server has nobody to agree with, and goes straight to its stage.
func (p *Pipeline) openKeyring() error {
	var keyring replication.Keyring
	stored, err := p.store.LoadKeyring()
	if err == nil && stored != nil {
		keyring, err = replication.ParseKeyring(stored)
	}
	if err != nil {
		return fmt.Errorf("%s: %w; restore it, or remove it: a member then gets it from its leader, "+
			"and a standalone server's clients lose their sessions", p.store.KeyringPath(), err)
	}
	p.useKeyring(keyring)

	stage := replication.KeyedPasswords
	if p.config.SessionPasswords == session.JavaOnly {
		stage = replication.JavaPasswords
	}
	if p.config.Ensemble != nil || keyring.Stage == stage {
		return nil
	}
	if keyring.Stage == replication.JavaPasswords {
		p.prepareKeyring(&keyring)
	}
	keyring.Stage = stage
	keyring.Version++
	return p.saveKeyring(keyring)
}

func (p *Pipeline) saveKeyring(keyring replication.Keyring) error {
	if err := p.store.SaveKeyring(keyring.Encode()); err != nil {
		return err
	}
	p.useKeyring(keyring)
	p.logger.Info("changed the session passwords", "stage", keyring.Stage.String())
	return nil
}

func (p *Pipeline) useKeyring(keyring replication.Keyring) {
	p.ids.AvoidKeyed(keyring.OpenThrough)
	p.passwords.Store(&session.Passwords{Keyring: keyring, Policy: p.config.SessionPasswords, OperatorSecret: p.config.SessionSecret})
}

func (p *Pipeline) prepareKeyring(keyring *replication.Keyring) {
	if !keyring.HasSecret() {
		rand.Read(keyring.Secret[:])
	}
	p.lock.RLock()
	defer p.lock.RUnlock()
	for id := range p.tree.Sessions() {
		keyring.OpenThrough = max(keyring.OpenThrough, session.KeyedSerial(id))
	}
}

func (r *replica) Keyring() replication.Keyring                 { return r.p.passwords.Load().Keyring }
func (r *replica) SetKeyring(keyring replication.Keyring) error { return r.p.saveKeyring(keyring) }
func (r *replica) PrepareKeyring(keyring *replication.Keyring)  { r.p.prepareKeyring(keyring) }

// onlyRookeries reports whether every member is known to be a Rookery that is not on its way back to Java.
func (p *Pipeline) onlyRookeries() bool { return p.passwords.Load().Agreed() }

func (p *Pipeline) passwordFigures() []figures.Figure {
	var keyed float64
	if p.passwords.Load().ForNew() == session.Keyed {
		keyed = 1
	}
	return []figures.Figure{
		{Name: "rookery_keyed_passwords", Value: keyed, Help: "1 while new sessions get a password that cannot be derived from their id."},
		{Name: "rookery_old_password_sessions", Value: float64(p.oldPasswords.Load()), Help: "Connected sessions whose password anyone can derive from their id."},
	}
}

package pipeline

import (
	"fmt"

	"rookery/internal/model/session"
	"rookery/internal/replication"
)

// openKeyring follows recovery. A standalone server has nobody to agree with, and goes straight to the passwords that it wants.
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
	if p.options.Config.SessionPasswords == session.JavaOnly {
		stage = replication.JavaPasswords
	}
	if p.options.Config.Ensemble != nil || keyring.Stage == stage {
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
	p.state.Logger.Info("changed the session passwords", "stage", keyring.Stage.String())
	return nil
}

func (p *Pipeline) useKeyring(keyring replication.Keyring) {
	c := p.options.Config
	p.state.SessionIDs.AvoidKeyed(keyring.OpenThrough)
	p.state.Passwords.Store(&session.Passwords{Keyring: keyring, Policy: c.SessionPasswords, OperatorSecret: c.SessionSecret})
}

func (p *Pipeline) prepareKeyring(keyring *replication.Keyring) {
	if !keyring.HasSecret() {
		p.fillRandom(keyring.Secret[:])
	}
	contents := p.state.Tree.Read()
	defer p.state.Tree.EndRead()
	for id := range contents.Sessions() {
		keyring.OpenThrough = max(keyring.OpenThrough, session.KeyedSerial(id))
	}
}

func (r *replica) Keyring() replication.Keyring                 { return r.p.state.Passwords.Load().Keyring }
func (r *replica) SetKeyring(keyring replication.Keyring) error { return r.p.saveKeyring(keyring) }
func (r *replica) PrepareKeyring(keyring *replication.Keyring)  { r.p.prepareKeyring(keyring) }

package pipeline

import (
	"bytes"
	"net"
	"time"

	"rookery/jute"
)

// configNode is kept to be written again into a tree that replaces this one. The replica's mu guards it.
type configNode struct {
	configText    []byte
	configVersion jute.Zxid
}

func (r *replica) SetConfig(text []byte, version jute.Zxid) {
	r.mu.Lock()
	r.configText, r.configVersion = bytes.Clone(text), version
	r.mu.Unlock()
	r.writeConfig()
}

func (r *replica) writeConfig() {
	r.mu.Lock()
	text, version := r.configText, r.configVersion
	r.mu.Unlock()
	if text != nil {
		r.p.lock.Lock()
		defer r.p.lock.Unlock()
		r.p.tree.SetConfig(text, version, time.Now().UnixMilli())
	}
}

func (r *replica) MoveClientPort(address string) {
	p := r.p
	if p.config.ClientAddress == "" {
		p.logger.Warn("the configuration gives this server a plain client port; restart it to open that", "address", address)
		return
	}
	if wanted, err := net.ResolveTCPAddr("tcp", address); err == nil && sameEndpoint(wanted, p.ports.Addr().(*net.TCPAddr)) {
		return
	}
	if err := p.ports.Move(address, p.bindClientPort); err != nil {
		p.logger.Error("cannot move the client port; free the new one and restart this server", "address", address, "reason", err.Error())
		return
	}
	p.logger.Info("moved the client port", "address", address)
}

func sameEndpoint(a, b *net.TCPAddr) bool {
	return a.Port == b.Port && (a.IP.Equal(b.IP) || (a.IP.IsUnspecified() && b.IP.IsUnspecified()))
}

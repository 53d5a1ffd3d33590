package launch

import (
	"fmt"
	"os"
	"path/filepath"
)

// Member is the loopback ports of one member of an ensemble.
type Member struct {
	ClientPort, QuorumPort, ElectionPort int
}

// ClientAddress returns where clients connect.
func (m Member) ClientAddress() string { return Loopback(m.ClientPort) }

// Setting returns the zoo.cfg key and value that make m the server with that id. The role is participant or observer.
func (m Member) Setting(id int, role string) (key, value string) {
	return fmt.Sprintf("server.%d", id), fmt.Sprintf("%s:%d:%s;%s", Loopback(m.QuorumPort), m.ElectionPort, role, m.ClientAddress())
}

// Line returns Setting as a line of zoo.cfg, without its newline.
func (m Member) Line(id int, role string) string {
	key, value := m.Setting(id, role)
	return key + "=" + value
}

// WriteMyID writes a server's myid file, and creates its dataDir if need be.
func WriteMyID(dataDir string, id int) error {
	if err := os.MkdirAll(dataDir, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dataDir, "myid"), fmt.Appendln(nil, id), 0o640)
}

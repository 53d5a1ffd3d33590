package admin

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"path/filepath"

	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
)

// traits are what the commands of either port may need.
type traits uint8

const (
	// anyMode is answered out of service too.
	anyMode traits = 1 << iota
	// listing has an answer that grows with the server's load.
	listing
	// posted is sent with POST.
	posted
)

// A word's writer is buffered, and keeps its first error.
var words = map[string]struct {
	traits traits
	answer func(*Monitor, io.Writer)
}{
	"conf": {0, (*Monitor).conf},
	"cons": {listing, (*Monitor).cons},
	"crst": {0, func(m *Monitor, w io.Writer) {
		m.source.ResetConnectionStats()
		fmt.Fprintln(w, "Connection stats reset.")
	}},
	"dirs": {0, (*Monitor).dirs},
	"dump": {listing, (*Monitor).dump},
	"envi": {anyMode, func(_ *Monitor, w io.Writer) {
		fmt.Fprintln(w, "Environment:")
		writeEntries(w, "%s=%s\n", environment())
	}},
	"gtmk": {anyMode, (*Monitor).gtmk},
	"hash": {0, (*Monitor).hash},
	"isro": {anyMode, (*Monitor).isro},
	"mntr": {0, func(m *Monitor, w io.Writer) { writeEntries(w, "zk_%s\t%s\n", m.monitorEntries()) }},
	"ruok": {anyMode, func(_ *Monitor, w io.Writer) { fmt.Fprint(w, "imok") }},
	"srst": {0, func(m *Monitor, w io.Writer) {
		m.source.ResetStats()
		fmt.Fprintln(w, "Server stats reset.")
	}},
	"srvr": {0, func(m *Monitor, w io.Writer) { m.srvr(w, false) }},
	"stat": {listing, func(m *Monitor, w io.Writer) { m.srvr(w, true) }},
	"stmk": {anyMode, (*Monitor).gtmk},
	"wchc": {listing, (*Monitor).wchc},
	"wchp": {listing, (*Monitor).wchp},
	"wchs": {listing, (*Monitor).wchs},
}

const (
	wordSize = 4
	// replyPart is how much of a reply a reactor is given at once.
	replyPart = 16 << 10
)

// WordLength returns the length of the four-letter command that starts a connection's
// input, argument included, or zero if none does. Unlike the rest, a reactor may call it.
func (m *Monitor) WordLength(input []byte) int {
	word := input[:min(len(input), wordSize)]
	if string(word) == peerWord {
		return wordSize + peerQuestionSize
	}
	if _, known := words[string(word)]; !known {
		return 0
	}
	if string(word) == "stmk" && m.config.FourLetter.Allows("stmk") {
		return wordSize + 8
	}
	return wordSize
}

// AnswerWord writes the reply to a command of WordLength bytes.
func (m *Monitor) AnswerWord(to io.Writer, command []byte) error {
	w := bufio.NewWriterSize(to, replyPart)
	if err := m.answerWord(w, string(command[:wordSize]), command[wordSize:]); err != nil {
		fmt.Fprintln(w, err)
	}
	return w.Flush()
}

func (m *Monitor) answerWord(w io.Writer, name string, argument []byte) error {
	word := words[name]
	switch {
	case name == peerWord:
		return m.answerPeer(w, argument)
	case !m.config.FourLetter.Allows(name):
		return fmt.Errorf("%s is not executed because it is not in the whitelist.", name) //nolint:revive,staticcheck // Java's words.
	case word.traits&anyMode == 0 && m.source.Mode() == "":
		return errNotServing
	case name == "stmk":
		m.traceMask.Store(int64(binary.BigEndian.Uint64(argument)))
	case word.traits&listing != 0:
		end, err := m.beginListing(context.Background())
		if err != nil {
			return err
		}
		defer end()
	}
	word.answer(m, w)
	return nil
}

func writeEntries(w io.Writer, format string, entries []entry) {
	for _, e := range entries {
		fmt.Fprintf(w, format, e.key, oneLine(e.value))
	}
}

func (m *Monitor) gtmk(w io.Writer) { fmt.Fprint(w, m.traceMask.Load()) }

func (m *Monitor) isro(w io.Writer) {
	switch m.source.Mode() {
	case "":
		fmt.Fprint(w, "null")
	case figures.ReadOnly:
		fmt.Fprint(w, "ro")
	default:
		fmt.Fprint(w, "rw")
	}
}

func (m *Monitor) srvr(w io.Writer, withClients bool) {
	s := m.source.Status()
	if s.Mode == "" {
		fmt.Fprintln(w, errNotServing)
		return
	}
	fmt.Fprintf(w, "Zookeeper version: %s\n", version)
	if withClients {
		fmt.Fprintln(w, "Clients:")
		m.writeConnections(w, false)
	}
	fmt.Fprintf(w, "Latency min/avg/max: %d/%.4f/%d\nReceived: %d\nSent: %d\nConnections: %d\nOutstanding: %d\nZxid: %v\nMode: %s\nNode count: %d\n",
		s.Latency.Min/millis, meanLatencyMillis(&s), s.Latency.Max/millis, s.Received, s.Sent, s.Connections, s.Outstanding, s.Zxid, s.Mode, javaNodeCount(&s))
	if q := m.leadership(s.Mode); q != nil {
		fmt.Fprintf(w, "Proposal sizes last/min/max: %d/%d/%d\n", q.LastProposalSize, q.MinProposalSize, q.MaxProposalSize)
	}
}

// leadership returns nil unless the server leads.
func (m *Monitor) leadership(mode figures.Mode) *replication.Status {
	if mode != figures.Leader {
		return nil
	}
	return m.quorum()
}

func (m *Monitor) hash(w io.Writer) {
	for _, d := range m.source.Digests() {
		fmt.Fprintf(w, "%x: %d\n", int64(d.Zxid), int64(d.Digest))
	}
}

// files leaves out what cannot be read, so that the rest of an answer still comes.
func (m *Monitor) files() figures.Files {
	files, err := m.source.Files()
	if err != nil {
		m.logger.Warn("cannot measure the data directories", "error", err)
	}
	return files
}

func (m *Monitor) dirs(w io.Writer) {
	files := m.files()
	fmt.Fprintf(w, "datadir_size: %d\nlogdir_size: %d\n", files.DataBytes, files.LogBytes)
}

func versionDir(dir string) string {
	dir = filepath.Join(dir, "version-2")
	if absolute, err := filepath.Abs(dir); err == nil {
		return absolute
	}
	return dir
}

// systemBacklog is what Java shows when the kernel's own limit applies, as it always does here.
const systemBacklog = -1

func (m *Monitor) conf(w io.Writer) {
	c, files := m.limits.Load(), m.files()
	plain, secure := m.source.Ports()
	fmt.Fprintf(w, "clientPort=%d\nsecureClientPort=%d\ndataDir=%s\ndataDirSize=%d\ndataLogDir=%s\ndataLogSize=%d\n",
		plain, secure, oneLine(versionDir(c.DataDir)), files.DataBytes, oneLine(versionDir(c.DataLogDir)), files.LogBytes)
	fmt.Fprintf(w, "tickTime=%d\nmaxClientCnxns=%d\nminSessionTimeout=%d\nmaxSessionTimeout=%d\nclientPortListenBacklog=%d\nserverId=%d\n",
		c.Tick.Milliseconds(), c.MaxClientCnxns, c.MinSessionTimeout.Milliseconds(), c.MaxSessionTimeout.Milliseconds(), systemBacklog, c.ServerID)
	q := m.quorum()
	if q == nil {
		return
	}
	fmt.Fprintf(w, "initLimit=%d\nsyncLimit=%d\nelectionAlg=3\n", c.Ensemble.InitLimit, c.Ensemble.SyncLimit)
	if self, found := q.Members.Member(c.ServerID); found {
		fmt.Fprintf(w, "electionPort=%s\nquorumPort=%s\npeerType=%d\n", portOf(self.ElectionAddr), portOf(self.QuorumAddr), oneIf(self.Observer))
	}
	fmt.Fprintf(w, "membership: \n%s", q.Members.Text())
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address) // Membership holds only addresses that split.
	return port
}

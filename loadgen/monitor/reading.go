package monitor

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"rookery/internal/fourletter"
)

// Reading is what a server says of itself, under the names that mntr has after "zk_".
type Reading struct {
	// Mode is empty for a server that is not serving.
	Mode    string
	Version string
	Values  map[string]float64
}

func (r Reading) set(name, number string) {
	if value, err := strconv.ParseFloat(strings.TrimSpace(number), 64); err == nil && !math.IsNaN(value) && !math.IsInf(value, 0) {
		r.Values[name] = value
	}
}

// Mntr asks a server for mntr. If that is not in its whitelist, the Reading is empty and allowed is false.
func Mntr(ctx context.Context, address string, config *tls.Config) (r Reading, allowed bool) {
	answer, _ := fourletter.Ask(ctx, address, "mntr", config) // A server that is down says nothing.
	r.Values = map[string]float64{}
	for line := range strings.Lines(answer) {
		name, value, _ := strings.Cut(strings.TrimPrefix(line, "zk_"), "\t")
		switch name {
		case "server_state":
			r.Mode = strings.TrimSpace(value)
		case "version":
			r.Version, _, _ = strings.Cut(strings.TrimSpace(value), ",") // The date of its build follows.
		}
		r.set(name, value)
	}
	return r, !strings.Contains(answer, "whitelist")
}

// Srvr asks a server for srvr, which every server answers by default. It has few figures, and the only "zxid".
func Srvr(ctx context.Context, address string, config *tls.Config) (r Reading, zxid uint64) {
	answer, _ := fourletter.Ask(ctx, address, "srvr", config) // A server that is down says nothing.
	lines := fourletter.ParseSrvr(answer)
	r = Reading{Mode: lines["Mode"], Version: lines.Version(), Values: map[string]float64{}}
	for line, name := range map[string]string{
		"Received": "packets_received", "Sent": "packets_sent", "Connections": "num_alive_connections",
		"Outstanding": "outstanding_requests", "Node count": "znode_count",
	} {
		r.set(name, lines[line])
	}
	zxid, _ = strconv.ParseUint(lines["Zxid"], 0, 64) // It is 0 for a server that is not serving.
	return r, zxid
}

// maxPage bounds what is read of /metrics.
const maxPage = 16 << 20

// addMetrics adds the figures of a Prometheus page.
func (r Reading) addMetrics(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	page, err := io.ReadAll(io.LimitReader(response.Body, maxPage))
	for line := range strings.Lines(string(page)) {
		name, number, _ := strings.Cut(line, " ")
		if bare, labels, ok := strings.Cut(name, `{`); ok {
			_, label, _ := strings.Cut(labels, `"`)
			name = bare + "_" + strings.TrimRight(label, `",}`)
		} else if summary, ok := strings.CutSuffix(name, "time_sum"); ok {
			name = "sum_" + summary + "time"
		} else if summary, ok := strings.CutSuffix(name, "time_count"); ok {
			name = "cnt_" + summary + "time"
		}
		r.set(name, number)
	}
	return err
}

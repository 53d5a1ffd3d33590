//go:build linux && interop

package interop

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

// browser is one tab of a headless Chromium, driven by the DevTools protocol over a pair of pipes.
type browser struct {
	t        *testing.T
	process  *cluster.Process
	to, from *os.File
	messages *bufio.Reader
	tab      string
	lastID   int
	// requested has the URL of all that the page has fetched, and faults its exceptions and what the browser has refused it.
	requested, faults []string
}

type parameters = map[string]any

func startBrowser(t *testing.T) *browser {
	cmd := exec.Command("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 { // Chromium's sandbox refuses root.
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	pipe := func() (read, write *os.File) {
		read, write, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { read.Close(); write.Close() })
		return read, write
	}
	b := &browser{t: t}
	cmd.ExtraFiles = make([]*os.File, 2)
	cmd.ExtraFiles[0], b.to = pipe()
	b.from, cmd.ExtraFiles[1] = pipe()
	b.process, b.messages = cluster.StartProcess(t, cmd), bufio.NewReader(b.from)
	cmd.ExtraFiles[1].Close() // So that a read fails if Chromium dies.

	var opened struct{ TargetID, SessionID string }
	b.call("Target.createTarget", parameters{"url": "about:blank"}, &opened)
	b.call("Target.attachToTarget", parameters{"targetId": opened.TargetID, "flatten": true}, &opened)
	b.tab = opened.SessionID
	for _, domain := range []string{"Runtime", "Network", "Log"} {
		b.call(domain+".enable", parameters{}, new(any))
	}
	return b
}

func (b *browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("%v\n%s", err, b.process.Output())
	}
}

// call waits for a method's result, and notes the events that come meanwhile.
func (b *browser) call(method string, with parameters, result any) {
	b.t.Helper()
	b.lastID++
	command := parameters{"id": b.lastID, "method": method, "params": with}
	if b.tab != "" {
		command["sessionId"] = b.tab
	}
	text, err := json.Marshal(command)
	b.must(err)
	_, err = b.to.Write(append(text, 0))
	b.must(err)
	b.must(b.from.SetReadDeadline(time.Now().Add(2 * zktest.Patience)))
	for {
		text, err := b.messages.ReadBytes(0)
		b.must(err)
		var message struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct {
				Request struct{ URL string }
				Entry   struct{ Source string }
			}
		}
		b.must(json.Unmarshal(text[:len(text)-1], &message))
		switch {
		case message.Error != nil:
			b.t.Fatalf("%s: %s", method, message.Error)
		case message.ID == b.lastID:
			b.must(json.Unmarshal(message.Result, result))
			return
		case message.Method == "Network.requestWillBeSent":
			b.requested = append(b.requested, message.Params.Request.URL)
		case message.Method == "Runtime.exceptionThrown", message.Params.Entry.Source == "security":
			b.faults = append(b.faults, string(text))
		}
	}
}

// run returns the value of some JavaScript as a string, or "" if it throws.
func (b *browser) run(script string) string {
	b.t.Helper()
	var evaluated struct{ Result struct{ Value string } }
	b.call("Runtime.evaluate", parameters{"expression": "String(" + script + ")"}, &evaluated)
	return evaluated.Result.Value
}

// await waits until the text of the first element that selector finds is as wanted.
func (b *browser) await(selector string, isRight func(text string) bool) {
	b.t.Helper()
	isDone := false
	defer func() {
		if !isDone {
			b.t.Logf("the page says:\n%s\nfaults: %s", b.run("document.body.innerText"), b.faults)
		}
	}()
	zktest.WaitFor(b.t, selector+" on the page", func() bool {
		time.Sleep(50 * time.Millisecond) // A tighter loop would take the processor from the browser.
		return isRight(b.run("document.querySelector('" + selector + "').innerText"))
	})
	isDone = true
}

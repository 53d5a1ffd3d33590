package jsonlog

import (
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"rookery/jute"
)

func TestAUsersTextStaysOneStringAndIDsStayExact(t *testing.T) {
	const text = "é\"}\n{\"level\":\"ERROR\"}\x1b[2J\x7f\u009b\u202e\U000e0041"
	var out strings.Builder
	slog.New(NewHandler(&out)).Warn(text, "path", "/\xff", "error", errors.New(text), "zxid", jute.Zxid(1<<60+1), "took", time.Second, "count", 3)

	line := strings.TrimSuffix(out.String(), "\n")
	if strings.ContainsFunc(line, func(c rune) bool { return c < ' ' || (c > '~' && c != 'é') }) {
		t.Errorf("%q holds a character that is not printable", line)
	}
	var got map[string]any
	if err := json.Unmarshal([]byte(line), &got); err != nil {
		t.Fatal(err)
	}
	want := map[string]any{
		"time": got["time"], "level": "WARN", "msg": text, "path": "/\ufffd", "error": text, "zxid": "0x1000000000000001", "took": "1s", "count": 3.0,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

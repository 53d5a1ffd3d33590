package datadir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rookery/jute"
)

func TestParseMoment(t *testing.T) {
	now := time.Date(2026, 12, 31, 15, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90s":                       "2026-12-31T13:58:30.000Z",
		"-5m":                       "2026-12-31T13:55:00.000Z",
		" 14:05 ":                   "2026-12-31T13:05:00.000Z",
		"13:05:07.25Z":              "2026-12-31T13:05:07.250Z",
		"2026-12-30 23:00:01":       "2026-12-30T22:00:01.000Z",
		"2026-12-31T11:09:47.509Z":  "2026-12-31T11:09:47.509Z",
		"2026-12-31T08:00:00-05:00": "2026-12-31T13:00:00.000Z",
		"14:05Z":                    "in the future",
		"1405":                      "want a zxid",
		"2026-12-31":                "want a zxid",
		"":                          "want a zxid",
		"0xg":                       "want a hexadecimal zxid",
	} {
		at, err := ParseMoment(text, now)
		got := FormatTime(at.time)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("ParseMoment(%q) gives %s, want %s", text, got, want)
		}
	}
	if at, err := ParseMoment("0x0", now); at != AtZxid(0) || at.IsEnd() || err != nil {
		t.Errorf("0x0 gives %+v, %v", at, err)
	}
}

// In a history, the time of each txn is its zxid in milliseconds.
func timeOf(zxid jute.Zxid) Moment { return Moment{time: time.UnixMilli(int64(zxid))} }

func TestLoadGivesTheMomentOrFails(t *testing.T) {
	const second = 1 << 32
	remove := func(names ...string) func(history) {
		return func(h history) {
			for _, name := range names {
				h.must(os.Remove(h.path(name)))
			}
		}
	}
	for name, tt := range map[string]struct {
		harm    func(history)
		at      Moment
		want    jute.Zxid
		wantErr string
	}{
		"before the newest snapshot":   {at: timeOf(2), want: 2},
		"at the end of a log":          {at: timeOf(4), want: 4},
		"between epochs":               {at: timeOf(100), want: 8},
		"after the last txn":           {at: timeOf(3 * second), want: second + 3},
		"before the logs":              {harm: remove("log.1"), at: timeOf(3), wantErr: "do not go back to"},
		"before the snapshots":         {harm: remove("log.1", "snapshot.0"), at: timeOf(5), wantErr: "the oldest snapshot is of 0x6"},
		"in a lost log":                {harm: remove("log.100000001"), at: timeOf(second + 2), wantErr: "may lack the txns"},
		"in damage":                    {harm: func(h history) { h.spoil("log.5", 8) }, at: timeOf(100), wantErr: "may lack the txns"},
		"after damage":                 {harm: func(h history) { h.spoil("log.5", 7) }, at: timeOf(second + 2), wantErr: "the nearest state before it is 0x6"},
		"before damage":                {harm: func(h history) { h.spoil("log.5", 7) }, at: timeOf(5), want: 5},
		"a zxid that was never logged": {at: AtZxid(9), wantErr: "do not lead to 0x9"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(t, 6, span{first: 1, last: 4}, span{first: 5, last: 6}, span{first: 7, last: 8}, span{first: second + 1, last: second + 3})
			h.edit("log.5", func(b []byte) []byte { // The two logs become one, with the snapshot in its middle.
				rest, err := os.ReadFile(h.path("log.7"))
				h.must(err)
				return append(b, rest[16:]...)
			})
			remove("log.7")(h)
			if tt.harm != nil {
				tt.harm(h)
			}
			state, err := Load(t.Context(), Options{Path: h.dir}, tt.at)
			switch {
			case tt.wantErr != "":
				if err == nil || !strings.Contains(err.Error(), tt.wantErr) {
					t.Errorf("got %v, %v; want the error %q", state, err, tt.wantErr)
				}
			case err != nil || state.Tree.Zxid() != tt.want || state.Time != timeOf(tt.want).time:
				t.Errorf("got %v, %v; want %v", state, err, tt.want)
			}
		})
	}
}

func TestLogsCarryOnlyTheirOwnBackupForward(t *testing.T) {
	h := newHistory(t, 3, span{first: 1, last: 6})
	backup := filepath.Join(t.TempDir(), "backup")
	h.must(os.Rename(h.path("snapshot.3"), backup))
	state, err := Load(t.Context(), Options{Path: backup, LogDir: h.dir}, Moment{})
	if err != nil || state.Tree.Zxid() != 6 {
		t.Errorf("got %v, %v; want 0x6", state, err)
	}
	other := newHistory(t, 0, span{first: 1, last: 2}, span{first: 1<<32 + 1, last: 1<<32 + 2})
	if state, err := Load(t.Context(), Options{Path: backup, LogDir: other.dir}, Moment{}); err == nil {
		t.Errorf("another history's logs gave %v", state)
	}
}

func TestALogThatIsBeingWrittenIsNotDamaged(t *testing.T) {
	for _, grows := range []bool{true, false} {
		seenFirst, seenLater := newHistory(t, 0, span{first: 1, last: 4}), newHistory(t, 0, span{first: 1, last: 6})
		seenFirst.spoil("log.1", 4)
		current := seenFirst
		state, err := loadFromGrowing(func() (*Source, error) {
			s := current.open()
			if grows {
				current = seenLater
			}
			return s, nil
		}, Moment{}, false)
		if grows != (err == nil) || (grows && state.Tree.Zxid() != 6) {
			t.Errorf("a log that grows (%v) gave %v, %v", grows, state, err)
		}
	}
}

package main

import (
	"time"

	"rookery/internal/tools/datadir"
)

const momentHelp = `--at takes a zxid (0x100000042), a time (2026-12-31T14:05:00Z, or 14:05:00 for
today in this machine's zone), or an age (90s, 5m, 2h).`

// momentFlag is a zxid or a time.
type momentFlag struct {
	datadir.Moment
	text string
}

func (m *momentFlag) Type() string   { return "zxid|time" }
func (m *momentFlag) String() string { return m.text }

func (m *momentFlag) Set(text string) (err error) {
	m.text = text
	m.Moment, err = datadir.ParseMoment(text, time.Now())
	return err
}

package proxyheader

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

const (
	ends4 = "\xc0\x00\x02\x07" + "\xc0\x00\x02\x01" + "\x04\xd2\x08\x85"
	host6 = "\x20\x01\x0d\xb8\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x07"
	full6 = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
	none  = "invalid AddrPort"
)

var headers = []struct{ name, header, want, wantErr string }{
	{name: "text with IPv4", header: "PROXY TCP4 192.0.2.7 192.0.2.1 1234 2181\r\n", want: "192.0.2.7:1234"},
	{name: "text with IPv6", header: "PROXY TCP6 2001:db8::7 ::1 1234 2181\r\n", want: "[2001:db8::7]:1234"},
	{name: "IPv4 within IPv6 is IPv4", header: "PROXY TCP6 ::ffff:192.0.2.7 ::1 1234 2181\r\n", want: "192.0.2.7:1234"},
	{name: "the shortest text", header: "PROXY UNKNOWN\r\n", want: none},
	{name: "the longest text", header: "PROXY UNKNOWN " + full6 + " " + full6 + " 65535 65535\r\n", want: none},
	{name: "text that does not end", header: "PROXY UNKNOWN " + strings.Repeat("x", 92) + "\r\n", wantErr: "within 107"},
	{name: "a line that ends early", header: "PROXY \r\nxxxx", wantErr: "malformed"},
	{name: "no carriage return", header: "PROXY TCP4 192.0.2.7 192.0.2.1 1234 2181\n", wantErr: "malformed"},
	{name: "the wrong family", header: "PROXY TCP4 ::7 ::1 1234 2181\r\n", wantErr: "malformed"},
	{name: "a zone", header: "PROXY TCP6 fe80::7%x ::1 1234 2181\r\n", wantErr: "malformed"},
	{name: "a port too large", header: "PROXY TCP4 192.0.2.7 192.0.2.1 65536 2181\r\n", wantErr: "malformed"},
	{name: "binary with IPv4", header: binaryStart + "\x21\x11\x00\x0c" + ends4, want: "192.0.2.7:1234"},
	{name: "binary with IPv6", header: binaryStart + "\x21\x21\x00\x24" + host6 + host6 + "\x04\xd2\x08\x85", want: "[2001:db8::7]:1234"},
	{name: "the most extensions", header: binaryStart + "\x21\x11\xff\xff" + ends4 + strings.Repeat("\x04", 0xffff-12), want: "192.0.2.7:1234"},
	{name: "a health check", header: binaryStart + "\x20\x00\x00\x00", want: none},
	{name: "a health check's addresses do not count", header: binaryStart + "\x20\x11\x00\x0c" + ends4, want: none},
	{name: "a client on a Unix socket", header: binaryStart + "\x21\x31\x00\xd8" + strings.Repeat("x", 216), want: none},
	{name: "UDP", header: binaryStart + "\x21\x12\x00\x0c" + ends4, wantErr: "not TCP"},
	{name: "a later version", header: binaryStart + "\x31\x11\x00\x0c" + ends4, wantErr: "unknown version"},
	{name: "addresses cut short", header: binaryStart + "\x21\x11\x00\x0b" + ends4, wantErr: "11 bytes"},
	{name: "a connect request", header: "\x00\x00\x00\x2d" + strings.Repeat("\x00", 45), wantErr: ErrMissing.Error()},
}

func TestRead(t *testing.T) {
	for _, tt := range headers {
		t.Run(tt.name, func(t *testing.T) {
			input := strings.NewReader(tt.header + "ruok")
			client, err := Read(input)
			if tt.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), tt.wantErr) {
					t.Errorf("got %v, %v; want an error with %q", client, err, tt.wantErr)
				}
				return
			}
			if rest, _ := io.ReadAll(input); err != nil || client.String() != tt.want || string(rest) != "ruok" {
				t.Errorf("got %v, %v, and left %.20q; want %s", client, err, rest, tt.want)
			}
			if client, err := Read(strings.NewReader(tt.header[:len(tt.header)-1])); err == nil {
				t.Errorf("without its last byte it gives %v", client)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	for _, tt := range headers {
		f.Add(tt.header)
	}
	f.Fuzz(func(t *testing.T, input string) {
		whole, wholeErr := Read(strings.NewReader(input))
		trickled, err := Read(iotest.OneByteReader(strings.NewReader(input)))
		if whole != trickled || (err == nil) != (wholeErr == nil) || (err != nil && whole.IsValid()) {
			t.Errorf("at once: %v, %v; a byte at a time: %v, %v", whole, wholeErr, trickled, err)
		}
	})
}

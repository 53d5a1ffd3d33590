package jute_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

type record[R any] interface {
	*R
	Decode(*jute.Decoder)
	Append([]byte) []byte
}

// wantRoundTrip checks that a record which decodes is the same after being encoded and decoded again.
func wantRoundTrip[R any, P record[R]](t *testing.T, input []byte) {
	var first, second R
	d := jute.NewDecoder(input)
	P(&first).Decode(&d)
	if d.Err() != nil {
		return
	}
	d = jute.NewDecoder(P(&first).Append(nil))
	P(&second).Decode(&d)
	if d.Err() != nil || len(d.Rest()) > 0 || !reflect.DeepEqual(first, second) {
		t.Errorf("%+v came back as %+v: %v", first, second, d.Err())
	}
}

func FuzzRecords(f *testing.F) {
	for _, request := range zktest.Samples() {
		f.Add(request.AppendFrame(nil))
	}
	f.Add((&jute.ConnectRequest{Password: make([]byte, 16), HasReadOnly: true}).Append(nil))
	f.Add(new(jute.Stat).Append(nil))
	f.Add(jute.AppendACLs(nil, zktest.OpenACL))
	f.Fuzz(func(t *testing.T, input []byte) {
		zktest.LimitAllocation(t, 8<<20+100*len(input))
		const limit = 1000
		if frame, rest, err := jute.NextFrame(input, limit); err == nil && (len(frame) > limit || !bytes.Equal(append(jute.AppendBuffer(nil, frame), rest...), input)) {
			t.Errorf("split into %x and %x", frame, rest)
		}
		wantRoundTrip[jute.ConnectRequest](t, input)
		wantRoundTrip[jute.ConnectReply](t, input)
		wantRoundTrip[jute.RequestHeader](t, input)
		wantRoundTrip[jute.ReplyHeader](t, input)
		wantRoundTrip[jute.MultiHeader](t, input)
		wantRoundTrip[jute.Stat](t, input)

		whole, skimmed := jute.NewDecoder(input), jute.NewDecoder(input)
		list, raw := whole.ACLs(), jute.NewDecoder(skimmed.RawACLs())
		if (whole.Err() == nil) != (skimmed.Err() == nil) || whole.Err() == nil && (!slices.Equal(list, raw.ACLs()) || !bytes.Equal(whole.Rest(), skimmed.Rest())) {
			t.Errorf("the two ways to read ACLs disagree on %v", list)
		}
	})
}

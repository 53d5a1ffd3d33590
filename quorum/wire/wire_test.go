package wire

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
)

const testLimit = 8 << 20

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func payload(zxid jute.Zxid, size int) []byte {
	return append((&txn.Header{Zxid: zxid}).Append(nil), make([]byte, size)...)
}

func txnPacket(kind Type, zxid jute.Zxid) []byte {
	return AppendPacket(nil, kind, zxid, payload(zxid, 3))
}
func bare(kind Type, zxid jute.Zxid) []byte { return AppendPacket(nil, kind, zxid, nil) }

func request(size int, identities ...string) []byte {
	b := jute.AppendBuffer(jute.AppendInt64(jute.AppendInt32(nil, Request), int64(-1)), make([]byte, size))
	b = jute.AppendInt32(b, int32(len(identities)))
	for _, id := range identities {
		b = jute.AppendString(jute.AppendString(b, "digest"), id)
	}
	return b
}

func receiveThreeBytes(_ jute.Zxid, from *bufio.Reader) (func() error, error) {
	_, err := from.Discard(3)
	return func() error { return nil }, err
}

// describe reads to the first error.
func describe(read func() ([]Message, error)) (string, error) {
	var words []string
	for {
		messages, err := read()
		for _, m := range messages {
			word := fmt.Sprintf("%v:%x", m.Type, int64(m.Zxid))
			if m.Batch != nil {
				word += fmt.Sprintf("*%d", m.Batch.Count)
			}
			words = append(words, word)
			m.Release()
		}
		if err != nil {
			return strings.Join(words, " "), err
		}
	}
}

func TestBytesAreJavas(t *testing.T) {
	vote := Notification{State: Leading, Vote: Vote{Leader: 3, Zxid: 0x100000002, Epoch: 1}, Round: 7, Config: []byte("v")}
	tests := []struct {
		name string
		got  []byte
		want string
	}{
		{"UPTODATE", bare(UpToDate, -1), "0000000c ffffffffffffffff ffffffff ffffffff"},
		{"a PING without touches is empty, not null", AppendPacket(nil, Ping, 1, TouchData(nil)), "00000005 0000000000000001 00000000 ffffffff"},
		{
			"a run up to the last counter", (&Message{Type: Commit, First: 0x1fffffffd, Zxid: 0x1fffffffe}).Append(nil),
			"00000004 00000001fffffffd ffffffff ffffffff 00000004 00000001fffffffe ffffffff ffffffff",
		},
		{"FOLLOWERINFO", LearnerInfo{ID: 2, ConfigVersion: 5}.Encode(), "0000000000000002 00010000 0000000000000005"},
		{"ACKEPOCH of a known epoch", AckEpochData(AlreadyAccepted), "ffffffff"},
		{"REVALIDATE", RevalidationData(9, true), "0000000000000009 01"},
		{"a SASL packet", Login{Status: LoginFailed}.Encode(), "5f2435013501edcc ffffffff 00000000"},
		{"greeting", Greeting{ID: 1, ElectionAddr: "a:1"}.Encode(), "ffffffffffff0000 0000000000000001 00000003 613a31"},
		{"vote", vote.Append(nil), "0000002d 00000002 0000000000000003 0000000100000002 0000000000000007 0000000000000001 00000002 00000001 76"},
	}
	for _, tt := range tests {
		if !bytes.Equal(tt.got, unhex(t, tt.want)) {
			t.Errorf("%s: got %x; want %s", tt.name, tt.got, tt.want)
		}
	}
	if got, err := ReadNotification(bytes.NewReader(vote.Append(nil))); err != nil || !reflect.DeepEqual(got, vote) {
		t.Errorf("ReadNotification = %+v, %v; want %+v", got, err, vote)
	}
	touches := []replication.Touch{{Session: -5, TimeoutMillis: 30}, {Session: 6, TimeoutMillis: 40}}
	if got, err := ParseTouches(TouchData(touches)); err != nil || !slices.Equal(got, touches) {
		t.Errorf("ParseTouches = %v, %v; want %v", got, err, touches)
	}
}

func TestPartOfABatchAsInforms(t *testing.T) {
	batch := txn.NewBatch()
	defer batch.Release()
	for zxid := jute.Zxid(1); zxid <= 4; zxid++ {
		batch.Add(zxid, payload(zxid, 3))
	}
	got := (&Message{Type: Inform, First: 2, Zxid: 3, Batch: batch}).Append([]byte("x"))
	if want := slices.Concat([]byte("x"), txnPacket(Inform, 2), txnPacket(Inform, 3)); !bytes.Equal(got, want) {
		t.Errorf("got %x; want %x", got, want)
	}
	if !bytes.HasPrefix(batch.Packets()[len(txnPacket(Proposal, 1)):], txnPacket(Proposal, 2)) {
		t.Error("the shared batch was changed")
	}
}

func TestLeaderReader(t *testing.T) {
	huge := AppendPacket(nil, Proposal, 2, payload(2, 5<<20))
	tests := []struct {
		name    string
		in      [][]byte
		want    string
		wantErr error
	}{
		{"a DIFF is one batch and one commit", [][]byte{txnPacket(Proposal, 1), bare(Commit, 1), txnPacket(Proposal, 2), bare(Commit, 2)}, "PROPOSAL:2*2 COMMIT:2", io.EOF},
		{"INFORM commits", [][]byte{txnPacket(Inform, 1), txnPacket(Inform, 2)}, "PROPOSAL:2*2 COMMIT:2", io.EOF},
		{"no commit passes a SYNC", [][]byte{bare(Commit, 1), bare(Sync, 0), bare(Commit, 2)}, "COMMIT:1 SYNC:0 COMMIT:2", io.EOF},
		{"a gap ends a batch", [][]byte{txnPacket(Proposal, 1), txnPacket(Proposal, 3)}, "PROPOSAL:1*1 PROPOSAL:3*1", io.EOF},
		{"a txn of many MB", [][]byte{txnPacket(Proposal, 1), huge, bare(Commit, 2)}, "PROPOSAL:1*1 PROPOSAL:2*1 COMMIT:2", io.EOF},
		{"half a txn is not delivered", [][]byte{huge[:len(huge)/2]}, "", io.EOF},
		{"SNAP", [][]byte{bare(Snap, 9), []byte("abc"), AppendSignature(nil), bare(NewLeader, 0)}, "SNAP:9 NEWLEADER:0", io.EOF},
		{"SNAP with a wrong signature", [][]byte{bare(Snap, 9), []byte("abcd"), AppendSignature(nil)}, "", ErrMalformed},
		{"a txn under another zxid", [][]byte{txnPacket(Proposal, 1), AppendPacket(nil, Proposal, 2, payload(3, 0))}, "PROPOSAL:1*1", ErrMalformed},
		{"a txn without a header", [][]byte{bare(Proposal, 1)}, "", ErrMalformed},
		{"too long is refused before it arrives", [][]byte{unhex(t, "00000002 0000000000000001 7fffffff 00000000")}, "", ErrMalformed},
		{"a negative length", [][]byte{unhex(t, "00000002 0000000000000001 fffffffe 00000000")}, "", ErrMalformed},
		{"too many identities", [][]byte{unhex(t, "00000005 0000000000000001 ffffffff 7fffffff")}, "", ErrMalformed},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got, err := describe(NewLeaderReader(bytes.NewReader(slices.Concat(tt.in...)), testLimit, receiveThreeBytes).Read)
			if got != tt.want || !errors.Is(err, tt.wantErr) {
				t.Errorf("got %q, %v; want %q, %v", got, err, tt.want, tt.wantErr)
			}
		})
	}
}

func TestLearnerReader(t *testing.T) {
	first := slices.Concat(request(16, "a", "b"), AppendPacket(nil, Revalidate, -1, make([]byte, 12)))
	second := request(readBufferSize+1, "c")
	in := slices.Concat(bare(Ack, 1<<32), bare(Ack, 1<<32|1), first, bare(Ack, 1<<32|2), bare(Ack, 1<<32|4), second)

	var runs [][]byte
	forward := func(packets []byte) error { runs = append(runs, bytes.Clone(packets)); return nil }
	got, err := describe(NewLearnerReader(bytes.NewReader(in), testLimit, forward).Read)
	if want := "ACK:100000000 ACK:100000002 ACK:100000004"; got != want || !errors.Is(err, io.EOF) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if !reflect.DeepEqual(runs, [][]byte{first, second}) {
		t.Errorf("forwarded %d runs; want the two that were sent", len(runs))
	}

	runs = nil
	_, _ = describe(NewLearnerReader(iotest.OneByteReader(bytes.NewReader(in)), testLimit, forward).Read)
	if len(runs) != 3 || !bytes.Equal(slices.Concat(runs...), slices.Concat(first, second)) {
		t.Errorf("a byte at a time, forwarded %d runs; want the three packets whole", len(runs))
	}
}

func TestAwaitLearnerInfo(t *testing.T) {
	info := AppendPacket(nil, ObserverInfo, 0, LearnerInfo{ID: 1}.Encode())
	tests := []struct {
		name    string
		in      []byte
		wantErr error
	}{
		{"a greeting", info, nil},
		{"all but its last byte", info[:len(info)-1], io.EOF},
		{"another packet is refused by its type", bare(Ack, 1)[:4], ErrMalformed},
		{"a large one is refused by its length", AppendPacket(nil, FollowerInfo, 0, make([]byte, FirstPacketLimit))[:PacketSize], ErrMalformed},
		{"one without an id", bare(FollowerInfo, 0), ErrMalformed},
	}
	for _, tt := range tests {
		in := bufio.NewReaderSize(iotest.OneByteReader(bytes.NewReader(tt.in)), FirstPacketLimit)
		if err := AwaitLearnerInfo(in); !errors.Is(err, tt.wantErr) || in.Buffered() != len(tt.in) {
			t.Errorf("%s: got %v, and %d of %d bytes are left; want %v", tt.name, err, in.Buffered(), len(tt.in), tt.wantErr)
		}
	}
}

func TestElectionPortRefusesOtherBytes(t *testing.T) {
	if _, err := ReadGreeting(strings.NewReader("GET / HTTP/1.1\r\n\r\n")); !errors.Is(err, ErrMalformed) {
		t.Errorf("ReadGreeting = %v", err)
	}
	for _, in := range []string{"7fffffff", "ffffffff", "00000004 00000000", "0000001c 00000009" + strings.Repeat("00", 24)} {
		if _, err := ReadNotification(bytes.NewReader(unhex(t, in))); !errors.Is(err, ErrMalformed) {
			t.Errorf("ReadNotification(%s) = %v", in, err)
		}
	}
}

// endless repeats its bytes.
type endless []byte

func (e endless) Read(b []byte) (int, error) { return copy(b, e), nil }

func TestAllocationsDoNotGrowWithTxns(t *testing.T) {
	const txns = 1000
	var fromLeader, fromLearner []byte
	for zxid := jute.Zxid(1); zxid <= txns; zxid++ {
		fromLeader = slices.Concat(fromLeader, txnPacket(Proposal, zxid), bare(Commit, zxid))
		fromLearner = slices.Concat(fromLearner, bare(Ack, zxid), request(16, "a"))
	}
	for name, read := range map[string]func() ([]Message, error){
		"leader":  NewLeaderReader(endless(fromLeader), testLimit, nil).Read,
		"learner": NewLearnerReader(endless(fromLearner), testLimit, func([]byte) error { return nil }).Read,
	} {
		allocations := testing.AllocsPerRun(20, func() {
			messages, _ := read()
			messages[0].Release()
		})
		if allocations > txns/25 {
			t.Errorf("reading %d txns from a %s takes %v allocations", txns, name, allocations)
		}
	}
}

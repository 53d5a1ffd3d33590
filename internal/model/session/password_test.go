package session

import (
	"encoding/hex"
	"testing"
	"time"

	"rookery/internal/replication"
	"rookery/jute"
)

func TestKeyedIDsAreToldFromAllOthers(t *testing.T) {
	now := keyedEra.Add(time.Millisecond)
	ids := NewIDs(200, now)
	keyed := ids.Next(true)
	if uint64(keyed) != 0xc870000000001001 || KeyedSerial(keyed) != 0x1001 {
		t.Errorf("the first keyed id is %v", keyed)
	}
	ids.AvoidKeyed(0x5000)
	ids.Avoid(keyed + 1)
	if next := ids.Next(true); KeyedSerial(next) != 0x5001 {
		t.Errorf("the next keyed id is %v", next)
	}
	javaAfterTenYears := jute.SessionID(1<<56 | (10*365*24*time.Hour).Milliseconds()<<16)
	for _, plain := range []jute.SessionID{ids.Next(false), NewIDs(1, now.AddDate(25, 0, 0)).Next(false), javaAfterTenYears} {
		if KeyedSerial(plain) != 0 {
			t.Errorf("%v passes for keyed", plain)
		}
	}
}

func TestKeyedPasswordsKeepTheirValueAndNeedTheSecret(t *testing.T) {
	const id jute.SessionID = 0x100000000000001
	passwords, other := Passwords{OperatorSecret: []byte("0123456789abcdef")}, Passwords{OperatorSecret: []byte("another")}
	keyed := passwords.Issue(id, Keyed)
	if got, want := hex.EncodeToString(keyed[:]), "f8162fdec0e1c9f0a912f55b242c279e"; got != want {
		t.Errorf("the password is %s, want %s", got, want)
	}
	if kind := other.Check(id, keyed[:]); kind != Invalid {
		t.Errorf("another secret takes it as %v", kind)
	}
}

func TestWhichPasswordsAreTakenAndGiven(t *testing.T) {
	const plain, reopened, keyed jute.SessionID = 0x01a0000000000009, 0x0170000000000005, 0x0170000000000006
	const java, both, keys = replication.JavaPasswords, replication.BothPasswords, replication.KeyedPasswords
	tests := []struct {
		name         string
		stage        replication.PasswordStage
		policy       Policy
		id           jute.SessionID
		shown        Kind
		taken, given Kind
	}{
		{"a keyed session refuses Java's", keys, Automatic, keyed, Java, Invalid, Invalid},
		{"a keyed session keeps its own", keys, Automatic, keyed, Keyed, Keyed, Keyed},
		{"an older session keeps Java's", keys, Automatic, plain, Java, Java, Java},
		{"an older session keeps the operator's", keys, Automatic, plain, Keyed, Keyed, Keyed},
		{"a session that lived through Java keeps Java's", keys, Automatic, reopened, Java, Java, Java},
		{"the middle stage takes Java's", both, Automatic, keyed, Java, Java, Java},
		{"the middle stage changes none", both, Automatic, keyed, Keyed, Keyed, Keyed},
		{"the way back gives Java's", java, Automatic, keyed, Keyed, Keyed, Java},
		{"a member that may be required keeps the operator's", java, Automatic, plain, Keyed, Keyed, Keyed},
		{"the setting waits for the other members", both, JavaOnly, keyed, Keyed, Keyed, Invalid},
		{"the setting replaces the operator's", java, JavaOnly, plain, Keyed, Keyed, Java},
		{"require refuses Java's at any stage", java, KeyedOnly, plain, Java, Invalid, Invalid},
		{"require never gives Java's", java, KeyedOnly, keyed, Keyed, Keyed, Keyed},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			p := Passwords{
				Keyring: replication.Keyring{Stage: tt.stage, Secret: [32]byte{1}, OpenThrough: KeyedSerial(reopened)},
				Policy:  tt.policy, OperatorSecret: []byte("0123456789abcdef"),
			}
			password := p.Issue(tt.id, tt.shown)
			taken, given := p.Check(tt.id, password[:]), Invalid
			if taken != Invalid {
				given = p.ForResumed(tt.id, taken)
			}
			if taken != tt.taken || given != tt.given {
				t.Errorf("taken as %v and answered with %v; want %v and %v", taken, given, tt.taken, tt.given)
			}
		})
	}
}

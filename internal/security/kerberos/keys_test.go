package kerberos

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana"
	"github.com/jcmturner/gokrb5/v8/iana/asnAppTag"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"rookery/internal/testing/krbtest"
)

// withKeys opens name with the entries of several keytabs in one file.
func withKeys(t *testing.T, name string, keytabs ...[]byte) *Principal {
	const headerBytes = 2
	content := slices.Clone(keytabs[0][:headerBytes])
	for _, keys := range keytabs {
		content = append(content, keys[headerBytes:]...)
	}
	path := filepath.Join(t.TempDir(), "keytab")
	must(t, os.WriteFile(path, content, 0o600))
	p, err := Open(name+"@"+krbtest.Realm, path, "")
	must(t, err)
	return p
}

func TestTheRightKeyServesUnderAnyNumber(t *testing.T) {
	atKDC := principal(t, serviceName, "pw", 7)
	key := func(password string, version uint8) []byte { return krbtest.Keytab(t, serviceName, password, version) }
	for name, service := range map[string]*Principal{
		"a lower number":                       withKeys(t, serviceName, key("pw", 1)),
		"a higher number":                      withKeys(t, serviceName, key("pw", 9)),
		"beside a wrong key of its own number": withKeys(t, serviceName, key("old", 1), key("pw", 1), key("other", 1)),
		"beside a wrong key of the KDC's":      withKeys(t, serviceName, key("old", 7), key("pw", 1)),
		"a name in another case":               withKeys(t, "ZooKeeper/ZK1", key("pw", 7)),
	} {
		if _, err := login(initiator(t, atKDC), service.Accept(), untouched); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// Active Directory, unlike MIT's KDC, says in its reply which version of the client's key it used.
func TestAPeerLogsInWithAKeyUnderAnotherNumber(t *testing.T) {
	const member = "zk/zk1"
	atKDC := principal(t, member, "pw", 7)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	ticket := issue(t, atKDC.name, atKDC, time.Hour)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if err := answerLogin(conn, atKDC, ticket); err != nil {
				t.Error(err)
			}
		}
	}()
	for password, works := range map[string]bool{"pw": true, "wrong": false} {
		p := principal(t, member, password, 1)
		p.config = Config(fmt.Sprintf("[libdefaults]\nudp_preference_limit = 1\n[realms]\n%s = {\nkdc = %s\n}\n", krbtest.Realm, listener.Addr()))
		c, err := p.NewClient()
		must(t, err)
		if _, err := c.logIn(p.keys); (err == nil) != works {
			t.Errorf("with the password %q: %v", password, err)
		}
	}
}

// answerLogin is a KDC that has a key of every type for client, and uses the first that is asked for.
func answerLogin(conn net.Conn, client *Principal, granted *grant) error {
	defer conn.Close()
	var length uint32
	if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
		return err
	}
	message := make([]byte, length)
	if _, err := io.ReadFull(conn, message); err != nil {
		return err
	}
	var request messages.ASReq
	if err := request.Unmarshal(message); err != nil {
		return err
	}
	body, entry := request.ReqBody, client.keys.Entries[0]
	if body.EType[0] != entry.Key.KeyType {
		return fmt.Errorf("the client asks for the types %v, and has only %d", body.EType, entry.Key.KeyType)
	}
	sealed, err := seal(messages.EncKDCRepPart{
		Key: granted.key, Nonce: body.Nonce, Flags: types.NewKrbFlags(), AuthTime: time.Now().UTC(), EndTime: granted.ends, SRealm: body.Realm, SName: body.SName,
	}, asnAppTag.EncASRepPart, entry.Key, keyusage.AS_REP_ENCPART)
	if err != nil {
		return err
	}
	sealed.KVNO = int(entry.KVNO)
	reply := messages.ASRep{KDCRepFields: messages.KDCRepFields{
		PVNO: iana.PVNO, MsgType: msgtype.KRB_AS_REP, CRealm: body.Realm, CName: body.CName, Ticket: granted.ticket, EncPart: sealed,
	}}
	message, err = reply.Marshal()
	if err != nil {
		return err
	}
	_, err = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	return err
}

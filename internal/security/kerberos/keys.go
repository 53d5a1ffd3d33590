package kerberos

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

const (
	maxKeytabBytes = 16 << 20
	// rereadInterval is the least time between two reads of a keytab.
	rereadInterval = time.Second
	// maxKeysTried bounds the work that one bad ticket can cause.
	maxKeysTried = 8
)

// readKeyFile reads a keytab or a ticket cache. Its errors leave out the path.
func readKeyFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() || info.Size() > maxKeytabBytes {
		return nil, fmt.Errorf("want a file of at most %d bytes", maxKeytabBytes)
	}
	content, err := os.ReadFile(path)
	return content, errors.Unwrap(err)
}

func readAllKeys(path string) (*keytab.Keytab, error) {
	content, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	all := keytab.New()
	if all.Unmarshal(content) != nil {
		return nil, errors.New("it is damaged, or not a keytab")
	}
	return all, nil
}

func onlyPrincipal(path string) (string, error) {
	all, err := readAllKeys(path)
	if err != nil {
		return "", err
	}
	var names []string
	for _, entry := range all.Entries {
		names = append(names, strings.Join(entry.Principal.Components, "/")+"@"+entry.Principal.Realm)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) != 1 {
		return "", fmt.Errorf("it has the keys of %q; name the principal to log in as", names)
	}
	return names[0], nil
}

// readKeytab returns p's own AES keys, highest version first.
func (p *Principal) readKeytab() (*keytab.Keytab, error) {
	all, err := readAllKeys(p.path)
	if err != nil {
		return nil, err
	}
	own := keytab.New()
	for _, entry := range all.Entries {
		// Like Active Directory, Java finds a name in any case. The library does not.
		name := strings.Join(entry.Principal.Components, "/") + "@" + entry.Principal.Realm
		if strings.EqualFold(name, p.String()) && checkKeyType(entry.Key.KeyType) == nil {
			entry.Principal.Components, entry.Principal.Realm = p.name.NameString, p.realm
			own.Entries = append(own.Entries, entry)
		}
	}
	if len(own.Entries) == 0 {
		return nil, fmt.Errorf("it has no AES key for %q; `klist -ek` lists what it has", p)
	}
	// Among entries of one version, the last was added last.
	slices.Reverse(own.Entries)
	sort.SliceStable(own.Entries, func(a, b int) bool { return own.Entries[a].KVNO > own.Entries[b].KVNO })
	return own, nil
}

// currentKeys reads the keytab again, so that keys can change without a restart.
// While the file is bad, the last good keys stay.
func (p *Principal) currentKeys() (*keytab.Keytab, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.read) < rereadInterval {
		return p.keys, nil
	}
	p.read = time.Now()
	keys, err := p.readKeytab()
	if err != nil {
		return p.keys, fmt.Errorf("keytab %q: %w", p.path, err)
	}
	p.keys = keys
	return keys, nil
}

// unseal decrypts ticket. It touches the disk only if no key that it has fits.
func (p *Principal) unseal(ticket *messages.Ticket) error {
	fits := func(key types.EncryptionKey) bool { return ticket.Decrypt(key) == nil }
	p.mu.Lock()
	known := p.keys
	p.mu.Unlock()
	if slices.ContainsFunc(keysFor(ticket.EncPart, known), fits) {
		return nil
	}
	current, readErr := p.currentKeys()
	if current != known && slices.ContainsFunc(keysFor(ticket.EncPart, current), fits) {
		return nil
	}
	return errors.Join(fmt.Errorf("no key in the keytab fits; the ticket's has version %d and type %d", ticket.EncPart.KVNO, ticket.EncPart.EType), readErr)
}

// keysFor uses a key version only as a hint of which key to try first, since
// whoever makes a keytab with ktutil gives its keys any number.
func keysFor(sealed types.EncryptedData, keys *keytab.Keytab) []types.EncryptionKey {
	var named, others []types.EncryptionKey
	for _, entry := range keys.Entries {
		switch {
		case entry.Key.KeyType != sealed.EType:
		case entry.KVNO == uint32(sealed.KVNO):
			named = append(named, entry.Key)
		default:
			others = append(others, entry.Key)
		}
	}
	all := slices.Concat(named, others)
	return all[:min(len(all), maxKeysTried)]
}

// renumbered returns keys with version as the number of each.
func renumbered(keys *keytab.Keytab, version uint32) *keytab.Keytab {
	changed := keytab.New()
	changed.Entries = slices.Clone(keys.Entries)
	for i := range changed.Entries {
		changed.Entries[i].KVNO = version
	}
	return changed
}

// heldFirst moves the types that keys has to the front of allowed, so that the KDC chooses one of them.
func heldFirst(keys *keytab.Keytab, allowed []int32) []int32 {
	held := map[int32]bool{}
	for _, entry := range keys.Entries {
		held[entry.Key.KeyType] = true
	}
	ordered := slices.Clone(allowed)
	sort.SliceStable(ordered, func(a, b int) bool { return held[ordered[a]] && !held[ordered[b]] })
	return ordered
}

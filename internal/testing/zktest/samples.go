package zktest

import "rookery/jute"

// Samples returns a valid request of every type that has a body, as a start for
// tests of broken ones. They read and change the znodes /p and /q.
func Samples() []Request {
	data := []byte("value")
	acl := []jute.ACL{{Perms: jute.PermAll, Scheme: "ip", ID: "127.0.0.0/8"}, {Perms: jute.PermRead, Scheme: "digest", ID: DigestID("u:p")}}
	watches := Watches{Data: []string{"/p"}, Exist: []string{"/q"}, Child: []string{"/"}, Persistent: []string{"/p"}, Recursive: []string{"/"}}
	return []Request{
		Auth("digest", "u:p"), SASL([]byte("token")),
		Create("/q", data, jute.Persistent), Create2("/q", data, acl, jute.EphemeralSequential),
		CreateContainer("/q/box", data), CreateTTL("/q/ttl", data, acl, jute.TTL, 3_600_000),
		Exists("/p", true), GetData("/p", true), GetChildren("/p", true), GetChildren2("/p", true), GetACL("/p"),
		GetEphemerals("/"), GetAllChildrenNumber("/"), Sync("/p"), MultiRead(GetData("/p", false), GetChildren("/", false)),
		AddWatch("/p", Recursive), CheckWatches("/p", AnyWatch), RemoveWatches("/p", DataWatch),
		SetWatches(1, watches), SetWatches2(1, watches), Reconfig("", "2", "", -1),
		SetData("/p", data, jute.AnyVersion), SetACL("/p", acl, jute.AnyVersion),
		Multi(Check("/p", jute.AnyVersion), Create("/p/c", data, jute.Ephemeral), SetData("/p/c", nil, 0), Delete("/p/c", 1)),
		Delete("/p", jute.AnyVersion),
	}
}

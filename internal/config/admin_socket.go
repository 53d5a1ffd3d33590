package config

import "path/filepath"

// adminSocketName is the socket's name in dataDir. Java, and the tools that read data, look only in version-2.
const adminSocketName = "admin.sock"

const adminSocketKey = "rookery.adminSocket"

// finishAdminSocket gives a server without a zoo.cfg none unless it asks: a program that embeds one expects no socket.
func (r *reader) finishAdminSocket() error {
	a := &r.Admin
	a.SocketAsked = r.isSet(adminSocketKey) && a.Socket != "auto"
	switch {
	case a.Socket == "none":
		a.Socket = ""
	case a.Socket == "auto", !a.SocketAsked && r.file != "":
		a.Socket = filepath.Join(r.DataDir, adminSocketName)
	}
	return nil
}

// ReadAdminSocket returns the path of the socket of a server with this zoo.cfg, or "" if it has none.
// It does not check the files that other settings name.
func ReadAdminSocket(file string, getenv func(string) string) (string, error) {
	r := newReader(file)
	if err := r.gather(nil, getenv); err != nil {
		return "", err
	}
	for _, step := range []func() error{r.applyKeys, r.finishStorage, r.finishAdminSocket} {
		if err := step(); err != nil {
			return "", err
		}
	}
	return r.Admin.Socket, nil
}

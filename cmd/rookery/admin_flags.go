package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"rookery/internal/config"
	"rookery/internal/tools/adminclient"
)

// adminAccessHelp ends the help of the commands that have adminFlags.
const adminAccessHelp = `On the server's own host, give --config and be the server's user or root.
From elsewhere, give its AdminServer with --server, and log in as a super user or
the owner of /: with --digest-user, with --tls-cert, or else by your address.`

// adminFlags say which servers an operator's command goes to, and how it logs in.
type adminFlags struct {
	config, socket, servers, digestUser string
	tls                                 tlsFlags
}

func (f *adminFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.config, "config", "", "the server on this machine that runs with this `zoo.cfg`")
	flags.StringVar(&f.socket, "socket", "", "the server on this machine whose admin socket is at this `path`")
	flags.StringVar(&f.servers, "server", "", "the AdminServer of one or more servers: `HOST[:8080],...`")
	flags.StringVar(&f.digestUser, "digest-user", "", "log in to --server with the digest scheme; the password is $"+passwordVariable)
	f.tls.register(flags)
}

// find returns at least one server.
func (f *adminFlags) find() ([]*adminclient.Server, error) {
	switch {
	case f.config != "" && f.socket == "" && f.servers == "":
		path, err := config.ReadAdminSocket(f.config, os.Getenv)
		if err == nil && path == "" {
			err = errors.New("rookery.adminSocket is none; use --server")
		}
		return []*adminclient.Server{adminclient.Local(path)}, err
	case f.config == "" && f.socket != "" && f.servers == "":
		return []*adminclient.Server{adminclient.Local(f.socket)}, nil
	case f.config == "" && f.socket == "" && f.servers != "":
		return f.findRemote()
	}
	return nil, errors.New("name the server in one way: --config zoo.cfg or --socket PATH on its own host, or --server HOST:8080")
}

func (f *adminFlags) findRemote() (servers []*adminclient.Server, err error) {
	secure, err := f.tls.config()
	if err != nil {
		return nil, err
	}
	login := "ip"
	if f.digestUser != "" {
		password := os.Getenv(passwordVariable)
		if password == "" {
			return nil, fmt.Errorf("set %s to the password of %s", passwordVariable, f.digestUser)
		}
		login = "digest " + f.digestUser + ":" + password
	} else if f.tls.cert != "" {
		login = "x509"
	}
	for address := range strings.SplitSeq(f.servers, ",") {
		server, err := adminclient.Remote(strings.TrimSpace(address), login, secure)
		if err != nil {
			return nil, err
		}
		servers = append(servers, server)
	}
	return servers, nil
}

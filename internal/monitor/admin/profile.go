package admin

import (
	"fmt"
	"net/http"
	"runtime/pprof"
	"strconv"
	"time"
)

const (
	pprofPath = "/debug/pprof/"
	// A CPU profile's length is in seconds.
	defaultProfile, longestProfile = 30, 600
)

// serveProfile stands in for net/http/pprof. Importing that would put the profiles on
// the default mux of every program that embeds a server, whatever rookery.pprof says.
func serveProfile(w http.ResponseWriter, r *http.Request, name string) {
	query := r.URL.Query()
	switch profile := pprof.Lookup(name); {
	case profile != nil:
		debug, _ := strconv.Atoi(query.Get("debug")) // Without it, the binary form.
		_ = profile.WriteTo(w, debug)                // Nobody is left to tell of a failure.
	case name == "profile":
		seconds, err := strconv.Atoi(query.Get("seconds"))
		if !query.Has("seconds") {
			seconds = defaultProfile
		} else if err != nil || seconds < 1 || seconds > longestProfile {
			http.Error(w, fmt.Sprint("seconds must be from 1 to ", longestProfile), http.StatusBadRequest)
			return
		}
		profileCPU(w, r, time.Duration(seconds)*time.Second)
	case name == "":
		fmt.Fprintln(w, "profile")
		for _, profile := range pprof.Profiles() {
			fmt.Fprintln(w, profile.Name())
		}
	default:
		http.NotFound(w, r)
	}
}

func profileCPU(w http.ResponseWriter, r *http.Request, length time.Duration) {
	if err := pprof.StartCPUProfile(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(length):
	case <-r.Context().Done():
	}
}

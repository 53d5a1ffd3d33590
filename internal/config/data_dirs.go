package config

import "errors"

// ReadDataDirs returns the dataDir and the dataLogDir of a server with this zoo.cfg.
// It does not check the files that other settings name.
func ReadDataDirs(file string, getenv func(string) string) (dataDir, logDir string, err error) {
	r := newReader(file)
	if err := r.gather(nil, getenv); err != nil {
		return "", "", err
	}
	err = errors.Join(r.applyKeys(), r.finishStorage())
	return r.DataDir, r.DataLogDir, err
}

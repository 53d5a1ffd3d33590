package host

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// CPUs returns the cores that this process may run on.
func CPUs() (cpus []int) {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(os.Getpid(), &set) // On failure there are none to pin to.
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func setOf(cpus []int) *unix.CPUSet {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return &set
}

// PinSelf confines every thread of this process to cpus.
func PinSelf(cpus []int) error {
	// The second pass catches a thread that an unpinned one started during the first.
	for range 2 {
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name()) // The kernel's names are numbers.
			if err := unix.SchedSetaffinity(id, setOf(cpus)); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("pin the generator to cores %v: %w", cpus, err)
			}
		}
	}
	return nil
}

// OnCPUs calls start on a thread that is confined to cpus. A process that it starts
// is confined from its first instruction, so its runtime sizes itself for those cores.
func OnCPUs(cpus []int, start func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before unix.CPUSet
	if err := errors.Join(unix.SchedGetaffinity(0, &before), unix.SchedSetaffinity(0, setOf(cpus))); err != nil {
		return fmt.Errorf("pin a server to cores %v: %w", cpus, err)
	}
	return errors.Join(start(), unix.SchedSetaffinity(0, &before))
}

// UsageOf returns what another process has used.
func UsageOf(pid int) (Usage, error) {
	// This is the id that clock_getcpuclockid gives; /proc counts only in steps of 10 ms.
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &cpu); err != nil {
		return Usage{}, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
	}
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err != nil {
		return Usage{}, err
	}
	var mapped, resident int64
	_, err = fmt.Sscan(string(statm), &mapped, &resident)
	return Usage{CPU: time.Duration(cpu.Nano()), RSSBytes: resident * int64(os.Getpagesize())}, err
}

// RequireDisk refuses a directory that lives in memory, where fsync costs nothing.
func RequireDisk(dir string) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return &os.PathError{Op: "use", Path: dir, Err: err}
	}
	if kind := uint32(fs.Type); kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC {
		return fmt.Errorf("%s is in memory, where fsync costs nothing; name a directory on a disk with --dir", dir)
	}
	return nil
}

// SyncDisk writes out everything that waits for the file system of dir.
func SyncDisk(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}

// Model returns the processor's name, if the kernel gives one.
func Model() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // Without it there is no name.
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		return string(match[1])
	}
	return ""
}

// Freeze stops a child that leads a process group, with all of that group, or lets it go on.
func Freeze(pid int, frozen bool) error {
	if frozen {
		return unix.Kill(-pid, unix.SIGSTOP)
	}
	return unix.Kill(-pid, unix.SIGCONT)
}

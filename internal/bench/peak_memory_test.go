package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// peakMemory is the peak memory of the afk process, and of its process tree excluding the agent and the checks.
type peakMemory struct {
	sync.Mutex
	afkMiB, treeMiB float64
}

func (p *peakMemory) sampleUntilExit(pid int) {
	for ; ; time.Sleep(2 * time.Millisecond) {
		afkMiB := readProcMiB(pid, "status", "VmHWM:")
		if afkMiB == 0 {
			return
		}
		treeMiB := sumProcessTreePSS(pid, "")
		p.Lock()
		p.afkMiB, p.treeMiB = afkMiB, max(p.treeMiB, treeMiB)
		p.Unlock()
	}
}

func (p *peakMemory) recordPeaks(samples metricSamples) {
	p.Lock()
	defer p.Unlock()
	samples.addSample("afk-MiB", p.afkMiB)
	samples.addSample("with-helpers-MiB", p.treeMiB)
}

// sumProcessTreePSS sums the proportional set size in MiB, which counts shared pages once.
func sumProcessTreePSS(pid int, parent string) float64 {
	comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	name := strings.TrimSpace(string(comm))
	// Between vfork and exec, a child of afk shares its parent's memory and reports all of it.
	sharesParentMemory := name == parent && strings.HasPrefix(name, "afk")
	if sharesParentMemory || slices.Contains([]string{"claude", "bash", "make"}, name) {
		return 0
	}
	sum := readProcMiB(pid, "smaps_rollup", "Pss:")
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			sum += sumProcessTreePSS(mustSucceed(strconv.Atoi(child)), name)
		}
	}
	return sum
}

// readProcMiB reads a size field from /proc/pid/file. It returns 0 if the process has exited.
func readProcMiB(pid int, file, field string) float64 {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, found := strings.Cut(string(data), "\n"+field)
	if !found {
		return 0
	}
	return mustSucceed(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

package workloads

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"rookery/loadgen/operation"
)

// Shape is a built-in workload that imitates an application. Its requests follow the application's source,
// and its rates and sizes are assumptions. docs/workloads.md names the sources, and what each shape leaves out.
type Shape struct {
	Name string
	// Size is the default of its one knob, which counts Units.
	Size  int
	Units string
	build func(size int) Workload
}

// maxShapeSize keeps every shape within the bounds of a workload.
const maxShapeSize = 50_000

// Shapes returns the built-in shapes.
func Shapes() []Shape {
	return []Shape{
		{"clickhouse", 200, "tables", clickHouse},
		{"kafka", 50, "brokers", kafka},
		{"registry", 1000, "consumers", registry},
		{"curator", 200, "clients", curator},
		{"config-push", 1000, "clients", configPush},
	}
}

// Workload returns the shape at a size from 1 to 50,000.
func (s Shape) Workload(size int) Workload { return s.Bare(size).WithDefaults() }

// Bare is Workload without the defaults, which makes a short file.
func (s Shape) Bare(size int) Workload {
	w := s.build(size)
	w.Name = s.Name
	if size != s.Size {
		w.Name += ":" + strconv.Itoa(size)
	}
	return w
}

// FindShape reads "NAME" or "NAME:SIZE". The size is 0 if there is no shape of that name.
func FindShape(text string) (shape Shape, size int, err error) {
	name, number, sized := strings.Cut(text, ":")
	shapes := Shapes()
	i := slices.IndexFunc(shapes, func(s Shape) bool { return s.Name == name })
	if i < 0 {
		return Shape{}, 0, nil
	}
	if !sized {
		return shapes[i], shapes[i].Size, nil
	}
	size, err = strconv.Atoi(strings.TrimSpace(number))
	if err != nil || size < 1 || size > maxShapeSize {
		return Shape{}, 0, fmt.Errorf("the size of %s is its number of %s, from 1 to %d, and not %q", name, shapes[i].Units, maxShapeSize, number)
	}
	return shapes[i], size, nil
}

type weights = map[string]float64

// oneFor returns one for each whole or partial group of that many.
func oneFor(count, each int) int { return (count + each - 1) / each }

// clickHouse has replicated tables that each get an insert a second. Two servers hold the replicas of every ten tables.
func clickHouse(tables int) Workload {
	const insertsPerCleanUp = 10
	cleanUp := func(path string) string {
		return "multi " + strings.Join(slices.Repeat([]string{"delete " + path}, insertsPerCleanUp), " + ")
	}
	perTable := func(znodes, valueBytes, nameBytes int) Path {
		return Path{Znodes: znodes * tables, Children: znodes, ValueBytes: valueBytes, NameBytes: nameBytes}
	}
	return Workload{
		Paths: map[string]Path{
			"log": perTable(30, 160, 14), "blocks": perTable(100, 20, 45), "parts": perTable(30, 100, 20),
			"block_numbers": perTable(1, 40, 0), "queue": perTable(1, 160, 0), "pointers": perTable(2, 10, 0),
		},
		Operations: map[string][]string{
			"insert": {
				"multi create blocks + delete blocks + create_ephemeral_sequential block_numbers",
				"multi create_sequential log + delete block_numbers + create blocks + create parts",
			},
			"pull_log": {"get pointers", "get log", "multi create_sequential queue + set pointers + set pointers", "delete queue"},
			"clean_up": {cleanUp("log"), cleanUp("blocks"), cleanUp("parts")},
		},
		Populations: []Workload{{
			Name: "servers", Sessions: 2 * oneFor(tables, 10), Depth: 32, Rate: float64(tables*(insertsPerCleanUp+1)) / insertsPerCleanUp,
			Mix:     weights{"insert": insertsPerCleanUp, "clean_up": 1},
			Watches: []Watch{{Kind: operation.ChildrenWatch, Path: "log", Count: min(tables, 10), Then: "pull_log"}},
		}},
	}
}

// kafka has a controller that keeps moving the leaders of partitions, and brokers that follow changes of configuration.
func kafka(brokers int) Workload {
	return Workload{
		Paths: map[string]Path{
			"epoch":   {Znodes: 1, Children: 1, ValueBytes: 2},
			"states":  {Znodes: 200 * brokers, Children: 20, ValueBytes: 70, MaxValueBytes: 90},
			"configs": {Znodes: 10 * brokers, Children: 10 * brokers, ValueBytes: 100},
			"changes": {Znodes: 10, Children: 10, ValueBytes: 50, NameBytes: 24},
		},
		Operations: map[string][]string{
			"move_leader":   {"get states", "multi check epoch + set_versioned states"},
			"change_config": {"set configs", "create_sequential changes"},
			"purge_change":  {"delete changes"},
			"read_change":   {"get changes", "get configs"},
		},
		Populations: []Workload{
			{Name: "controller", Sessions: 1, Depth: 10, Rate: 10 * float64(brokers), Mix: weights{"move_leader": 1}},
			{Name: "admin", Sessions: 1, Rate: 4, Mix: weights{"change_config": 1, "purge_change": 1}},
			{Name: "brokers", Sessions: brokers, Watches: []Watch{{Kind: operation.ChildrenWatch, Path: "changes", Then: "read_change"}}},
		},
	}
}

// registry has Dubbo's providers, which restart every 25 s as in a rollout, and consumers that each follow four services.
func registry(consumers int) Workload {
	providers, services := oneFor(consumers, 2), oneFor(consumers, 10)
	return Workload{
		Paths:      map[string]Path{"services": {Znodes: 5 * services, Children: 5, ValueBytes: 12, NameBytes: 400}},
		Operations: map[string][]string{"restart": {"churn", "create_ephemeral services"}},
		Populations: []Workload{
			{Name: "providers", Sessions: providers, Rate: float64(providers) / 25, Mix: weights{"restart": 1}},
			{Name: "consumers", Sessions: consumers, Watches: []Watch{{Kind: operation.ChildrenWatch, Path: "services", Count: min(services, 4)}}},
		},
	}
}

// curator has clients that take a lock twice a second, and as many that each keep a CuratorCache of 50 znodes.
func curator(clients int) Workload {
	return Workload{
		Paths: map[string]Path{"cached": {Znodes: 50 * oneFor(clients, 20), Children: 50, ValueBytes: 300, MaxValueBytes: 700}},
		Populations: []Workload{
			{Name: "locks", Scenario: Lock, Sessions: clients, Groups: oneFor(clients, 4), Rate: 2 * float64(clients), Znodes: 1},
			{Name: "writers", Sessions: oneFor(clients, 20), Rate: float64(clients) / 2, Path: "cached", Mix: weights{"set": 1}},
			{Name: "caches", Sessions: clients, Path: "cached", Watches: []Watch{{Kind: operation.RecursiveWatch, Then: "get"}}},
		},
	}
}

// configPush has one publisher, and clients that each follow five of its hundred settings as Curator's NodeCache does.
func configPush(clients int) Workload {
	return Workload{
		Paths: map[string]Path{"settings": {Znodes: 100, Children: 10, ValueBytes: 1000, MaxValueBytes: 3000}},
		Populations: []Workload{
			{Name: "publisher", Sessions: 1, Depth: 4, Rate: 20, Path: "settings", Mix: weights{"cas": 1}},
			{Name: "clients", Sessions: clients, Path: "settings", Watches: []Watch{{Kind: operation.DataWatch, Count: 5, Then: "exists"}}},
		},
	}
}

package index

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"
)

// mapFiles is an in-memory FileTree.
type mapFiles map[string][]byte

func (f mapFiles) Names() []string { return slices.Sorted(maps.Keys(f)) }

func (f mapFiles) Read(name string) ([]byte, error) {
	if f[name] == nil {
		return nil, errors.New("unreadable")
	}
	return slices.Clone(f[name]), nil
}

func (f mapFiles) applyChanges(changed map[string][]byte) {
	maps.Copy(f, changed)
	maps.DeleteFunc(f, func(_ string, data []byte) bool { return data == nil })
}

func requireValue[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func storeEpisodes(episodes ...Episode) mapFiles {
	return requireValue(requireValue(Open(mapFiles{})).Put(episodes...))
}

func listEpisodes(t *testing.T, m *Memory) (episodes []Episode) {
	t.Helper()
	if err := m.ForEachEpisode(func(e Episode) error { episodes = append(episodes, e); return nil }); err != nil {
		t.Fatal(err)
	}
	return episodes
}

func joinIDs(episodes []Episode) string {
	var list []string
	for _, e := range episodes {
		list = append(list, e.ID)
	}
	return strings.Join(list, " ")
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("error = %v; expected it to contain %q", err, expected)
	}
}

func TestOpenEmptyTree(t *testing.T) {
	m := requireValue(Open(mapFiles{}))
	if m.Len() != 0 || listEpisodes(t, m) != nil || requireValue(m.Search(Query{Text: "rounding"})) != nil || requireValue(m.Put()) != nil {
		t.Error("empty memory returned episodes or changed files; expected none")
	}
}

func loadFormat1Fixture(t *testing.T) mapFiles {
	t.Helper()
	files, dir := mapFiles{}, os.DirFS("testdata/format1")
	for _, pattern := range []string{"fo*", "*/*"} {
		for _, name := range requireValue(fs.Glob(dir, pattern)) {
			files[name] = requireValue(fs.ReadFile(dir, name))
		}
	}
	return files
}

// The fixture guarantees backward compatibility: never regenerate it.
func TestOpenReadsFormat1(t *testing.T) {
	m := requireValue(Open(loadFormat1Fixture(t)))
	expected := Episode{
		ID: "12-1", Time: time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC), Task: "12",
		Text:     "Invoice totals round wrongly\n## Steps\nCall sumLineItems with 3 × 0.335 in 請求書.",
		Approach: "Round each line", Files: []string{"billing/invoice.go", "billing/tax/index.ts"}, Outcome: "failed", Attempt: 1,
		Critique: "Round once, on the total.", Review: "Keep cents as integers.", CostUSD: 0.42, Reward: -1,
	}
	if got := requireValue(m.Get("12-1")); !reflect.DeepEqual(got, expected) {
		t.Errorf("Get(12-1) = %+v; expected %+v", got, expected)
	}
	if got := joinIDs(requireValue(m.Search(Query{Text: "Rounding of invoices"}))); got != "12-1" {
		t.Errorf("Search() = %q; expected 12-1", got)
	}
	if requireValue(m.Put(Episode{ID: "9-1"})) != nil || joinIDs(listEpisodes(t, m)) != "12-1 c0ffee" {
		t.Errorf("episodes = %q; expected 12-1 c0ffee, and no write for a forgotten ID", joinIDs(listEpisodes(t, m)))
	}
}

func TestIndexEncodingIsStableWithinVersion(t *testing.T) {
	files := loadFormat1Fixture(t)
	for name, data := range storeEpisodes(listEpisodes(t, requireValue(Open(files)))...) {
		if strings.HasPrefix(name, "index/") && files[name] != nil && !bytes.Equal(files[name], data) {
			t.Errorf("%s differs from the fixture: increment indexVersion", name)
		}
	}
}

func TestOpenRejectsUnreadableTree(t *testing.T) {
	one := []byte("1\n")
	for expected, files := range map[string]mapFiles{
		"format 2 and this afk reads up to format 1: upgrade": {"format": []byte("2\n")},
		"format: the file is missing":                         {"README": one},
		`"one" is not a version`:                              {"format": []byte("one")},
		"episodes/1.jsonl: invalid file name":                 {"format": one, "episodes/1.jsonl": one},
		"episodes/000000.jsonl: line 2":                       {"format": one, "episodes/000000.jsonl": []byte(`{"id":"a"}` + "\n{")},
		"read memory file forgotten: unreadable":              {"format": one, "forgotten": nil},
	} {
		_, err := Open(files)
		assertErrorContains(t, err, expected)
	}
}

func TestCorruptEpisodesFileFailsEveryOperation(t *testing.T) {
	files := storeEpisodes(Episode{ID: "a", Text: "Invoice rounding"})
	files["episodes/000000.jsonl"] = []byte(`{"id":"a","te`)
	m := requireValue(Open(files))
	_, put := m.Put(Episode{ID: "b"})
	_, forget := m.Forget("a")
	_, get := m.Get("a")
	_, search := m.Search(Query{Text: "rounding"})
	for _, err := range []error{put, forget, get, search, m.ForEachEpisode(func(Episode) error { return nil })} {
		assertErrorContains(t, err, "corrupt (episodes/000000.jsonl: line 1")
	}
}

func TestOpenRejectsIndexWithoutEpisodesFile(t *testing.T) {
	files := storeEpisodes(Episode{ID: "a"})
	delete(files, "episodes/000000.jsonl")
	_, err := Open(files)
	assertErrorContains(t, err, "episodes/000000.jsonl: the file is missing")
}

func TestPutSavesRebuiltIndex(t *testing.T) {
	const index = "index/000000" + indexVersion
	episodes := generateEpisodes(episodesPerSegment + 2)
	for name, corruptIndex := range map[string]func(mapFiles){
		"missing":         func(f mapFiles) { delete(f, index) },
		"corrupt":         func(f mapFiles) { f[index][3] ^= 1 },
		"another version": func(f mapFiles) { f["index/000000.v999"] = f[index]; delete(f, index) },
	} {
		files := storeEpisodes(episodes[:episodesPerSegment+1]...)
		corruptIndex(files)
		files.applyChanges(requireValue(requireValue(Open(files)).Put(episodes[episodesPerSegment+1])))
		if !reflect.DeepEqual(files, storeEpisodes(episodes...)) {
			t.Errorf("%s: files %v differ from a newly built tree", name, files.Names())
		}
	}
}

func TestEpisodesFileOverridesStaleIndex(t *testing.T) {
	files := storeEpisodes(Episode{ID: "a", Text: "Invoice rounding"}, Episode{ID: "b", Text: "Rounding of tax"})
	files["episodes/000000.jsonl"] = []byte(`{"id":"b","text":"Rounding of tax"}` + "\r\n\r\n" + `{"id":"c","later":true}`)
	m := requireValue(Open(files))
	if got := joinIDs(requireValue(m.Search(Query{Text: "invoice rounding"}))); got != "b" {
		t.Errorf("Search() = %q; expected b", got)
	}
	if got := requireValue(m.Put(Episode{ID: "d"}))["episodes/000000.jsonl"]; !bytes.HasSuffix(got, []byte(`{"id":"c","later":true}`+"\n"+`{"id":"d"}`+"\n")) {
		t.Errorf("episodes file = %s; expected the unknown field to be preserved", got)
	}
}

func TestPutAppendsToLastSegmentAndIndexOnly(t *testing.T) {
	episodes := generateEpisodes(episodesPerSegment + 10)
	files := storeEpisodes(episodes[1:]...)
	changed := requireValue(requireValue(Open(files)).Put(episodes[0]))
	if len(changed) != 2 {
		t.Errorf("Put() changed %v; expected 2 files", mapFiles(changed).Names())
	}
	for name, data := range changed {
		if old := files[name]; !bytes.HasPrefix(data, old[:len(old)-8]) {
			t.Errorf("Put() rewrote %s; expected an append", name)
		}
	}
}

func TestForgetRetainsOnlyEpisodeID(t *testing.T) {
	secret := Episode{ID: "a", Task: "1", Outcome: "failed", Text: "Invoice rounding", Files: []string{"invoice.go"}}
	files := storeEpisodes(secret)
	files.applyChanges(requireValue(requireValue(Open(files)).Forget("a")))
	if expected := (mapFiles{"format": []byte("1\n"), "forgotten": []byte("a\n")}); !reflect.DeepEqual(files, expected) {
		t.Errorf("files = %v; expected only format and forgotten", files.Names())
	}
	m := requireValue(Open(files))
	if requireValue(m.Put(secret)) != nil || requireValue(m.Forget("a")) != nil {
		t.Error("Put or Forget of a forgotten ID changed files; expected none")
	}
	maps.Copy(files, storeEpisodes(secret))
	m = requireValue(Open(files))
	if _, err := m.Get("a"); !errors.Is(err, ErrEpisodeNotFound) || m.Len() > 0 || listEpisodes(t, m) != nil || requireValue(m.Search(Query{Task: "1"})) != nil {
		t.Error("forgotten episode is readable after its file was restored; expected it to be excluded")
	}
}

func TestFailedPutOrForgetLeavesMemoryUnchanged(t *testing.T) {
	m := requireValue(Open(storeEpisodes(Episode{ID: "a"})))
	for expected, e := range map[string]Episode{
		`"id" is required`: {},
		"longer than 200":  {ID: strings.Repeat("x", maxIDBytes+1)},
		"no whitespace":    {ID: "b\nc"},
		"year":             {ID: "b", Time: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		_, err := m.Put(Episode{ID: "fine"}, e)
		assertErrorContains(t, err, expected)
	}
	_, err := m.Forget("a", "typo")
	assertErrorContains(t, err, `no such episode: "typo"`)
	if got := joinIDs(listEpisodes(t, m)); got != "a" || m.Len() != 1 {
		t.Errorf("episodes = %q; expected a", got)
	}
}

func TestPutTruncatesFieldsToLimits(t *testing.T) {
	long := strings.Repeat("語 é", 5000)
	e := Episode{ID: "a", Task: long, Text: long, Approach: long, Outcome: long, Critique: long, Review: long, CostUSD: math.NaN(), Reward: math.Inf(1)}
	for i := range 1000 {
		e.Files = append(e.Files, fmt.Sprint(i/2, long), "")
	}
	m := requireValue(Open(storeEpisodes(e)))
	got := requireValue(m.Get("a"))
	for limit, field := range map[int]string{maxTaskBytes: got.Task, maxTextBytes: got.Text, maxApproachBytes: got.Approach, maxOutcomeBytes: got.Outcome, maxFeedbackBytes: got.Critique} {
		if len(field) > limit || len(field) < limit-4 || !utf8.ValidString(field) {
			t.Errorf("field length = %d; expected valid UTF-8 within 4 bytes below %d", len(field), limit)
		}
	}
	if got.Review != got.Critique || len(got.Files) != maxFilesPerEpisode || got.Files[0] == got.Files[1] || len(got.Files[0]) > maxPathBytes || got.CostUSD+got.Reward != 0 {
		t.Errorf("got %d files, cost %v, reward %v; expected %d distinct files, 0, 0", len(got.Files), got.CostUSD, got.Reward, maxFilesPerEpisode)
	}
	if requireValue(m.Put(e)) != nil || requireValue(m.Put(got)) != nil {
		t.Error("repeated Put changed files; expected none")
	}
}

func TestMemoryMatchesReferenceMap(t *testing.T) {
	random, files := rand.New(rand.NewPCG(1, 2)), mapFiles{}
	m, expected, forgotten := requireValue(Open(files)), map[string]Episode{}, map[string]bool{}
	for range 40 {
		var batch []Episode
		for range 30 {
			e := Episode{ID: fmt.Sprint("e", random.IntN(700)), Attempt: random.IntN(2)}
			if batch = append(batch, e); !forgotten[e.ID] {
				expected[e.ID] = e
			}
		}
		files.applyChanges(requireValue(m.Put(batch...)))
		files.applyChanges(requireValue(m.Forget(batch[0].ID)))
		forgotten[batch[0].ID] = true
		delete(expected, batch[0].ID)
		if random.IntN(2) == 0 {
			m = requireValue(Open(maps.Clone(files)))
		}
		got := map[string]Episode{}
		for _, e := range listEpisodes(t, m) {
			got[e.ID] = e
		}
		if m.Len() != len(expected) || !reflect.DeepEqual(got, expected) {
			t.Fatalf("Len() = %d; expected %d episodes equal to the reference map", m.Len(), len(expected))
		}
	}
}

func TestMemoryIsSafeForConcurrentUse(t *testing.T) {
	m := requireValue(Open(mapFiles{}))
	var group sync.WaitGroup
	for _, e := range generateEpisodes(20) {
		group.Go(func() {
			requireValue(m.Put(e))
			requireValue(m.Search(Query{Text: e.Text}))
			if err := m.ForEachEpisode(func(e Episode) error { _, err := m.Get(e.ID); return err }); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if m.Len() != 20 {
		t.Errorf("Len() = %d; expected 20", m.Len())
	}
}

// FuzzDecodeIndex appends a valid checksum so that the input reaches the decoder.
func FuzzDecodeIndex(f *testing.F) {
	episode := Episode{ID: "a", Text: "Invoice rounding", Files: []string{"billing/invoice.go"}}
	files := storeEpisodes(episode)
	index := files["index/000000"+indexVersion]
	f.Add(index[:len(index)-4])
	f.Fuzz(func(t *testing.T, index []byte) {
		sum := computeChecksum(index)
		files["index/000000"+indexVersion] = append(slices.Clone(index), byte(sum), byte(sum>>8), byte(sum>>16), byte(sum>>24))
		m := requireValue(Open(files))
		requireValue(m.Search(Query{Text: "invoice rounding"}))
		if got := joinIDs(listEpisodes(t, m)); got != "a" {
			t.Errorf("episodes = %q; expected a", got)
		}
	})
}

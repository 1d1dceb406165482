package index

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// generateEpisodes returns n episodes of about 1.1 kB with Zipf-distributed words and files.
func generateEpisodes(n int) []Episode {
	random := rand.New(rand.NewPCG(6, 6))
	vocabulary, paths := rand.NewZipf(random, 1.1, 20, 20_000), rand.NewZipf(random, 1.1, 20, 3000)
	generateWord := func(number uint64) (w string) {
		for number += 100; number > 0; number /= 50 {
			w += string("bdgkmnptvz"[number%10]) + string("aeiou"[number/10%5])
		}
		return w
	}
	generateText := func(length int) string {
		list := make([]string, length)
		for i := range list {
			if list[i] = "the"; i%3 != 1 {
				list[i] = generateWord(vocabulary.Uint64())
			}
		}
		return strings.Join(list, " ")
	}
	episodes := make([]Episode, n)
	for i := range episodes {
		e := Episode{
			ID: fmt.Sprintf("%012x", random.Uint64()>>16), Time: newJanuaryDate(1).Add(time.Duration(i) * time.Hour), Task: fmt.Sprint(1000 + i),
			Text: generateText(9) + "\n" + generateText(40+random.IntN(120)), Approach: generateText(30), Critique: generateText(40),
			Outcome: "pr", Attempt: 1, CostUSD: 0.42, Reward: 0.5,
		}
		for range 1 + random.IntN(5) {
			number := paths.Uint64()
			e.Files = append(e.Files, fmt.Sprintf("internal/%s/%s.go", generateWord(number%60), generateWord(number)))
		}
		episodes[i] = e.normalizeFields()
	}
	return episodes
}

func runForEachSize(b *testing.B, run func(b *testing.B, episodes []Episode)) {
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.ReportAllocs()
			run(b, generateEpisodes(n))
		})
	}
}

func BenchmarkOpenAndSearch(b *testing.B) {
	runForEachSize(b, func(b *testing.B, episodes []Episode) {
		files, q := storeEpisodes(episodes[1:]...), Query{Text: episodes[0].Text}
		for b.Loop() {
			if found := requireValue(requireValue(Open(files)).Search(q)); len(found) != defaultResultLimit {
				b.Fatalf("Search() returned %d episodes; expected %d", len(found), defaultResultLimit)
			}
		}
		size := map[string]float64{}
		for name, data := range files {
			size[strings.Split(name, "/")[0]] += float64(len(data)) / 1e6
		}
		b.ReportMetric(size["episodes"], "episodes-MB")
		b.ReportMetric(size["index"], "index-MB")
		b.ReportMetric(float64(len(files)), "files")
	})
}

func BenchmarkOpenAndPutOne(b *testing.B) {
	runForEachSize(b, func(b *testing.B, episodes []Episode) {
		files := storeEpisodes(episodes[1:]...)
		for b.Loop() {
			requireValue(requireValue(Open(files)).Put(episodes[0]))
		}
	})
}

func BenchmarkImport(b *testing.B) {
	runForEachSize(b, func(b *testing.B, episodes []Episode) {
		for b.Loop() {
			storeEpisodes(episodes...)
		}
	})
}

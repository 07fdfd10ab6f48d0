package scan

import (
	"math"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxRemembered bounds the entries of a [Memory], each of which takes a few kilobytes.
const maxRemembered = 16 << 10

// A Memory holds the manifests of a table that views have used last, so that later views
// need not parse them again. It is safe for concurrent use. Nil holds nothing.
type Memory struct {
	mu        sync.Mutex
	manifests *simplelru.LRU[manifestKey, storedManifest]
	weight    int
}

// A manifestKey is a manifest, and what its entries inherit from the list that names it.
type manifestKey struct {
	path                           string
	snapshot, sequence, firstRowID int64
}

// NewMemory returns an empty memory.
func NewMemory() *Memory {
	manifests, _ := simplelru.NewLRU[manifestKey, storedManifest](math.MaxInt, nil) // The size is positive.
	return &Memory{manifests: manifests}
}

func keyOfManifest(m iceberg.ManifestFile) manifestKey {
	key := manifestKey{m.FilePath(), m.SnapshotID(), m.SequenceNum(), -1}
	if first := m.FirstRowID(); first != nil {
		key.firstRowID = *first
	}
	return key
}

func (s storedManifest) weight() int {
	const ofHeader = 64 // It keeps the number of small manifests low too.
	return ofHeader + len(s.entries)
}

func (m *Memory) recall(manifest iceberg.ManifestFile) (storedManifest, bool) {
	if m == nil {
		return storedManifest{}, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.manifests.Get(keyOfManifest(manifest))
}

func (m *Memory) remember(manifest iceberg.ManifestFile, stored storedManifest) {
	if m == nil || stored.weight() > maxRemembered {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	key := keyOfManifest(manifest)
	if m.manifests.Contains(key) {
		return
	}
	m.manifests.Add(key, stored)
	m.weight += stored.weight()
	for m.weight > maxRemembered {
		_, oldest, _ := m.manifests.RemoveOldest()
		m.weight -= oldest.weight()
	}
}

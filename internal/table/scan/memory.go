package scan

// maxRemembered bounds the entries of a [Memory], each of which takes a few kilobytes.
const maxRemembered = 16 << 10

// A Memory is parsed manifests, which spare a later view of the table reading them
// again. It never changes. Nil is empty.
type Memory struct {
	version   int // An upgrade changes what entries inherit.
	manifests map[string]any
}

// Remember returns the manifests of the view's snapshot that it has parsed. It reads
// nothing, and returns nil if the view has not read that snapshot's list.
func (v *View) Remember() *Memory {
	if v.Snapshot == nil {
		return nil
	}
	if _, listed := v.manifests.calls.Load(v.Snapshot.SnapshotID); !listed {
		return nil
	}
	list, _ := v.Manifests(v.Snapshot) // After an error there is nothing to remember.
	m := &Memory{version: v.Meta.Version(), manifests: map[string]any{}}
	room := int32(maxRemembered)
	for _, manifest := range list {
		parsed, ok := v.entries.calls.Load(manifest.FilePath())
		entries := manifest.AddedDataFiles() + manifest.ExistingDataFiles() + manifest.DeletedDataFiles()
		awaitsRowIDs := m.version >= 3 && v.Snapshot.FirstRowID == nil
		if ok && entries >= 0 && entries <= room && !awaitsRowIDs {
			m.manifests[manifest.FilePath()] = parsed
			room -= entries
		}
	}
	return m
}

// Recall lets the view use manifests that another view of its table has parsed.
func (v *View) Recall(m *Memory) {
	if m == nil || m.version != v.Meta.Version() {
		return
	}
	for path, parsed := range m.manifests {
		v.entries.calls.LoadOrStore(path, parsed)
	}
}

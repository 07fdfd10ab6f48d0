package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const feedHeader = "time,latitude,longitude,depth,mag,magType,nst,gap,dmin,rms,net,id,updated,place,type," +
	"horizontalError,depthError,magError,magNst,status,locationSource,magSource\n"

// generate writes three overlapping downloads of a made-up feed to dir.
// As in the real one, events repeat, get revised, turn up late, or lack a magnitude.
func generate(dir string) error {
	for download := range 3 {
		csv := []byte(feedHeader)
		for n := 400 + 100*download; n > 0; n-- {
			if turnsUpLate := n%29 == 0; turnsUpLate && download == 0 {
				continue
			}
			csv = appendEvent(csv, n, download)
		}
		name := fmt.Sprintf("download-%d.csv", download+1)
		if err := os.WriteFile(filepath.Join(dir, name), csv, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// appendEvent appends the line that a download has for event number n.
func appendEvent(csv []byte, n, download int) []byte {
	at := time.Date(2026, time.March, 1, 0, 17*n, 0, 0, time.UTC)
	updated := at
	net := []string{"ak", "ci", "nc"}[n%3]
	mag := fmt.Sprint(float64(n*37%45) / 10)
	kind, status := "earthquake", "automatic"
	switch {
	case n%199 == 0:
		mag = ""
	case n%23 == 0:
		kind, status = "quarry blast", "reviewed"
	case n%5 <= download+1:
		status, updated = "reviewed", at.Add(48*time.Hour)
	}
	const line = `%s,36.5,-117.7,8,%s,ml,12,80,0.05,0.1,%s,%[3]s%d,%s,"Nowhere, CA",%s,0.3,0.5,0.1,9,%s,%[3]s,%[3]s`
	return fmt.Appendf(csv, line+"\n", at.Format(time.RFC3339), mag, net, n, updated.Format(time.RFC3339), kind, status)
}

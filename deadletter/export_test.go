package deadletter

import "testing"

// LimitRounds makes a replay commit after so many letters, for the length of a test.
func LimitRounds(t *testing.T, letters int) {
	usual := roundLetters
	roundLetters = letters
	t.Cleanup(func() { roundLetters = usual })
}

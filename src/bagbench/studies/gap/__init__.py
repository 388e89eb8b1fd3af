"""The gap benchmark's tests of the MIL assumption. `leaderboard` shows its generators."""

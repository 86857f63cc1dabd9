"""The ssgn command."""

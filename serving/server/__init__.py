"""The embedded server behind `ssgn serve`."""

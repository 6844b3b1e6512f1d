"""Records what a build answers and offers, so that later builds can be held to it."""

"""The GPU itself: its context, streams, memory and kernel launches. It holds no sparse code."""

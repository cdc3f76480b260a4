"""Samples in time: the clock, chunks, and the stages from samples to reports.

Every stage has the same verbs, and how the stream is cut changes nothing that it gives.

- `feed` takes what comes next, and gives what that completes. At a break it starts anew.
- `flush` gives what is still held. Call it at the end of a stream.
- `reset` forgets the stream so far.
"""

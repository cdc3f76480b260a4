"""Test benches and benchmarks. Nothing that runs a flowgraph or a server imports them."""

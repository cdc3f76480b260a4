"""What reports add up to: pulse words, the emitter list, tracks and fixes."""

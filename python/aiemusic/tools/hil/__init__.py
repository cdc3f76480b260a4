"""Hardware in the loop: a server's or a board's answers, held to the float64 oracle."""

"""How the link fails."""


class WireError(ValueError):
    """A message breaks the wire format or one of its limits."""


class LinkError(ConnectionError):
    """No server gave an answer."""

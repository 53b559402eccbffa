"""HTTP/1.1 framing without I/O, and pooled connections to upstreams."""

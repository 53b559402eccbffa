"""`mirror serve` beside its peers. Needs Linux, two cores, nginx and wrk; Traefik and mitmproxy if they are there."""

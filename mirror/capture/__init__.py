"""Records, segments and manifests."""

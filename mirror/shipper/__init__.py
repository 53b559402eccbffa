"""The process that ships closed segments to a store."""

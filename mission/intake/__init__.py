"""From what a person wrote to what the ledger stores, or to every fault in it. It needs no server."""

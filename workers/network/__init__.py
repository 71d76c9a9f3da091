"""The proxy through which a sandbox reaches named hosts, and the gateway that holds an agent's keys."""

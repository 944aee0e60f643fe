"""Living beside a cluster: taking in its audit events, and keeping the record of use in it."""

"""The state database: its tables and migrations, and the leases that guard writes to it."""

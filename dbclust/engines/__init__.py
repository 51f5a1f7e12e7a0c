"""The places where a call can run. No engine imports another."""

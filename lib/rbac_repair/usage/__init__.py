"""The record of use: who asked what, and for which time every API server's requests were seen."""

"""`python -m benchmarks` measures the figures of docs/performance.md. Run it on a quiet machine."""

"""Speed and memory, beside the tools that jaxfeat replaces. See docs/benchmarks.md."""

"""The blocks of the manual that the tests do not run: by page and first words, with the reason."""

BENCHMARK = "a benchmark, which takes minutes on an idle machine"

UNRUN = {
    ("README.md", "make demo"): "`make test` runs this test, and the demo in `make test-examples`",
    ("docs/architecture.md", "StableHLO ─→"): "a diagram",
    ("docs/deployment.md", "make runtime"): "a second build; `make aarch64` does the same",
    ("docs/getting-started.md", "sudo apt-get"): "it needs root; `make package` does the rest",
    ("docs/performance.md", "python bench/race/race.py"): BENCHMARK,
    ("docs/performance.md", "python bench/race/costs.py"): BENCHMARK,
    ("docs/pytorch.md", "python bench/pytorch.py"): BENCHMARK,
}

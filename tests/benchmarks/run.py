"""Times us beside each baseline, checks that the results agree, and prints a Markdown table.

`make bench` runs everything; `make bench ONLY="steering bootstrap"` runs some.
"""

import os
import sys

os.environ["TQDM_DISABLE"] = "1"

if __name__ == "__main__":
    import commands
    import extraction
    import fitting

    # A child's peak memory starts from its parent's, so those that measure it go first.
    benchmarks = [commands.quick_profile, commands.book_and_help, fitting.paper_size]
    benchmarks += [extraction.scaling, extraction.short_claims, extraction.long_transcripts]
    benchmarks += [extraction.layer_sweep, extraction.steering, extraction.share_of_peak]
    benchmarks += [fitting.probe_sweep, fitting.bootstrap]
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"No benchmark {sorted(unknown)[0]}. Choose from {', '.join(by_name)}.")
    print("| Work | Result | Target | |\n|---|---|---|---|")
    for name in sys.argv[1:] or by_name:
        by_name[name]()

"""The paper's AUC alone, as `validate` computes it. `peer_delphi.py` times this.

python benchmarks/next_event.py BUNDLE TOKENS.parquet OUT.csv
"""

import sys
from pathlib import Path

import pyarrow.parquet as pq

from model.bundle import Bundle
from model.evaluation.next_event import next_event_auc
from model.lives import Lives

if __name__ == "__main__":
    folder, tokens, out = map(Path, sys.argv[1:])
    bundle = Bundle.load(folder)
    found = next_event_auc(
        bundle.network, Lives.from_tables(bundle.vocabulary, pq.read_table(tokens))
    )
    rows = zip(bundle.vocabulary.outcomes, found.auc, strict=True)
    out.write_text("token,ours\n" + "".join(f"{outcome.token},{auc}\n" for outcome, auc in rows))

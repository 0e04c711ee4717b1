"""The index writer: from the bid topic to the ad index.

It keeps the newest bid of each of its campaigns in memory and works to make the index agree.
`bid_reader` fills the `queue`, `writer` empties it, and `reconciler` scans the index for ads that
belong in it again.

Three rules keep that exact when a frozen writer wakes, or another team writes to the same ads:

1. A write succeeds only if the document is as the writer last saw it.
2. After reading a document, the writer catches up on the switches before it acts on what it read.
3. It never lowers a document's version.
"""

# The name of this role in metrics and in its consumer group.
ROLE = "index-writer"

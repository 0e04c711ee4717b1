"""The index writer: from the bid topic to the ad index.

It keeps the newest bid of each of its campaigns in memory and works to make the index agree. Three rules
keep that exact when a frozen writer wakes, or another team writes to the same documents:

1. A write succeeds only if the document is as the writer last saw it.
2. After reading a document, the writer catches up on the switches before it acts on what it read.
3. It never lowers a document's version.
"""

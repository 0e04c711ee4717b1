"""The ad index on Elasticsearch or OpenSearch."""

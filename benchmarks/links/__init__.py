"""Link training with only `data` set, beside `implicit`'s ALS. docs/links.md has the figures."""

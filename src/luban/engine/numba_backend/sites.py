"""How compiled code says where it failed."""

SITE_BITS = 18  # a failed copy's status holds the site, and above it the address of the exception
ALIGNMENT_BITS = 3
FIRST_SITE = 2  # a rule returns 0 for success and 1 for a failure outside the author's lines

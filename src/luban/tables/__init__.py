"""Tables of data with named columns and times: reading them, matching them, and cutting them into periods."""

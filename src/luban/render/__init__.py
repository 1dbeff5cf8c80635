"""One canvas, for windows, frames and GIFs."""
